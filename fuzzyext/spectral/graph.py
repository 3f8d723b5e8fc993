"""The weighted neighbour graph of some points."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.spectral.neighbors import Neighbors

# Added to every degree, as a share of the mean, so that a few stray points cannot win a cluster.
DEGREE_FLOOR = 0.02


class Graph:
    """A symmetric adjacency A, held as D^(-1/2) A D^(-1/2) in compressed rows.

    An edge's weight falls with its length beyond that of its point's shortest edge.
    """

    def __init__(self, neighbors: Neighbors) -> None:
        distances, indices = neighbors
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

    def rayleigh_quotients(self, vectors: Tensor) -> Tensor:
        """Those of the normalised Laplacian, without the floor: 0 for a connected component."""
        kept = (vectors * self.times(vectors.contiguous())).sum(0)
        return (1 - kept / (self.own_share @ vectors.square())).clamp_(min=0)

    def conductance(self, labels: Tensor) -> float:
        """The share of a point's edge weight that leaves its cluster, averaged by cluster."""
        indices, weights = self.edges
        outside = (weights * (labels[indices] != labels[:, None])).sum(1) / weights.sum(1)
        return float((torch.bincount(labels, outside) / torch.bincount(labels)).nanmean())
