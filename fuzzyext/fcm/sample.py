"""Bounded samples that stand in for a large table while starts, m and K are chosen."""

import math

import torch
from torch import Generator, Tensor

from fuzzyext.fcm.rows import Rows
from fuzzyext.fcm.starts import kmeans_plusplus

SMALLEST_SHARE = 64  # rows from each rank, however short its shard is


def sample_size(n_clusters: int) -> int:
    """How many rows are enough to place ``n_clusters`` centres."""
    return min(max(64 * n_clusters, 4096), 65536)


def summarize(rows: Rows, n_clusters: int, generator: Generator) -> Rows:
    """Return a weighted sample of all ranks' rows, or all of them if they are few.

    A uniform sample misses rare groups. So it only places rough centres, and the sample that
    is returned favours rows that lie far from them or belong to a small cluster.
    """
    size = sample_size(n_clusters)
    count = sum(rows.ranks.gather(len(rows)))
    if count <= 2 * size:
        if not rows.ranks.distributed:
            return rows
        return _pool(rows, torch.arange(len(rows)), rows.host_weights())

    share = max(math.ceil(size * len(rows) / count), SMALLEST_SHARE)
    weights = rows.host_weights()
    rough = _pool(rows, *_draw(weights, weights, share, generator))
    distances, labels = rows.nearest(kmeans_plusplus(rough, n_clusters, 1, generator)[0])
    mass = torch.bincount(labels, weights, n_clusters).double()
    importance = torch.where(mass > 0, 1 / (n_clusters * mass), 0)[labels]
    cost = float(distances.double() @ weights)
    if cost > 0:
        importance.add_(distances, alpha=1 / cost)
    return _pool(rows, *_draw(importance.mul_(weights), weights, share, generator))


def representatives(rows: Rows, size: int) -> Tensor:
    """About ``size`` of all ranks' rows on the CPU, drawn by weight: the same at every call."""
    generator, weights = Generator().manual_seed(0), rows.host_weights()
    mass = len(rows) if rows.weight is None else float(weights.sum())
    count = len(rows) if rows.weight is None else int(weights.count_nonzero())
    masses, counts = zip(*rows.ranks.gather((mass, count)), strict=True)
    share = round(min(size, sum(counts)) * mass / sum(masses))
    if rows.weight is None:  # one from each of so many equal runs of rows
        edges = torch.arange(share + 1) * len(rows) // max(share, 1)
        index = edges[:-1] + (torch.rand(share, generator=generator) * edges.diff()).long()
    else:
        index = _strata(weights, share, generator) if share else torch.arange(0)
    parts = rows.ranks.gather(rows.take(index).cpu().numpy())
    return torch.cat([torch.tensor(part) for part in parts])


def _strata(chance: Tensor, size: int, generator: Generator) -> Tensor:
    """Draw one index from each of ``size`` equal shares of ``chance``, in rising order."""
    edges = chance.cumsum(0)
    places = torch.arange(1, size + 1) - torch.rand(size, generator=generator, dtype=torch.float64)
    return torch.searchsorted(edges, places / size * edges[-1])


def _draw(
    chance: Tensor, weights: Tensor, size: int, generator: Generator
) -> tuple[Tensor, Tensor]:
    """Return about ``size`` distinct rows, with weights that make their sums unbiased."""
    total = float(chance.sum())
    if len(chance) <= size or total == 0:
        index = weights.nonzero()[:, 0]
        return index, weights[index]
    index, repeats = _strata(chance, size, generator).unique_consecutive(return_counts=True)
    return index, repeats * weights[index] / chance[index] * (total / size)


def _pool(rows: Rows, index: Tensor, weights: Tensor) -> Rows:
    """Join the rows that each rank picked into a table that every rank holds."""
    parts = rows.ranks.gather((rows.take(index).cpu().numpy(), weights.numpy()))
    x, weights = (torch.cat([torch.tensor(part[i]) for part in parts]) for i in range(2))
    return Rows(x.to(rows.device), weights).keep()
