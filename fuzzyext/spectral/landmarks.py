"""Clusters that are each a few landmarks: means of about ten members.

Eigenvectors are nearly constant on a clear cluster, so memberships taken from them are 0 or 1.
Distances to landmarks give graded ones, and a landmark is no single sample.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.fcm.centers import real_groups
from fuzzyext.ops import fcm_distances

MOST_MEMBERS = 19  # of one landmark, which so has at least 10 unless its cluster has fewer
POWER_STEPS = 2
BLOCK_VALUES = 2**18


class Landmarks(NamedTuple):
    """A sample's squared distance to a cluster is a soft minimum of those to its landmarks. The FCM
    formula shares the sample out by these distances. Each share goes to the nearest landmarks,
    which pass it on by their own memberships: a landmark that the graph places between clusters
    makes the samples around it doubtful."""

    points: Annotated[Tensor, "l D"]
    sizes: Annotated[Tensor, "l", int]  # the distinct samples behind each
    labels: Annotated[Tensor, "l", int]
    graph_memberships: Annotated[Tensor, "l K"]
    centers: Annotated[Tensor, "K D"]
    is_group: Annotated[Tensor, "K", bool]

    def memberships(self, points: Tensor, m: float) -> Tensor:
        return self._measure(points, m)[0]

    def assess(self, points: Tensor, m: float) -> tuple[Tensor, Tensor]:
        memberships, distances = self._measure(points, m)
        return memberships, distances.masked_fill(~self.is_group, torch.inf).amin(1).sqrt_().neg_()

    def objective(self, points: Tensor, m: float, weights: Tensor | None) -> Tensor:
        memberships, distances = self._measure(points, m)
        costs = (memberships**m * distances.nan_to_num(posinf=0)).sum(1).double()
        return costs.sum() if weights is None else costs @ weights.double()

    def _measure(self, points: Tensor, m: float) -> tuple[Tensor, Tensor]:
        """The memberships, and the squared distances for scores, both [n, K].

        Those distances are a power mean of order -4, which hardly favours the training samples,
        though each is part of a landmark. Memberships take a sharper minimum, to follow borders.
        """
        clusters = torch.arange(len(self.centers), device=points.device)
        members = (self.labels[:, None] == clusters).float()
        counts, found = members.sum(0), []
        for x in points.split(max(BLOCK_VALUES // len(self.points), 64)):
            squares = fcm_distances(x, self.points).clamp_(min=1e-6)
            least = squares.amin(1, keepdim=True)
            pulls = torch.div(least, squares, out=squares).square_().square_().clamp_(min=1e-15)
            distances = (least * (pulls @ members / counts) ** -0.25).where(counts > 0, torch.inf)
            totals = pulls.square_() @ members
            shares = (totals.log() / (8 * (m - 1))).softmax(1)
            pulls *= (shares / totals).nan_to_num_(0) @ members.T
            found.append((pulls @ self.graph_memberships, distances))
        memberships, distances = (torch.cat(parts) for parts in zip(*found, strict=True))
        return memberships, distances


def landmarks(
    points: Tensor, labels: Tensor, memberships: Tensor, most_members: int = MOST_MEMBERS
) -> Landmarks:
    """Summarise distinct ``points`` [n, D] with their labels and memberships [n, K], on the CPU."""
    n_clusters, x = memberships.shape[1], points.numpy()
    parts = [
        part
        for k in labels.unique()
        for part in _halved(x, (labels == k).nonzero()[:, 0].numpy(), most_members)
    ]
    sizes = torch.tensor([len(part) for part in parts])
    order, starts = torch.from_numpy(np.concatenate(parts)), sizes.cumsum(0) - sizes
    means = F.embedding_bag(order, points, starts)
    counts = labels.bincount(minlength=n_clusters)
    centers = points.new_zeros(n_clusters, points.shape[1]).index_add_(0, labels, points)
    return Landmarks(
        means,
        sizes,
        labels[order[starts]],
        F.embedding_bag(order, memberships, starts),
        centers / counts.clamp(min=1)[:, None],
        real_groups(counts),
    )


def _halved(x: np.ndarray, rows: np.ndarray, most: int) -> list[np.ndarray]:
    """Halve ``rows`` along their main axis, again and again."""
    if len(rows) <= most:
        return [rows]
    centered = x[rows]
    centered -= np.add.reduce(centered) / len(rows)
    along = centered @ centered[np.einsum("ij,ij->i", centered, centered).argmax()]
    for _ in range(POWER_STEPS):
        along = centered @ (along / math.sqrt(along @ along) @ centered)
    rows, half = rows[along.argsort(kind="stable")], (len(rows) + 1) // 2
    return _halved(x, rows[:half], most) + _halved(x, rows[half:], most)
