"""Runs the ``python`` blocks of the README and the docs, and the examples in the docstrings."""

import doctest
import importlib
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
EXTRAS = {"aeon", "timm", "torchvision"}


def files_holding(text, *patterns):
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return [path.relative_to(ROOT) for path in paths if text in path.read_text("utf-8")]


@contextmanager
def skipped_without_extras():
    try:
        yield
    except ImportError as error:
        if EXTRAS.isdisjoint({error.name, getattr(error.__cause__, "name", None)}):
            raise
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.mark.parametrize("page", files_holding("```python", "README.md", "docs/*.md"), ids=str)
def test_page(page):
    text = (ROOT / page).read_text("utf-8")
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Blank lines in front make a traceback point at the line of the page.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        with skipped_without_extras():
            exec(compile(source, ROOT / page, "exec"), namespace)


@pytest.mark.parametrize("source", files_holding(">>> ", "fuzzyext/**/*.py"), ids=str)
def test_docstrings(source):
    name = ".".join(source.with_suffix("").parts).removesuffix(".__init__")
    with skipped_without_extras():
        module = importlib.import_module(name)
    result = doctest.testmod(module, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert result.attempted > 0 and result.failed == 0
