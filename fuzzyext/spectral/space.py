"""The cluster space of an embedding: spectral coordinates, and the map that reaches them."""

import functools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.fcm.choose import choose_k
from fuzzyext.fcm.solver import Partition, fuzzy_partition, kmeans
from fuzzyext.ops import fcm_distances, fcm_memberships
from fuzzyext.spectral.axes import principal_axes
from fuzzyext.spectral.graph import (
    MAX_NEIGHBORS,
    Neighbors,
    distinct,
    islands,
    nearest,
    neighbor_count,
)
from fuzzyext.spectral.spectrum import Spectrum

HEAD_NEIGHBORS = 8
COMPONENTS = 32
SOFTEST_M = 1.25  # in the cluster space; at 1.5, few samples are sure enough for a core set
SMALLEST_ISLAND = 0.004  # as a share of the samples; smaller ones are outliers
FAINT = 0.02  # a weight that ranks the members of clear clusters, and cannot regroup them
CHOICE_CLUSTERS = 3  # the graph that compares values of K has the neighbours of this many


class Head(NamedTuple):
    """Maps an embedding to the weighted mean of its nearest anchors' coordinates.

    The weights fall to zero at the furthest neighbour, so the map is continuous, and an anchor
    mostly keeps its own coordinates. Unlike a linear map, it holds any number of clusters apart.
    """

    anchors: Tensor  # [n, D]
    coordinates: Tensor  # [n, E]

    def __call__(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """Points [N, E] in cluster space, and minus the mean distance to the nearest anchors."""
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
    head: Head | None  # None where the cluster space is the embedding itself
    points: Tensor  # [n, E] in cluster space
    partition: Partition
    memberships: Tensor  # [n, K]


class Space:
    """Partitions of one embedding [n, D]. Its distinct rows are the anchors."""

    def __init__(self, embedding: Tensor, seed: int) -> None:
        self.embedding, self.seed = embedding, seed
        self.rows = distinct(embedding)
        self.anchors = embedding[self.rows]
        self.neighbors = nearest(embedding, self.anchors, min(MAX_NEIGHBORS + 1, len(self.rows)))

    def partition(
        self, n_clusters: int, m: float | str = "auto", m_max: float = SOFTEST_M
    ) -> Clusters:
        """Run FCM on the leading eigenvectors of the neighbour graph.

        Where the graph's pieces are unclear, K further eigenvectors and the embedding's principal
        components join in. They keep the graph from spending a cluster on a small tight piece.
        """
        head = Head(self.anchors, self._coordinates(n_clusters))
        return self._cluster(head, head.place(self.neighbors)[0], n_clusters, m, m_max)

    def plain_partition(self, n_clusters: int, m: float | str) -> Clusters:
        """Run FCM on the embedding itself."""
        return self._cluster(None, self.embedding, n_clusters, m, SOFTEST_M)

    def choose(self, candidates: list[int]) -> tuple[int, dict[int, float]]:
        """The best of several values of K, and the score of each, all on one graph."""
        size = len(self.rows)
        possible = [k for k in candidates if k < size]
        if len(candidates) == 1 or not possible:
            return candidates[0], {}
        if size in candidates and 2 * size <= len(self.embedding):  # copies of a few samples
            return size, {}
        spectrum = self.spectrum(possible)

        def score(k: int) -> float:
            points = self._blended(spectrum, k)
            centers = kmeans(points, k, seed=self.seed, n_init=3).centers
            return spectrum.score(k, fcm_distances(points, centers).argmin(1).cpu())

        return choose_k(possible, score)

    def spectrum(self, candidates: list[int]) -> Spectrum:
        """Of the graph for these values of K, in rising order and below the number of anchors."""
        edges = self._edges(candidates[0] if len(candidates) == 1 else CHOICE_CLUSTERS)
        return Spectrum(self.anchors, edges, candidates[-1], self.seed)

    @functools.cached_property
    def components(self) -> Tensor:
        centered = self.anchors - self.anchors.mean(0)
        return F.normalize(centered @ principal_axes(centered, COMPONENTS))

    def _edges(self, n_clusters: int) -> Neighbors:
        k = neighbor_count(len(self.rows), n_clusters)
        return Neighbors(*(x[self.rows, 1 : k + 1] for x in self.neighbors))

    def _coordinates(self, n_clusters: int) -> Tensor:
        device = self.anchors.device
        if len(self.rows) <= n_clusters:
            return torch.eye(len(self.rows), n_clusters, device=device)
        pieces = islands(self._edges(n_clusters))
        sizes = torch.bincount(pieces)
        if len(sizes) == n_clusters and sizes.min() >= SMALLEST_ISLAND * len(pieces):
            return torch.cat([F.one_hot(pieces).to(device), FAINT * self.components], 1)
        return self._blended(self.spectrum([n_clusters]), n_clusters)

    def _blended(self, spectrum: Spectrum, k: int) -> Tensor:
        components = max(spectrum.doubt(k), FAINT) * self.components
        return torch.cat([spectrum.coordinates(k).to(components.device), components], 1)

    def _cluster(
        self, head: Head | None, points: Tensor, n_clusters: int, m: float | str, m_max: float
    ) -> Clusters:
        found = fuzzy_partition(points, n_clusters, seed=self.seed, m=m, m_max=m_max)
        memberships = fcm_memberships(points, found.centers, found.m)
        return Clusters(self.embedding, head, points, found, memberships)
