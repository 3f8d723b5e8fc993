"""Rare classes beside a common one.

Training spreads a common class over most of the embedding, so the gaps around rare ones look
narrow beside it, and k-means would rather cut it up.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.deep.clustering import Clustering
from fuzzyext.ops import fcm_centers
from fuzzyext.spectral.components import components
from fuzzyext.spectral.partition import FAINT, Partition, Partitioner
from fuzzyext.validity.pairs import pair_counts
from fuzzyext.validity.silhouette import fixed_sample
from fuzzyext.validity.valleys import has_groups

COMMON = 0.75  # the share of the samples in the common class, at least
CLOSED = 0.7  # the share of a rare class's neighbours that are its own, at least
CLEAN = 0.95  # the same for clusters that are no mere slices


class ImageClustering(Clustering):
    def partition(self, partitioner: Partitioner, n_clusters: int) -> Partition:
        """The usual partition, unless it only slices one common class beside K - 1 rare ones."""
        usual = super().partition(partitioner, n_clusters)
        own = None if usual.is_separate else _islands(partitioner, n_clusters)
        if own is None:
            return usual
        rows = (own == own.mode().values).nonzero()[:, 0]
        rows = rows[fixed_sample(len(rows))]
        labels = usual.labels[partitioner.rows]
        is_clean = _links(partitioner, labels).diagonal().min() >= CLEAN
        if is_clean and has_groups(partitioner.points[rows], labels[rows]):
            return usual
        members = F.one_hot(own[partitioner.places]).float()
        coordinates = torch.cat([members, FAINT * usual.coordinates], 1)
        return Partition(coordinates, fcm_centers(coordinates, members, 1.0), members.argmax(1))


def _islands(partitioner: Partitioner, n_clusters: int) -> Tensor | None:
    """Labels of one large and K - 1 small groups that few neighbours link, if there are such.

    They are connected components. While there are too many, the two most closely linked merge.
    """
    found = components(partitioner.points, partitioner.neighbors, 3 * n_clusters)
    labels = next((labels for labels in found if labels.max() + 1 >= n_clusters), None)
    if labels is None or labels.bincount().max() < COMMON * len(labels):
        return None
    while len(links := _links(partitioner, labels)) > n_clusters:
        source, target = divmod(int(links.fill_diagonal_(-1).argmax()), len(links))
        labels = labels.where(labels != source, target).unique(return_inverse=True)[1]
    return labels if links.diagonal().min() >= CLOSED else None


def _links(partitioner: Partitioner, labels: Tensor) -> Tensor:
    """For each group, the share of its members' neighbours that lie in each group."""
    ends = labels[partitioner.neighbors.indices]
    return F.normalize(pair_counts(labels[:, None], ends, int(labels.max()) + 1).float(), p=1)
