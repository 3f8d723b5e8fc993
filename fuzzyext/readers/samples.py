"""What every reader returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.readers.plan import Plan


@dataclass(repr=False)
class Samples:
    """The samples in a file or folder, with an account of how they were read.

    Attributes
    ----------
    data : ndarray or list of ndarray
        Ready for ``fit``: vectors [N, D], images [N, C, H, W], series [N, C, T], or a list of
        [C, T_i] where the lengths differ.
    ids : sequence
        Each sample's own name, or its number from 1 where the file names none.
    id_name : str
        What the ids are, such as the heading of their column.
    labels : ndarray of str or None
        Known classes, for scoring only. An unknown one is the empty string.
    columns : list of str
        Names of the features or channels, where the file has them.
    summary : str
        One line, such as "412 series, 96 steps, 3 channels, ids from `site`".
    notes : list of str
        Decisions that were made along the way.
    skipped : list of (str, str)
        Each sample or row that was left out, and why.
    settings : dict
        Pass it to the same reader as ``like=`` to read another file the same way.
    skipped_columns : list of (str, str)
        Each column of numbers that the reader chose not to use as data, and why.
    extra : DataFrame or None
        A row for each sample, with what the columns that have no role say about it.
    steps : Index or None
        Each step's time or heading. Where series start apart, the time since the start.
    starts, sources : Index or None
        The time at which each series starts, and the recording that each window is cut from.
    shared_clock : bool
        Whether a step is the same date, hour or time point in every series.
    plan : Plan
        How a table or an array was read. ``settings`` is its stored form.

    Examples
    --------
    >>> from fuzzyext.readers import Samples
    >>> len(Samples(data=[[0.0], [1.0]], ids=["a", "b"]))
    2
    """

    data: Any
    ids: Sequence[Any]
    id_name: str = "sample"
    labels: np.ndarray | None = None
    columns: list[str] = field(default_factory=list)
    summary: str = ""
    notes: list[str] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    skipped_columns: list[tuple[str, str]] = field(default_factory=list)
    extra: pd.DataFrame | None = None
    steps: pd.Index | None = None
    starts: pd.Index | None = None
    sources: pd.Index | None = None
    shared_clock: bool = False
    plan: Plan = Plan()

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Samples({self.summary})"

    def summed_up(self, size: str, layout: str = "") -> "Samples":
        ids = f", ids from {listed(self.plan.id)}" if self.plan.id else ""
        labels = f", labels from `{self.plan.label}`" if self.plan.label else ""
        return replace(self, summary=size + ids + labels + layout, settings=self.plan.settings())

    def take(self, rows: np.ndarray | slice) -> "Samples":
        """These samples, with all that is known about each."""

        def of(values: Any) -> Any:
            if isinstance(values, pd.DataFrame):
                return values.iloc[rows].reset_index(drop=True)
            if isinstance(values, list | range) and not isinstance(rows, slice):
                return [values[i] for i in rows]
            return None if values is None else values[rows]

        names = ("data", "ids", "labels", "extra", "starts", "sources")
        return replace(self, **{name: of(getattr(self, name)) for name in names})

    def shard(self, rank: int, n_shards: int) -> "Samples":
        """One of so many consecutive parts. Only the first lists the samples that were skipped."""
        part = slice(len(self) * rank // n_shards, len(self) * (rank + 1) // n_shards)
        return replace(self.take(part), skipped=[] if rank else self.skipped)

    def without(self, unwanted: np.ndarray, reason: str) -> "Samples":
        """Leave out the samples of a boolean mask, and list them."""
        skipped = [(str(self.ids[int(i)]), reason) for i in np.flatnonzero(unwanted)]
        kept = self.take(np.flatnonzero(~unwanted)) if skipped else self
        return replace(kept, skipped=self.skipped + skipped)


def counted(number: int, noun: str) -> str:
    """Give "1 step" or "1,200 steps"."""
    return f"{number:,} {noun}" + ("" if number == 1 or noun.endswith("s") else "s")


def listed(names: Iterable[object], most: int = 6) -> str:
    """Give "`a`, `b` and 3 more"."""
    quoted = [f"`{name}`" for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def data_of(X: Any) -> Any:
    """The data of a reader's samples. Other input is returned as it is."""
    return X.data if isinstance(X, Samples) else X
