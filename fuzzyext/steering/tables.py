"""Moves the centres of a table to follow known labels."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.fcm.rows import Rows
from fuzzyext.fcm.sample import representatives, sample_size
from fuzzyext.ops import fcm_distances
from fuzzyext.spectral.partition import Partition, Partitioner
from fuzzyext.steering.guided import guided, means
from fuzzyext.steering.known import MOST_USED, Known
from fuzzyext.steering.propagation import kernel_features


def guided_centers(rows: Rows, centers: Tensor, known: Known) -> tuple[Tensor, Tensor]:
    """The means [K, D] of a guided partition of a bounded sample, and each one's label or -1.

    ``known`` holds this rank's rows, and the names of all ranks.
    """
    own = known.some(MOST_USED)
    shards = rows.ranks.gather((rows.take(torch.tensor(own.rows)).cpu().numpy(), own.labels))
    given, labels = (np.concatenate(parts) for parts in zip(*shards, strict=True))
    points = torch.cat([torch.tensor(given), representatives(rows, sample_size(len(centers)))])

    def solve() -> tuple[Tensor, Tensor]:
        unguided = Partition(points, centers.cpu(), fcm_distances(points, centers.cpu()).argmin(1))
        partitioner = Partitioner(kernel_features(points), 0)
        found = guided(partitioner, unguided, Known(np.arange(len(given)), labels, known.names))
        members = F.one_hot(found.partition.labels, len(centers)) > 0
        return means(points, members), found.cluster_labels

    moved, cluster_labels = rows.ranks.first(solve)
    return moved.to(centers.device), cluster_labels
