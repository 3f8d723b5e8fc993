"""A partition that follows known labels."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.ops import fcm_centers, fcm_distances
from fuzzyext.spectral.partition import Partition, Partitioner
from fuzzyext.steering.known import Known
from fuzzyext.steering.propagation import Propagator


class Guided(NamedTuple):
    partition: Partition
    cluster_labels: Tensor  # [K]: each cluster's place among the names, or -1
    trusted: Tensor  # the known rows that the other known rows do not contradict


def guided(partitioner: Partitioner, unguided: Partition, known: Known) -> Guided:
    """As many clusters as ``unguided`` has, of which the first bear the names in order.

    Spare clusters go to the unguided ones that hold no known sample, and have no name. Any that
    are left divide a name, where the unguided partition does so most.
    """
    points, centers, groups = unguided.coordinates, unguided.centers, unguided.labels
    n_clusters, n_names, rows = len(centers), len(known.names), torch.tensor(known.rows)
    sizes = groups.bincount(minlength=n_clusters).index_fill_(0, groups[rows], 0)
    unseen = _largest(sizes, n_clusters - n_names)
    seeds = fcm_distances(points, centers)[:, unseen].where(groups[:, None] == unseen, torch.inf)
    n_labels, rows = n_names + len(unseen), torch.cat([rows, seeds.argmin(0)])
    given = torch.cat([torch.tensor(known.labels), torch.arange(n_names, n_labels)])
    scores, is_trusted = Propagator(partitioner).scores(rows, given, n_labels)
    scores += (1 - scores.sum(1, keepdim=True)) / n_labels  # so that the highest is above 0
    scores[rows[is_trusted]] = F.one_hot(given[is_trusted], n_labels).float()
    scores.clamp_(min=1e-6)

    # A cell is the part of one unguided cluster that has one label.
    cells = scores.argmax(1) * n_clusters + groups
    counts = cells.bincount(minlength=n_labels * n_clusters)
    first = counts.view(n_labels, -1).argmax(1) + torch.arange(n_labels) * n_clusters
    chosen = torch.cat([first, _largest(counts.index_fill(0, first, 0), n_clusters - n_labels)])
    owners = chosen // n_clusters
    squares = fcm_distances(points, means(points, cells[:, None] == chosen)).clamp_(min=1e-30)
    nearest = squares.new_full((len(points), n_labels), torch.inf)
    nearest.scatter_reduce_(1, owners.expand_as(squares), squares, "amin")
    coordinates = scores[:, owners] * (nearest[:, owners] / squares).float()

    spare = (0, n_clusters - len(owners))
    partition = Partition(F.pad(coordinates, spare), torch.eye(n_clusters), coordinates.argmax(1))
    cluster_labels = F.pad(owners.where(owners < n_names, -1), spare, value=-1)
    return Guided(partition, cluster_labels, rows[is_trusted & (given < n_names)])


def means(points: Tensor, members: Tensor) -> Tensor:
    """The mean [K, D] of each column of ``members`` [n, K]; that of all points for an empty one."""
    return fcm_centers(points, (members | ~members.any(0)).to(points.dtype), 1.0)


def _largest(sizes: Tensor, most: int) -> Tensor:
    """The places of the largest sizes above 0."""
    return sizes.argsort(descending=True, stable=True)[: min(most, int(sizes.count_nonzero()))]
