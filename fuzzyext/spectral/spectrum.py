"""What the eigenvectors of a neighbour graph say about its clusters."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.spectral.eigen import leading_eigenpairs
from fuzzyext.spectral.graph import Graph
from fuzzyext.spectral.neighbors import Neighbors, own_neighbors

DISCONNECTED = 0.004  # a Laplacian eigenvalue below this is as good as 0
MAX_EDGES = 2**21
FLOOR = 0.01  # in scores of K, so that eigenvalues which are all tiny do not make large ratios


class Spectrum:
    """The 2K leading eigenpairs of the graph of ``points``.

    While the graph has more than K connected components, each point gets more neighbours:
    near-copies fill each other's neighbourhoods, and would break it into many.
    """

    def __init__(self, points: Tensor, neighbors: Neighbors, n_clusters: int, seed: int) -> None:
        k = neighbors.indices.shape[1]
        most = min(len(points) // (2 * n_clusters), MAX_EDGES // len(points))
        while True:
            self.graph = graph = Graph(neighbors)
            self.values, self.vectors = leading_eigenpairs(
                graph.times, graph.size, 2 * n_clusters, seed
            )
            # The Laplacian's eigenvalues, in rising order.
            self.laplacian: list[float] = sorted(graph.rayleigh_quotients(self.vectors).tolist())
            if self.laplacian[n_clusters] > DISCONNECTED or k >= most:
                return
            k = min(3 * k, most)
            neighbors = own_neighbors(points, k)

    def eigengap(self, k: int) -> float:
        return self.laplacian[k] - self.laplacian[k - 1]

    def coordinates(self, k: int) -> Tensor:
        """Rows of unit length: 2k eigenvectors, weighted as a diffusion would."""
        drops = self.values[0] - self.values[: 2 * k]
        weights = torch.exp(-0.5 * drops / drops[k].clamp(min=1e-6))
        return F.normalize(self.vectors[:, : 2 * k] * weights)

    def score(self, k: int, labels: Tensor) -> float:
        """The next eigenvalue over the k-th, and over the conductance of ``labels``, as logs."""
        following, last, conductance = (
            value + FLOOR
            for value in (self.laplacian[k], self.laplacian[k - 1], self.graph.conductance(labels))
        )
        return math.log(following / last) + math.log(following / conductance)
