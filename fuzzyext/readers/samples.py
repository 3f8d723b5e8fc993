"""What every reader returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np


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
        The id of each sample that was left out, and why.
    settings : dict
        Pass it to the same reader as ``like=`` to read another file the same way.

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

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Samples({self.summary})"

    def shard(self, rank: int, n_shards: int) -> "Samples":
        """One of so many consecutive parts. Only the first lists the samples that were skipped."""
        part = slice(len(self) * rank // n_shards, len(self) * (rank + 1) // n_shards)
        return replace(
            self,
            data=self.data[part],
            ids=self.ids[part],
            labels=None if self.labels is None else self.labels[part],
            skipped=[] if rank else self.skipped,
        )

    def leave_out(self, unwanted: np.ndarray, reason: str | None) -> None:
        """Remove the samples of a boolean mask, and list them if there is a reason to give."""
        if not unwanted.any():
            return
        if reason:
            self.skipped += [(str(self.ids[i]), reason) for i in np.flatnonzero(unwanted)]
        kept = np.flatnonzero(~unwanted)
        self.ids = [self.ids[i] for i in kept]
        self.data = [self.data[i] for i in kept] if isinstance(self.data, list) else self.data[kept]
        if self.labels is not None:
            self.labels = self.labels[kept]


def counted(number: int, noun: str) -> str:
    """Give "1 step" or "1,200 steps"."""
    return f"{number:,} {noun}" + ("" if number == 1 or noun.endswith("s") else "s")


def listed(names: Iterable[object], most: int = 6) -> str:
    """Give "`a`, `b` and 3 more"."""
    quoted = [f"`{name}`" for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
