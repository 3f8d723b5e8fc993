"""Collects results that arrive in chunks."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np


class Column:
    """Collects chunks of results for the samples ``X`` in one array, with no second copy."""

    def __init__(self, X: Any) -> None:
        self.expected = operator.length_hint(X)
        self.array = np.empty(0)
        self.filled = 0

    def append(self, part: np.ndarray) -> None:
        end = self.filled + len(part)
        if not self.filled:
            self.array = np.empty((max(self.expected, end), *part.shape[1:]), part.dtype)
        elif end > len(self.array):
            self.array.resize((2 * end, *part.shape[1:]), refcheck=False)
        self.array[self.filled : end] = part
        self.filled = end

    def values(self) -> np.ndarray:
        self.array.resize((self.filled, *self.array.shape[1:]), refcheck=False)
        return self.array


def stack(parts: Iterable[np.ndarray], X: Any) -> np.ndarray:
    """Join chunks of results for the samples ``X``."""
    column = Column(X)
    for part in parts:
        column.append(part)
    return column.values()
