"""From an embedding to the clusters that a model keeps."""

from itertools import takewhile
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.checks import is_auto
from fuzzyext.fcm.centers import Centers, real_groups
from fuzzyext.fcm.solver import fuzzy_centers
from fuzzyext.ops import fcm_distances, fcm_memberships
from fuzzyext.spectral.landmarks import MOST_MEMBERS, Landmarks, landmarks
from fuzzyext.spectral.partition import Partition, Partitioner
from fuzzyext.steering.guided import Guided, guided, means
from fuzzyext.steering.known import Known
from fuzzyext.validity import valleys
from fuzzyext.validity.silhouette import fixed_sample

# With these, the mean of the highest membership matches the accuracy on labelled archive sets.
LANDMARK_M = 1.3
GRAPH_M = 1.35
PLAIN_M = 1.5
GUIDED_MEMBERS = 9  # the most behind a landmark, where labels draw finer borders than the graph
SOFTER_MS = (1.5, 1.7, 1.85, 2.0)
SPARE_CONFIDENCE = 0.08


class Clustering(NamedTuple):
    """How an embedding is clustered. ``plain`` is FCM on the embedding itself, with no graph."""

    m: float | str
    plain: bool
    known: Known | None = None  # by their rows in the embedding

    def partition(self, partitioner: Partitioner, n_clusters: int) -> Partition:
        if not self.plain:
            return partitioner.partition(n_clusters)
        points = partitioner.points[partitioner.places]
        centers = fuzzy_centers(points, n_clusters, self.given_m(PLAIN_M), partitioner.seed)
        return Partition(points, centers, fcm_distances(points, centers).argmin(1))

    def guided(self, partitioner: Partitioner, n_clusters: int) -> Guided:
        """The partition that follows the known labels, if there are any."""
        partition = self.partition(partitioner, n_clusters)
        if not self.known:
            return Guided(partition, torch.full((n_clusters,), -1), torch.arange(0))
        found = guided(partitioner, partition, self.known)
        if not self.plain:
            return found
        labels = found.partition.labels
        centers = means(partition.coordinates, F.one_hot(labels, n_clusters) > 0)
        return found._replace(partition=partition._replace(centers=centers, labels=labels))

    def summary(
        self, partitioner: Partitioner, partition: Partition
    ) -> tuple[Centers | Landmarks, float]:
        """The clusters of a partition, on the CPU, and the m of their memberships."""
        coordinates, centers, labels, is_separate = partition
        rows, points = partitioner.rows, partitioner.points
        clusters: Centers | Landmarks
        if self.plain:
            sizes = labels.bincount(minlength=len(centers))
            clusters, m = Centers(centers, sizes, real_groups(sizes)), PLAIN_M
        else:
            memberships = fcm_memberships(coordinates[rows], centers, GRAPH_M)
            most = GUIDED_MEMBERS if self.known else MOST_MEMBERS
            clusters, m = landmarks(points, labels[rows], memberships, most), LANDMARK_M
        if not is_auto(self.m):
            return clusters, float(self.m)
        sample = points[fixed_sample(len(points), valleys.sample_size(len(centers)))]
        if not self.plain:
            m = _graded(clusters, sample)
        return clusters, m if is_separate else valleys.honest_m(sample, clusters.memberships, m)

    def labels(self, partitioner: Partitioner, n_clusters: int) -> Tensor:
        """Those that a model of this embedding would give to its rows."""
        clusters, m = self.summary(partitioner, self.guided(partitioner, n_clusters).partition)
        labels = clusters.memberships(partitioner.points, m).argmax(1)
        return labels[partitioner.places]

    def given_m(self, default: float) -> float:
        return default if is_auto(self.m) else float(self.m)


def _graded(clusters: Centers | Landmarks, sample: Tensor) -> float:
    """The softest m that costs the members little confidence. Between clusters that lie far apart,
    memberships then change gradually."""

    def confidence(m: float) -> float:
        return float(clusters.memberships(sample, m).amax(1).mean())

    enough = confidence(LANDMARK_M) * (1 - SPARE_CONFIDENCE)
    return max(takewhile(lambda m: confidence(m) > enough, SOFTER_MS), default=LANDMARK_M)
