"""The cluster space of an embedding: spectral coordinates, and the map that reaches them."""

import functools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.cluster.axes import principal_axes
from fuzzyext.cluster.choose import choose_k
from fuzzyext.cluster.graph import (
    MAX_NEIGHBORS,
    Graph,
    Neighbors,
    distinct,
    islands,
    nearest,
    neighbor_count,
    own_neighbors,
)
from fuzzyext.cluster.solver import Partition, fuzzy_partition
from fuzzyext.ops import fcm_memberships

HEAD_NEIGHBORS = 8
COMPONENTS = 32
LOOSE_CUT = 0.004  # a piece that is joined to the rest by less is as good as separate
SMALLEST_ISLAND = 0.004  # as a share of the samples; smaller ones are outliers
MAX_EDGES = 2**21
FAINT = 0.02  # a weight that ranks the members of clear clusters, and cannot regroup them
# Between these ratios of the K-th cut to the next, the graph's K pieces go from clear to unclear.
CLEAR, UNCLEAR = 0.1, 0.3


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


class Spectrum(NamedTuple):
    """The leading eigenpairs of a graph, and the share of edge weight that each cuts."""

    values: Tensor
    vectors: Tensor
    cuts: Tensor

    def gap(self, n_clusters: int) -> float:
        """How much more it cuts to make one piece more than ``n_clusters``."""
        return float(self.cuts[: n_clusters + 1].sort().values[-2:].diff())

    def ratio(self, n_clusters: int) -> float:
        """Near 0 if the graph has just that many clear pieces, and near 1 if it has not."""
        cuts = self.cuts[: n_clusters + 1].sort().values
        return float((cuts[-2] + 1e-5) / (cuts[-1] + 1e-5))


class Space:
    """Partitions of one embedding [n, D]. Its distinct rows are the anchors."""

    def __init__(self, embedding: Tensor, seed: int) -> None:
        self.embedding, self.seed = embedding, seed
        self.rows = distinct(embedding)
        self.anchors = embedding[self.rows]
        self.neighbors = nearest(embedding, self.anchors, min(MAX_NEIGHBORS + 1, len(self.rows)))

    def partition(self, n_clusters: int, m: float | str = "auto", blend: float = 1.0) -> Clusters:
        """Run FCM on the leading eigenvectors of the neighbour graph.

        Where the graph's pieces are unclear, K further eigenvectors and the embedding's principal
        components, with weight ``blend``, join in. They keep the graph from spending a cluster on
        a small tight piece.
        """
        head = Head(self.anchors, self._coordinates(n_clusters, blend))
        return self._cluster(head, head.place(self.neighbors)[0], n_clusters, m)

    def plain_partition(self, n_clusters: int, m: float | str) -> Clusters:
        """Run FCM on the embedding itself."""
        return self._cluster(None, self.embedding, n_clusters, m)

    def choose(self, candidates: list[int]) -> tuple[int, dict[int, float]]:
        """The best of several values of K, and the score of each."""
        return choose_k(candidates, lambda k: (self.embedding, self.partition(k).memberships))

    def spectrum(self, n_clusters: int) -> Spectrum:
        """Of a graph with at most ``n_clusters`` separate pieces, if more neighbours can join them.

        Near-copies fill each other's neighbourhoods, and would otherwise break it into many.
        """
        size = len(self.rows)
        neighbors = self._edges(n_clusters)
        k, most = neighbors.indices.shape[1], min(size // (2 * n_clusters), MAX_EDGES // size)
        while True:
            graph = Graph(neighbors)
            values, vectors = graph.eigenvectors(2 * n_clusters, self.seed)
            cuts = graph.cuts(vectors)
            if cuts[: n_clusters + 1].max() > LOOSE_CUT or k >= most:
                return Spectrum(values, vectors, cuts)
            k = min(3 * k, most)
            neighbors = own_neighbors(self.anchors, k)

    @functools.cached_property
    def components(self) -> Tensor:
        centered = self.anchors - self.anchors.mean(0)
        return F.normalize(centered @ principal_axes(centered, COMPONENTS))

    def _edges(self, n_clusters: int) -> Neighbors:
        k = neighbor_count(len(self.rows), n_clusters)
        return Neighbors(*(x[self.rows, 1 : k + 1] for x in self.neighbors))

    def _coordinates(self, n_clusters: int, blend: float) -> Tensor:
        device = self.anchors.device
        if len(self.rows) <= n_clusters:
            return torch.eye(len(self.rows), n_clusters, device=device)
        pieces = islands(self._edges(n_clusters))
        sizes = torch.bincount(pieces)
        if len(sizes) == n_clusters and sizes.min() >= SMALLEST_ISLAND * len(pieces):
            return torch.cat([F.one_hot(pieces).to(device), FAINT * self.components], 1)
        spectrum = self.spectrum(n_clusters)
        doubt = min(max((spectrum.ratio(n_clusters) - CLEAR) / (UNCLEAR - CLEAR), 0), 1)
        drops = spectrum.values[0] - spectrum.values
        weights = torch.exp(-0.5 * drops / drops[n_clusters].clamp(min=1e-6))
        weights[n_clusters:] *= doubt
        spectral = F.normalize(spectrum.vectors * weights).to(device)
        return torch.cat([spectral, max(blend * doubt, FAINT) * self.components], 1)

    def _cluster(
        self, head: Head | None, points: Tensor, n_clusters: int, m: float | str
    ) -> Clusters:
        found = fuzzy_partition(points, n_clusters, seed=self.seed, m=m, m_max=1.5)
        memberships = fcm_memberships(points, found.centers, found.m)
        return Clusters(self.embedding, head, points, found, memberships)
