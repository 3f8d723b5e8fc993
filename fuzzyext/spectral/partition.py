"""Partitions of an embedding through its neighbour graph."""

import functools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.fcm.starts import kmeans
from fuzzyext.ops import fcm_centers
from fuzzyext.spectral import components
from fuzzyext.spectral.neighbors import (
    MAX_NEIGHBORS,
    Neighbors,
    locally_whitened,
    neighbor_count,
    own_neighbors,
)
from fuzzyext.spectral.spectrum import Spectrum
from fuzzyext.validity.axes import principal_axes
from fuzzyext.validity.choice import Choice, Judged, choose_k
from fuzzyext.validity.copies import distinct
from fuzzyext.validity.silhouette import fixed_sample
from fuzzyext.validity.valleys import has_groups

ROUNDING = 1e-4  # between the embeddings of equal samples, which have about unit length
AXES = 32
SIDE_SHARE = 0.1
PLAINLY_APART = 1.0  # components with this separation need no comparison with k-means
CLUMP = 15  # fewer points than this clump together by chance along a curve
FAINT = 0.1  # a weight that ranks the members of separate groups, and cannot regroup them
CHOICE_CLUSTERS = 3  # the graph that compares values of K has the neighbours of this many
CHOICE_RESTARTS = 2


class Partition(NamedTuple):
    """Clusters of n points, on the CPU."""

    coordinates: Tensor  # [n, E], in which the clusters are round
    centers: Tensor  # [K, E]
    labels: Tensor  # [n]
    is_separate: bool = False  # whether the clusters are connected components that lie apart


class Partitioner:
    """Partitions one embedding [n, D]. Copies count once, and are at ``rows`` no more than once.

    Neighbours are searched on the embedding's device. All else is small, and runs on the CPU.
    """

    def __init__(self, embedding: Tensor, seed: int) -> None:
        self.seed, self.device = seed, embedding.device
        self.rows, self.places, (squares, indices) = distinct(embedding, MAX_NEIGHBORS, ROUNDING)
        self.points, self.neighbors = embedding.cpu()[self.rows], Neighbors(squares.sqrt(), indices)

    def partition(self, n_clusters: int) -> Partition:
        """k-means on the graph's leading eigenvectors and the embedding's principal components,
        unless the graph's connected components are better clusters.

        The principal components keep the graph from spending a cluster on a small tight clump.
        """
        if len(self.points) <= n_clusters:
            corners = torch.eye(n_clusters)
            return Partition(corners[self.places], corners, self.places, True)
        found = components.components(self.points, self.neighbors, n_clusters)
        own = next((labels for labels in found if labels.max() + 1 == n_clusters), None)
        apart = 0.0 if own is None else components.separation(self.points, self.neighbors, own)
        if own is None or apart < PLAINLY_APART:
            coordinates = self._coordinates(self.spectrum([n_clusters]), n_clusters)
            centers, labels = kmeans(coordinates, n_clusters, self.seed)
            differs = own is not None and len((own * n_clusters + labels).unique()) > n_clusters
            if own is None or (differs and (not apart or self._is_clearer(labels, own))):
                return Partition(coordinates[self.places], centers, labels[self.places])
        members = F.one_hot(own).float()
        coordinates = torch.cat([members, FAINT * self._principal_components], 1)
        centers = fcm_centers(coordinates, members, 1.0)
        return Partition(coordinates[self.places], centers, own[self.places], apart > 0)

    def choose(self, candidates: list[int]) -> Choice:
        """The best of several values of K."""
        if len(candidates) == 1 or candidates[0] >= len(self.points):
            return Choice(candidates[0], {}, None)

        def judge(points: Tensor, candidates: list[int]) -> dict[int, Judged]:
            own = self
            if len(points) < len(self.places):  # too few items for all of the embedding's axes
                centered = points - points.mean(0)
                axes = principal_axes(centered, len(points) // 4)
                own = Partitioner(F.normalize(centered @ axes), self.seed)
            return own._judge([k for k in candidates if k < len(own.points)])

        clumps = components.centers(self.points, self.neighbors)
        many = clumps if len(clumps) > candidates[-1] else None
        return choose_k(self.points[self.places], candidates, judge, many)

    def spectrum(self, candidates: list[int]) -> Spectrum:
        """Of one graph for these values of K, in rising order and below the number of points."""
        n_clusters = candidates[0] if len(candidates) == 1 else CHOICE_CLUSTERS
        neighbors = self._whitened_neighbors.first(neighbor_count(len(self.points), n_clusters))
        return Spectrum(self.whitened, neighbors, candidates[-1], self.seed)

    def _judge(self, candidates: list[int]) -> dict[int, Judged]:
        """Connected components that lie apart score 1 more than the best other partition, unless
        that finds groups within them."""
        spectrum, judged = self.spectrum(candidates), {}
        for k in candidates:
            _, labels = kmeans(self._coordinates(spectrum, k), k, self.seed, CHOICE_RESTARTS)
            judged[k] = Judged(spectrum.score(k, labels), labels[self.places])
        best = max(judged, key=lambda k: judged[k].score)
        own = components.clearest(self.points, self.neighbors, candidates)
        if own is not None and not self._is_side_group(own):
            k = int(own.max()) + 1
            if k >= best or not self._has_groups_within(own, judged[best].labels[self.rows]):
                judged[k] = Judged(judged[best].score + 1, own[self.places], True)
        return judged

    def _is_clearer(self, labels: Tensor, other: Tensor) -> bool:
        """Whether the clusters of ``labels`` lie further apart, with not many more links between
        them. Cutting a wide group in two narrows it, but cuts many links."""
        links = [int((x[self.neighbors.indices] != x[:, None]).sum()) for x in (labels, other)]
        apart = [components.separation(self.points, self.neighbors, x) for x in (labels, other)]
        return apart[0] > apart[1] and links[0] < 2 * links[1]

    def _is_side_group(self, labels: Tensor) -> bool:
        """Whether ``labels`` only set a few points aside that are not plainly apart. That says
        nothing about all the others."""
        sizes = labels.bincount()
        if len(sizes) > 2 or sizes.min() > SIDE_SHARE * len(labels):
            return False
        return components.separation(self.points, self.neighbors, labels) < PLAINLY_APART

    def _has_groups_within(self, coarse: Tensor, fine: Tensor) -> bool:
        parts = ((coarse == k).nonzero()[:, 0] for k in coarse.unique())
        large = (rows for rows in parts if len(rows) >= CLUMP * len(fine[rows].unique()))
        samples = (rows[fixed_sample(len(rows))] for rows in large)
        return any(has_groups(self.points[rows], fine[rows]) for rows in samples)

    def _coordinates(self, spectrum: Spectrum, k: int) -> Tensor:
        return torch.cat([spectrum.coordinates(k), self._principal_components], 1)

    @functools.cached_property
    def whitened(self) -> Tensor:
        return locally_whitened(self.points, self.neighbors)

    @functools.cached_property
    def _whitened_neighbors(self) -> Neighbors:
        return own_neighbors(self.whitened, MAX_NEIGHBORS, self.device)

    @functools.cached_property
    def _principal_components(self) -> Tensor:
        centered = self.whitened - self.whitened.mean(0)
        return F.normalize(centered @ principal_axes(centered, AXES))
