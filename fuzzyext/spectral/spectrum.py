"""What the eigenvectors of a neighbour graph say about its pieces."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.spectral.graph import Graph, Neighbors, own_neighbors

LOOSE_CUT = 0.004  # a piece that is joined to the rest by less is as good as separate
MAX_EDGES = 2**21
# Between these ratios of the K-th cut to the next, the graph's K pieces go from clear to unclear.
CLEAR, UNCLEAR = 0.1, 0.3
CUT_FLOOR = 0.01  # in scores of K, so that cuts which are all tiny do not make large ratios


class Spectrum:
    """The 2K leading eigenpairs of the graph of ``points``, and what each of them cuts.

    While the graph has more than K separate pieces, each point gets more neighbours: near-copies
    fill each other's neighbourhoods, and would break it into many.
    """

    def __init__(self, points: Tensor, neighbors: Neighbors, n_clusters: int, seed: int) -> None:
        k = neighbors.indices.shape[1]
        most = min(len(points) // (2 * n_clusters), MAX_EDGES // len(points))
        while True:
            self.graph = Graph(neighbors)
            self.values, self.vectors = self.graph.eigenvectors(2 * n_clusters, seed)
            self.cuts: list[float] = sorted(self.graph.cuts(self.vectors).tolist())
            if self.cuts[n_clusters] > LOOSE_CUT or k >= most:
                return
            k = min(3 * k, most)
            neighbors = own_neighbors(points, k)

    def gap(self, k: int) -> float:
        """How much more it cuts to make one piece more than k."""
        return self.cuts[k] - self.cuts[k - 1]

    def ratio(self, k: int) -> float:
        """Near 0 if the graph has just k clear pieces, and near 1 if it has not."""
        return (self.cuts[k - 1] + 1e-5) / (self.cuts[k] + 1e-5)

    def doubt(self, k: int) -> float:
        """The ratio, stretched to 0 for clear pieces and 1 for unclear ones."""
        return min(max((self.ratio(k) - CLEAR) / (UNCLEAR - CLEAR), 0), 1)

    def coordinates(self, k: int) -> Tensor:
        """Rows of unit length: k eigenvectors, and k more as far as the pieces are in doubt."""
        drops = self.values[0] - self.values[: 2 * k]
        weights = torch.exp(-0.5 * drops / drops[k].clamp(min=1e-6))
        weights[k:] *= self.doubt(k)
        return F.normalize(self.vectors[:, : 2 * k] * weights)

    def score(self, k: int, labels: Tensor) -> float:
        """How much more one further piece would cut than the k-th does, and than ``labels`` do."""
        further, last, made = (
            cut + CUT_FLOOR for cut in (self.cuts[k], self.cuts[k - 1], self.graph.leak(labels))
        )
        return math.log(further / last) + math.log(further / made)
