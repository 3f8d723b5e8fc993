"""From an embedding to the clusters that a model keeps."""

from typing import NamedTuple

from torch import Tensor

from fuzzyext.checks import is_auto
from fuzzyext.fcm.centers import Centers, real_groups
from fuzzyext.fcm.solver import fuzzy_centers
from fuzzyext.ops import fcm_distances, fcm_memberships
from fuzzyext.spectral.landmarks import Landmarks, landmarks
from fuzzyext.spectral.partition import Partition, Partitioner
from fuzzyext.validity import valleys
from fuzzyext.validity.silhouette import fixed_sample

# With these, the mean of the highest membership matches the accuracy on labelled archive sets.
LANDMARK_M = 1.3
GRAPH_M = 1.35
PLAIN_M = 1.5


class Clustering(NamedTuple):
    """How an embedding is clustered. ``plain`` is FCM on the embedding itself, with no graph."""

    m: float | str
    plain: bool

    def partition(self, partitioner: Partitioner, n_clusters: int) -> Partition:
        if not self.plain:
            return partitioner.partition(n_clusters)
        points = partitioner.points[partitioner.places]
        centers = fuzzy_centers(points, n_clusters, self.given_m(PLAIN_M), partitioner.seed)
        return Partition(points, centers, fcm_distances(points, centers).argmin(1))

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
            clusters, m = landmarks(points, labels[rows], memberships), LANDMARK_M
        if is_separate or not is_auto(self.m):
            return clusters, self.given_m(m)
        sample = points[fixed_sample(len(points), valleys.sample_size(len(centers)))]
        return clusters, valleys.honest_m(sample, clusters.memberships, m)

    def labels(self, partitioner: Partitioner, n_clusters: int) -> Tensor:
        """Those that a model of this embedding would give to its rows."""
        clusters, m = self.summary(partitioner, self.partition(partitioner, n_clusters))
        labels = clusters.memberships(partitioner.points, m).argmax(1)
        return labels[partitioner.places]

    def given_m(self, default: float) -> float:
        return default if is_auto(self.m) else float(self.m)
