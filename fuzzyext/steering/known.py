"""The labels that a user knows."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from fuzzyext.checks import is_auto
from fuzzyext.fcm.ranks import Ranks
from fuzzyext.readers.samples import listed

MOST_USED = 5_000
MOST_NAMES = 1_000


class Known(NamedTuple):
    """L samples with a label."""

    rows: np.ndarray  # [L], rising
    labels: np.ndarray  # [L], places among the names
    names: list[Any]

    def within(self, rows: np.ndarray) -> "Known":
        """Those among the sorted ``rows``, by their places there."""
        inside = np.isin(self.rows, rows)
        return Known(rows.searchsorted(self.rows[inside]), self.labels[inside], self.names)

    def some(self, most: int) -> "Known":
        """At most so many, taken evenly from the names."""
        order = np.random.default_rng(0).permutation(len(self.rows))
        ranks = pd.Series(order).groupby(self.labels[order]).cumcount().to_numpy()
        kept = np.sort(order[ranks.argsort(kind="stable")[:most]])
        return Known(self.rows[kept], self.labels[kept], self.names)

    def candidates(self, candidates: list[int], n_clusters: Any) -> list[int]:
        """The values of K that leave a cluster for each name."""
        enough = [k for k in candidates if k >= len(self.names)]
        if not enough and not is_auto(n_clusters):
            raise ValueError(
                f"there are {len(self.names)} known labels ({listed(self.names, 12)}) and only "
                f"{candidates[-1]} clusters: ask for more clusters, or correct the labels"
            )
        return enough or [len(self.names)]

    def outcome(self, cluster_labels: Tensor, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The clusters' names, and the rows that ended up under another, given each cluster's
        label or -1 and each sample's cluster."""
        places = cluster_labels.numpy()
        conflicts = self.rows[places[labels[self.rows]] != self.labels]
        return np.array([*self.names, None], object)[places], conflicts


def read_known(known: Any, n_samples: int, ranks: Ranks | None = None) -> Known | None:
    """From a label for each sample, or a dict of some rows' labels. None if no rank has one."""
    if isinstance(known, Known):
        return known
    ranks = ranks or Ranks()
    column = ranks.together(lambda: None if known is None else _column(known, n_samples))
    if not (names := sum(ranks.gather([] if column is None else list(column.unique())), [])):
        return None
    column = _column({}, 0) if column is None else column
    names = sorted(set(names), key=lambda name: (isinstance(name, str), name))
    if len(names) > MOST_NAMES:
        raise ValueError(
            f"known has {len(names):,} different labels: are they ids or measurements?"
        )
    labels = pd.Index(names, dtype=object).get_indexer(column).astype(np.int64)
    return Known(column.index.to_numpy(np.int64), labels, names)


def _column(known: Any, n_samples: int) -> pd.Series:
    if isinstance(known, Mapping):
        for row in (r for r in known if not (isinstance(r, Integral) and 0 <= int(r) < n_samples)):
            raise ValueError(f"the keys of known are rows from 0 to {n_samples - 1}; got {row!r}")
        column = pd.Series(dict(known), dtype=object).sort_index()
    else:
        values = known.tolist() if isinstance(known, Tensor | np.ma.MaskedArray) else known
        if (shape := np.shape(values)) != (n_samples,):
            raise ValueError(
                f"known has shape {shape}, expected ({n_samples},): give None or NaN for each "
                "sample with no label, or pass a dict of rows and labels"
            )
        column = pd.Series(values, dtype=object).reset_index(drop=True)
    column = column[column.notna()].map(_plain).astype(object)
    column = column[column != ""]
    if 2 * column.isin([-1, "-1"]).sum() > n_samples:
        raise ValueError("-1 is a label like any other: in known, use NaN for a sample with none")
    return column


def _plain(label: Any) -> Any:
    """As a value that a model file can hold. Beside NaN, integers arrive as floats."""
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    if isinstance(label, float):
        return int(label) if label.is_integer() else label
    return label if isinstance(label, int) else str(label).strip()
