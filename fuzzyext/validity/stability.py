"""How well clusters come back when their points are resampled, and the verdict on structure."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzyext.validity.copies import items, unrounded
from fuzzyext.validity.pairs import pair_counts
from fuzzyext.validity.valleys import valleys

# Labels for points [n, D], from K and a seed.
Partitioning = Callable[[Tensor, int, int], Tensor]

SAMPLE = 2_000
PER_CLUSTER = 10  # the fewest members of each cluster that the sample holds
RESAMPLES = 12
KEPT_SHARE = 0.8
STABLE = 0.7


class Structure(NamedTuple):
    """Whether the clusters are groups, and the evidence.

    Attributes
    ----------
    is_clear : bool
        ``p_value`` is under 0.01 and ``mean_stability`` is 0.7 or more.
    stability : ndarray [K]
        How well each cluster comes back under resampling, from 0 to 1.
    mean_stability : float
        Over the samples, so that large clusters count more.
    density : float
        The density between neighbouring clusters, as a share of that at their centres.
    by_chance : float
        The same for slices of a normal cloud with the data's variances.
    p_value : float
        The chance of so low a density, if the data had no groups.
    """

    is_clear: bool
    stability: np.ndarray
    mean_stability: float
    density: float
    by_chance: float
    p_value: float


def sampled_rows(labels: np.ndarray, size: int = SAMPLE) -> np.ndarray:
    """About ``size`` rows at random, in order, and more where a cluster would have too few."""
    order = np.random.default_rng(0).permutation(len(labels))
    shuffled = labels[order]
    counts = np.bincount(shuffled[:size], minlength=labels.max() + 1)
    rare = np.flatnonzero((counts < PER_CLUSTER)[shuffled])
    rare = rare[np.argsort(shuffled[rare], kind="stable")]
    rank = np.arange(len(rare)) - np.searchsorted(shuffled[rare], shuffled[rare])
    return np.union1d(order[:size], order[rare[rank < PER_CLUSTER]])


def stability(
    points: Tensor, labels: Tensor, n_clusters: int, partition: Partitioning
) -> np.ndarray:
    """Each cluster's mean Jaccard index with its best match in new partitions of 80% of each
    cluster's points. It is 0 for a cluster with no points."""
    generator, total = torch.Generator().manual_seed(0), torch.zeros(n_clusters)
    members = labels.argsort(stable=True).split(labels.bincount().tolist())
    members = tuple(rows for rows in members if len(rows))
    for seed in range(RESAMPLES):
        shuffled = (rows[torch.randperm(len(rows), generator=generator)] for rows in members)
        kept = torch.cat([rows[: math.ceil(KEPT_SHARE * len(rows))] for rows in shuffled])
        kept = kept[torch.randperm(len(kept), generator=generator)]
        found = partition(points[kept], len(members), seed)
        both = pair_counts(labels[kept], found, n_clusters)
        either = both.sum(1, keepdim=True) + both.sum(0) - both
        total += (both / either.clamp(min=1)).amax(1)
    return (total / RESAMPLES).double().numpy()


def structure(points: Tensor, labels: Tensor, stabilities: np.ndarray) -> Structure:
    """The verdict on a partition whose clusters have these stabilities."""
    mean = float(stabilities[labels.numpy()].mean())
    points = unrounded(points, len(stabilities))
    originals, _ = items(points)
    if 4 * len(stabilities) <= len(originals) <= len(points) / 2:  # copies are no evidence
        points, labels = points[originals], labels[originals]
    evidence = valleys(points, labels)
    return Structure(evidence.are_deep and mean >= STABLE, stabilities, mean, *evidence)
