"""The neighbour graph of an embedding, and its leading eigenvectors."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

MAX_NEIGHBORS = 20
# Added to every degree, as a share of the mean, so that a few stray points cannot win a cluster.
DEGREE_FLOOR = 0.02
JUMP = 1.5
DENSE_LIMIT = 300
BLOCK_VALUES = 2**22


class Neighbors(NamedTuple):
    """Both [n, k], nearest first."""

    distances: Tensor
    indices: Tensor


def nearest(queries: Tensor, anchors: Tensor, k: int) -> Neighbors:
    """The k nearest anchors of each query."""
    norms = anchors.square().sum(1)
    squares, indices = [], []
    for block in queries.split(max(BLOCK_VALUES // len(anchors), 1)):
        found = torch.addmm(norms, block, anchors.T, alpha=-2).topk(k, largest=False)
        squares.append(found.values + block.square().sum(1, keepdim=True))
        indices.append(found.indices)
    return Neighbors(torch.cat(squares).clamp_(min=0).sqrt_(), torch.cat(indices))


def neighbor_count(n_samples: int, n_clusters: int) -> int:
    """A third of the mean cluster size, within bounds."""
    return min(max(n_samples // (3 * n_clusters), 4), MAX_NEIGHBORS, n_samples - 1)


def own_neighbors(points: Tensor, k: int) -> Neighbors:
    """Each point's k nearest others."""
    distances, indices = nearest(points, points, k + 1)
    return Neighbors(distances[:, 1:], indices[:, 1:])


class Graph:
    """A symmetric adjacency A on the CPU, held as D^(-1/2) A D^(-1/2) in compressed rows."""

    def __init__(self, neighbors: Neighbors) -> None:
        distances, indices = (x.cpu() for x in neighbors)
        self.size, k = indices.shape
        gaps = distances - distances[:, :1]
        weights = torch.exp(-gaps / gaps.mean(1, keepdim=True).clamp(min=1e-12)).flatten()
        self.edges = indices, weights.view(indices.shape)
        starts, ends = torch.arange(self.size).repeat_interleave(k), indices.flatten()
        rows, order = torch.cat([starts, ends]).sort(stable=True)
        self.columns, weights = torch.cat([ends, starts])[order], weights.repeat(2)[order]
        self.offsets = torch.searchsorted(rows, torch.arange(self.size))
        degrees = torch.bincount(rows, weights)
        scale = (degrees + DEGREE_FLOOR * degrees.mean()).rsqrt()
        self.own_share = degrees * scale.square()  # of each degree, without the floor
        self.weights = weights * scale[rows] * scale[self.columns]

    def times(self, x: Tensor) -> Tensor:
        """The product with ``x`` [n, columns]."""
        return F.embedding_bag(
            self.columns, x, self.offsets, mode="sum", per_sample_weights=self.weights
        )

    def eigenvectors(self, count: int, seed: int) -> tuple[Tensor, Tensor]:
        """The ``count`` largest eigenvalues, descending, and their vectors [n, count].

        Chebyshev-filtered subspace iteration. Unlike Lanczos, it finds every copy of a repeated
        eigenvalue, which is what well-separated groups give.
        """
        width = count + max(count // 2, 8)
        if self.size <= max(DENSE_LIMIT, 3 * width):
            values, vectors = torch.linalg.eigh(self.times(torch.eye(self.size)))
            return values.flip(0)[:count], vectors.flip(1)[:, :count]
        vectors = torch.randn(self.size, width, generator=torch.Generator().manual_seed(seed))
        floor = 0.5
        for _ in range(30):
            basis = torch.linalg.qr(self._amplify(vectors, floor)).Q.contiguous()
            image = self.times(basis)
            values, rotation = torch.linalg.eigh(basis.T @ image)
            vectors, floor = basis @ rotation, max(float(values[0]), -0.5)
            residual = (image @ rotation - vectors * values)[:, -count:]
            if residual.norm(dim=0).max() < 1e-4:
                break
        return values.flip(0)[:count], vectors.flip(1)[:, :count]

    def cuts(self, vectors: Tensor) -> Tensor:
        """How much edge weight each eigenvector cuts: 0 for a piece that nothing joins."""
        kept = (vectors * self.times(vectors.contiguous())).sum(0)
        return (1 - kept / (self.own_share @ vectors.square())).clamp_(min=0)

    def leak(self, labels: Tensor) -> float:
        """The share of a point's edge weight that leaves its cluster, averaged by cluster."""
        indices, weights = self.edges
        outside = (weights * (labels[indices] != labels[:, None])).sum(1) / weights.sum(1)
        return float((torch.bincount(labels, outside) / torch.bincount(labels)).nanmean())

    def _amplify(self, x: Tensor, floor: float) -> Tensor:
        """Apply a polynomial that is small below ``floor`` and about 1,000 at eigenvalue 1."""
        middle, radius = (floor - 1) / 2, (floor + 1) / 2
        degree = min(int(7.6 / math.acosh(max((1 - middle) / radius, 1.001))), 60)
        before, now = x, self.times(x).sub_(x, alpha=middle).div_(radius)
        for _ in range(degree - 1):
            after = self.times(now).sub_(now, alpha=middle).mul_(2 / radius).sub_(before)
            before, now = now, after
        return now


def distinct(points: Tensor) -> Tensor:
    """The rows of ``points`` that do not repeat an earlier one, to within rounding."""
    norms = points.square().sum(1)
    keep, start = [], 0
    for block in points.split(max(BLOCK_VALUES // len(points), 1)):
        end = start + len(block)
        squares = torch.addmm(norms[:end], block, points[:end].T, alpha=-2)
        squares[:, start:].masked_fill_(torch.ones_like(squares[:, start:]).triu_() > 0, torch.inf)
        keep.append(squares.amin(1) > (4e-6 - 1) * norms[start:end])
        start = end
    return torch.cat(keep).nonzero()[:, 0]


def islands(neighbors: Neighbors) -> Tensor:
    """Each point's piece of the graph, once the edges past a jump in its distances are dropped.

    A far group with fewer members than a point has neighbours is an island only in this sense.
    """
    distances, indices = (x.cpu() for x in neighbors)
    jumps = distances[:, 2:] > JUMP * distances[:, 1:-1]
    kept = F.pad(jumps.cumsum(1) == 0, (2, 0), value=True)[:, : indices.shape[1]]
    starts, size = kept.nonzero()[:, 0].numpy(), len(indices)
    edges = coo_array((kept[kept].numpy(), (starts, indices[kept].numpy())), (size, size))
    return torch.from_numpy(connected_components(edges, directed=False)[1]).long()
