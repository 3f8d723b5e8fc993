"""Chooses the number of clusters, for all estimators."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from fuzzyext.fcm.silhouette import fixed_sample, silhouettes

MAX_CLUSTERS = 4096
MAX_AUTO = 30
CLEAR_SILHOUETTE = 0.7
DETAIL_BONUS = 0.2


def candidates(n_clusters: Any, n_samples: int) -> list[int]:
    """Return the values of K to try for an integer, ``"auto"``, or a range or list of integers.

    Values of a range that exceed ``n_samples`` are left out.
    """
    if isinstance(n_clusters, str) and n_clusters == "auto":
        values: list[Any] = list(range(2, min(max(n_samples // 4, 2), MAX_AUTO) + 1))
    elif isinstance(n_clusters, Iterable) and not isinstance(n_clusters, str):
        values = list(n_clusters)
    else:
        values = [n_clusters]
    if not values or not all(is_count(value) for value in values):
        raise ValueError(
            "n_clusters must be a positive integer, a range or list of them, or 'auto'; "
            f"got {n_clusters!r}"
        )
    possible = sorted({int(value) for value in values if value <= n_samples})
    if not possible:
        raise ValueError(f"n_samples={n_samples} is fewer than n_clusters={min(values)}")
    if possible[-1] > MAX_CLUSTERS:
        raise ValueError(f"n_clusters={possible[-1]} is above the limit of {MAX_CLUSTERS}")
    return possible


def is_count(value: Any) -> bool:
    """Whether ``value`` is an integer of at least 1."""
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def choose_k(candidates: list[int], score: Callable[[int], float]) -> tuple[int, dict[int, float]]:
    """Return the K with the highest ``score(k)``, and every score.

    A tie goes to the smaller K, and a single candidate is not scored.
    """
    if len(candidates) == 1:
        return candidates[0], {}
    scores = {k: score(k) for k in candidates}
    return max(scores, key=lambda k: (round(scores[k], 6), -k)), scores


def partition_score(points: Tensor, memberships: Tensor) -> float:
    """How well separated the clusters are, with a small bonus for finer partitions.

    The plain silhouette keeps rising as clusters get further apart, so it joins two clear groups
    whenever a third is far away. Here each row counts as fully separated at 0.7, and the entropy
    of the cluster sizes decides among partitions that are about equally well separated. That
    bonus fades where separation is poor, since it would cut noise into ever more pieces.
    """
    index = fixed_sample(len(points))
    labels = memberships[index].argmax(1)
    values = silhouettes(points[index], labels).clamp_max(CLEAR_SILHOUETTE)
    separation = float(values.mean()) / CLEAR_SILHOUETTE
    entropy = float(torch.special.entr(torch.bincount(labels.cpu()) / len(labels)).sum())
    return separation + DETAIL_BONUS * separation**2 * entropy
