"""Each point's nearest neighbours, and the metric that they suggest."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.ops import nearest_neighbors
from fuzzyext.threads import on_one_thread

MAX_NEIGHBORS = 10
WHITENING_NEIGHBORS = 5
WHITENING_POINTS = 2_000
SHRINKAGE = 1.5  # added to every eigenvalue of the local covariance, in mean eigenvalues


class Neighbors(NamedTuple):
    """Both [n, k] on the CPU, nearest first."""

    distances: Tensor
    indices: Tensor

    def first(self, k: int) -> "Neighbors":
        return Neighbors(self.distances[:, :k], self.indices[:, :k])


def own_neighbors(points: Tensor, k: int, device: torch.device | None = None) -> Neighbors:
    """Each point's k nearest others, searched on ``device``."""
    points = points.to(device or points.device)
    squares, indices = nearest_neighbors(points, points, min(k + 1, len(points)))
    return Neighbors(squares[:, 1:].sqrt().cpu(), indices[:, 1:].cpu())


def neighbor_count(n_samples: int, n_clusters: int) -> int:
    """A third of the mean cluster size, within bounds."""
    return min(max(n_samples // (3 * n_clusters), 4), MAX_NEIGHBORS, n_samples - 1)


def locally_whitened(points: Tensor, neighbors: Neighbors) -> Tensor:
    """The points at unit length, after shrinking the directions in which neighbours differ.

    Neighbours mostly share a group, so those directions vary within groups, not between them.
    """
    stride = -(-len(points) // WHITENING_POINTS)
    others = neighbors.indices[::stride, :WHITENING_NEIGHBORS]
    differences = (points[others] - points[::stride, None]).flatten(0, 1)
    covariance = differences.T @ differences
    covariance /= covariance.diagonal().mean()
    covariance.diagonal().add_(SHRINKAGE)
    root = on_one_thread(torch.linalg.cholesky, covariance)
    return F.normalize(points @ on_one_thread(torch.linalg.inv, root).T)
