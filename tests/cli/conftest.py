import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fuzzyext.cli import main


@pytest.fixture
def fuzzyext(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder, check its exit status, and give what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        try:
            found = main(shlex.split(line))
        except SystemExit as stop:
            found = stop.code
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run


@pytest.fixture
def no_pictures(monkeypatch):
    """Skip the slow part of a run."""
    monkeypatch.setattr("fuzzyext.report.render", lambda *_, **__: "")


@pytest.fixture
def shops(tmp_path):
    """Two groups that show only in the column with the smaller numbers."""
    random = np.random.default_rng(0)
    kinds = np.arange(41) % 2
    table = pd.DataFrame(
        {"shop": [f"s{i}" for i in range(41)], "kind": np.array(["a", "b"])[kinds]}
    )
    table["sales"] = random.uniform(0, 1e6, 41).round(2)
    table["margin"], table["returns"] = (kinds + random.normal(0, 0.02, (2, 41))).round(3)
    table.to_csv(tmp_path / "shops.csv", index=False)
    return table


@pytest.fixture
def bars(tmp_path):
    """A folder of horizontal and vertical bars, and a broken file."""
    random = np.random.default_rng(0)
    for i in range(16):
        image = random.integers(0, 30, (16, 16), dtype=np.uint8)
        image[6 + i % 3 : 9 + i % 3] = 255
        folder = tmp_path / "bars" / ("across" if i % 2 else "upright")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image if i % 2 else image.T).save(folder / f"{i}.png")
    (tmp_path / "bars/upright/broken.png").write_text("not a picture")
    return tmp_path / "bars"
