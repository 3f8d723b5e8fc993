"""Loads the compiled kernels, and holds the switch between them and their twins."""

import functools
import importlib
import importlib.util
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import torch  # noqa: F401 (the extension links against its libraries)

P = ParamSpec("P")
R = TypeVar("R")

HAS_KERNELS = importlib.util.find_spec("fuzzyext._C") is not None
extension: Any = importlib.import_module("fuzzyext._C") if HAS_KERNELS else None
if not HAS_KERNELS:
    warnings.warn(
        "fuzzyext's kernels are not built, so it runs on their slower plain-PyTorch twins",
        stacklevel=2,
    )


class _Switch(threading.local):
    def __init__(self) -> None:
        self.twins = not HAS_KERNELS or os.environ.get("FUZZYEXT_TWINS") == "1"


_switch = _Switch()


def twins_in_use() -> bool:
    """Whether the ops run as plain PyTorch in this thread."""
    return _switch.twins


@contextmanager
def use_twins() -> Iterator[None]:
    """Run every op as its plain-PyTorch twin, in this thread, inside the ``with`` block."""
    before, _switch.twins = _switch.twins, True
    try:
        yield
    finally:
        _switch.twins = before


def with_twin(twin: Callable[..., Any]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorate an op's wrapper so that the switch sends its calls to ``twin``."""

    def decorate(op: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(op)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            return twin(*args, **kwargs) if _switch.twins else op(*args, **kwargs)

        return call

    return decorate
