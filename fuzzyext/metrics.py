"""Validity indices for fuzzy partitions, and clustering accuracy.

Inputs may be arrays, DataFrames or tensors. For FCACC and DAFC, ``X`` is an embedding, such as
the result of ``transform``.
"""

from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix
from torch import Tensor

from fuzzyext.fcm.rows import Rows
from fuzzyext.fcm.solver import squared_gaps
from fuzzyext.fcm.tables import check_table
from fuzzyext.ops import fcm_distances
from fuzzyext.validity import silhouette

__all__ = [
    "clustering_accuracy",
    "fuzzy_silhouette",
    "partition_coefficient",
    "partition_entropy",
    "xie_beni",
]


def partition_coefficient(memberships: Any) -> float:
    """Mean over samples of the sum of u^2: 1 for a hard partition, 1/K for an even one.

    Examples
    --------
    >>> partition_coefficient([[1.0, 0.0], [0.5, 0.5]])
    0.75
    """
    u = _memberships(memberships)
    return sum(float(part.square().sum()) for part, _ in u.chunks()) / len(u)


def partition_entropy(memberships: Any) -> float:
    """Mean entropy of the memberships, in nats: 0 for a hard partition, log K for an even one.

    Examples
    --------
    >>> round(partition_entropy([[0.5, 0.5]]), 3)
    0.693
    """
    u = _memberships(memberships)
    return sum(float(torch.special.entr(part).sum()) for part, _ in u.chunks()) / len(u)


def xie_beni(X: Any, memberships: Any, centers: Any, m: float = 2.0) -> float:
    """The objective per sample, over the smallest squared gap between centres. Lower is better.

    It is infinite if two centres are equal.

    Examples
    --------
    >>> xie_beni([[0.0], [2.0], [10.0]], [[1, 0], [1, 0], [0, 1]], [[1.0], [10.0]]) * 81
    0.666...
    """
    x, c = _rows(X, "X"), _rows(centers, "centers").take(slice(None))
    u = _memberships(memberships, len(x))
    if c.shape != (u.n_features, x.n_features) or len(c) < 2:
        raise ValueError(
            f"centers has shape {tuple(c.shape)}; it needs at least 2 rows, and "
            f"{(u.n_features, x.n_features)} to match memberships and X"
        )
    if not 1 <= m < np.inf:
        raise ValueError(f"m must be a finite number, 1 or more; got {m!r}")
    objective, start = 0.0, 0
    for points, _ in x.chunks(len(c)):
        weights = u.take(slice(start, start + len(points))) ** m
        objective += float((weights * fcm_distances(points, c)).sum())
        start += len(points)
    gap = float(squared_gaps(c).min())
    return objective / len(x) / gap if gap else np.inf


def fuzzy_silhouette(
    X: Any, memberships: Any, *, alpha: float = 1.0, sample_size: int | None = silhouette.SAMPLE
) -> float:
    """The mean silhouette, each sample weighted by (highest - second membership) ** ``alpha``.

    It lies in [-1, 1], and higher is better. It is 0 if all samples share one cluster. Data
    longer than ``sample_size`` is scored on a fixed sample; None uses every row.

    Examples
    --------
    >>> round(fuzzy_silhouette([[0], [1], [9], [10]], [[1, 0], [1, 0], [0, 1], [0, 1]]), 2)
    0.89
    """
    x = _rows(X, "X")
    u = _memberships(memberships, len(x))
    if u.n_features < 2:
        raise ValueError("the fuzzy silhouette needs at least 2 clusters")
    if not alpha >= 0 or (sample_size is not None and sample_size < 2):
        raise ValueError(f"needs alpha >= 0 and sample_size >= 2; got {alpha} and {sample_size}")
    index = silhouette.fixed_sample(len(x), sample_size)
    shares = u.take(index)
    first, second = shares.topk(2).values.T
    weights = (first - second) ** alpha
    values = silhouette.silhouettes(x.take(index), shares.argmax(1))
    return float(weights @ values / weights.sum()) if weights.any() else 0.0


def clustering_accuracy(labels_true: Any, labels_pred: Any) -> float:
    """The share of samples that are right under the best one-to-one match of clusters to classes.

    Examples
    --------
    >>> clustering_accuracy(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.75
    """
    true, found = (
        np.asarray(labels.cpu() if isinstance(labels, Tensor) else labels)
        for labels in (labels_true, labels_pred)
    )
    if true.ndim != 1 or true.shape != found.shape or not len(true):
        raise ValueError(f"labels need one non-empty shape (N,); got {true.shape}, {found.shape}")
    counts = contingency_matrix(true, found)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(true))


def _rows(values: Any, name: str) -> Rows:
    return Rows(check_table(values, name).values, device=torch.device("cpu"), dtype=torch.float64)


def _memberships(values: Any, n_samples: int | None = None) -> Rows:
    u = _rows(values, "memberships")
    if n_samples not in (None, len(u)):
        raise ValueError(f"memberships has {len(u)} rows, but X has {n_samples}")
    for part, _ in u.chunks():
        if part.min() < 0 or (part.sum(1) - 1).abs().max() > 0.02:
            raise ValueError("memberships must be [N, K], not negative, with rows that sum to 1")
    return u
