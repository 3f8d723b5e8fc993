"""Groups that no neighbour links to the rest. Eigenvectors miss the rare ones, whose members must
reach outside their group to fill their lists of neighbours."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from fuzzyext.ops import nearest_neighbors
from fuzzyext.spectral.neighbors import Neighbors

FEWEST_MEMBERS, SMALLEST_SHARE = 4, 0.004  # smaller components are outliers
COVERED_SHARE = 0.9
MEASURED_MEMBERS = 64
CONTRAST = 1.1
APART = 0.82  # the clumps in the archive sets reach 0.8, and made-up rare groups start there
ABOUT = 0.9


def components(points: Tensor, neighbors: Neighbors, most: int) -> Iterator[Tensor]:
    """Yield labels of up to ``most`` strongly connected components, as each point keeps fewer and
    fewer neighbours. A point outside them takes the label of the nearest point inside."""
    size, count = len(points), 1
    for k in range(neighbors.indices.shape[1], 1, -1):
        found = _connected(neighbors.first(k), "strong")
        is_large = found.bincount() >= max(FEWEST_MEMBERS, SMALLEST_SHARE * size)
        inside, n_large = is_large[found], int(is_large.sum())
        if n_large > most or inside.sum() < COVERED_SHARE * size:
            return
        if n_large > count:
            count, labels = n_large, (is_large.cumsum(0) - 1)[found]
            nearest = nearest_neighbors(points[~inside], points[inside], 1)[1][:, 0]
            labels[~inside] = labels[inside][nearest]
            yield labels


def clearest(points: Tensor, neighbors: Neighbors, candidates: list[int]) -> Tensor | None:
    """The labels of the finest components that are about as well separated as any, if their number
    is among the candidates."""
    found = [x for x in components(points, neighbors, candidates[-1]) if x.max() + 1 in candidates]
    separations = [separation(points, neighbors, labels) for labels in found]
    enough = ABOUT * max(separations, default=0)
    return next(
        (x for x, s in zip(found[::-1], separations[::-1], strict=True) if s > enough), None
    )


def separation(points: Tensor, neighbors: Neighbors, labels: Tensor) -> float:
    """The narrowest gap around a component, over the width of the widest component. It is 0 unless
    the gaps are about that wide, and wider than the steps within their components.

    Real data has many small clumps that are components too, but lie close to a larger group. In
    noise of many dimensions all distances are alike, and a few points form a component by chance.
    """
    narrowest, widest = math.inf, 0.0
    for label in labels.unique():
        rows = (labels == label).nonzero()[:, 0]
        rows = rows[:: -(-len(rows) // MEASURED_MEMBERS)]
        members = points[rows]
        gap = float(nearest_neighbors(members, points[labels != label], 1)[0].sqrt().mean())
        narrowest = min(narrowest, gap)
        widest = max(widest, float(torch.cdist(members, members).mean()))
        if gap < CONTRAST * neighbors.distances[rows, 1].mean() or narrowest < APART * widest:
            return 0.0
    return narrowest / widest


def centers(points: Tensor, neighbors: Neighbors) -> Tensor:
    """The mean of each connected component."""
    labels = _connected(neighbors, "weak")
    sizes = labels.bincount()
    return (
        points.new_zeros(len(sizes), points.shape[1]).index_add_(0, labels, points) / sizes[:, None]
    )


def _connected(neighbors: Neighbors, connection: str) -> Tensor:
    size, k = neighbors.indices.shape
    ends = neighbors.indices.flatten().contiguous().numpy()
    edges = csr_array((np.ones(len(ends)), ends, np.arange(size + 1) * k), (size, size))
    return torch.from_numpy(connected_components(edges, connection=connection)[1]).long()
