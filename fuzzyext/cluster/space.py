"""The cluster space of an embedding: spectral coordinates, and the map that reaches them."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.cluster.choose import choose_k
from fuzzyext.cluster.graph import (
    MAX_NEIGHBORS,
    Graph,
    Neighbors,
    distinct,
    nearest,
    neighbor_count,
)
from fuzzyext.cluster.solver import Partition, fuzzy_partition
from fuzzyext.cluster.pending import fcm_memberships

HEAD_NEIGHBORS = 8
COMPONENTS = 32


class Head(NamedTuple):
    """Maps an embedding to the weighted mean of its nearest anchors' coordinates.

    The weights fall to zero at the furthest neighbour, so the map is continuous, and an anchor
    mostly keeps its own coordinates. Unlike a linear map, it holds any number of clusters apart.
    """

    anchors: Tensor  # [n, D]
    coordinates: Tensor  # [n, K]

    def __call__(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """Points [N, K] in cluster space, and minus the mean distance to the nearest anchors."""
        return self.place(nearest(embedding, self.anchors, min(HEAD_NEIGHBORS, len(self.anchors))))

    def place(self, neighbors: Neighbors) -> tuple[Tensor, Tensor]:
        """The same for samples whose nearest anchors are known."""
        distances, indices = (x[:, :HEAD_NEIGHBORS] for x in neighbors)
        squares = distances.square()
        weights = (1 - squares / squares[:, -1:].clamp(min=1e-12)).square() + 1e-9
        weights = weights / weights.sum(1, keepdim=True)
        points = F.embedding_bag(indices, self.coordinates, per_sample_weights=weights, mode="sum")
        return points, -squares.mean(1).sqrt()


class Clusters(NamedTuple):
    """A fuzzy partition of n embedded samples."""

    embedding: Tensor  # [n, D]
    neighbors: Tensor  # [n, k]: each sample's nearest samples, itself or its copy first
    head: Head | None  # None where the cluster space is the embedding itself
    points: Tensor  # [n, K] in cluster space
    partition: Partition
    memberships: Tensor  # [n, K]


class Space:
    """Partitions of one embedding [n, D] through its neighbour graph."""

    def __init__(self, embedding: Tensor, seed: int) -> None:
        self.embedding, self.seed = embedding, seed
        self.rows = distinct(embedding)
        self.anchors = embedding[self.rows]
        self.neighbors = nearest(embedding, self.anchors, min(MAX_NEIGHBORS + 1, len(self.rows)))
        centered = self.anchors - self.anchors.mean(0)
        self.components = F.normalize(centered @ principal_axes(centered, COMPONENTS))

    def partition(self, n_clusters: int, m: float | str = "auto", blend: float = 1.0) -> Clusters:
        """Run FCM on the graph's leading eigenvectors.

        Beside them stand the embedding's principal components, with weight ``blend``. They keep
        the graph from spending a cluster on a small tight piece.
        """
        spectral = self._coordinates(n_clusters).to(self.anchors.device)
        head = Head(self.anchors, torch.cat([spectral, blend * self.components], 1))
        points, _ = head.place(self.neighbors)
        found = fuzzy_partition(points, n_clusters, seed=self.seed, m=m, m_max=1.5)
        memberships = fcm_memberships(points, found.centers, found.m)
        neighbors = self.rows[self.neighbors.indices]
        return Clusters(self.embedding, neighbors, head, points, found, memberships)

    def choose(self, candidates: list[int]) -> tuple[int, dict[int, float]]:
        """The best of several values of K, and the score of each."""
        return choose_k(candidates, lambda k: (self.embedding, self.partition(k).memberships))

    def _coordinates(self, n_clusters: int) -> Tensor:
        size = len(self.rows)
        if size <= n_clusters:
            return torch.eye(size, n_clusters)
        k = neighbor_count(size, n_clusters)
        graph = Graph(Neighbors(*(x[self.rows, 1 : k + 1] for x in self.neighbors)))
        values, vectors = graph.eigenvectors(2 * n_clusters, self.seed)
        roughness = (values[0] - values) / (values[0] - values[n_clusters]).clamp(min=1e-6)
        return F.normalize(vectors * torch.exp(-0.5 * roughness))


def principal_axes(centered: Tensor, count: int) -> Tensor:
    """The directions [D, at most count] along which the rows of ``centered`` vary most."""
    return torch.linalg.eigh(centered.T @ centered).eigenvectors.flip(1)[:, :count]
