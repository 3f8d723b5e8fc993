"""Carries known labels to all samples, by ridge regression on graph-smoothed points."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.ops import fcm_distances
from fuzzyext.spectral.graph import Graph
from fuzzyext.spectral.neighbors import own_neighbors
from fuzzyext.spectral.partition import Partitioner
from fuzzyext.threads import on_one_thread
from fuzzyext.validity.silhouette import fixed_sample

NEIGHBORS, STEPS, DECAY = 6, 30, 0.95
NOISE_COLUMNS, NOISE_WEIGHT = 128, 0.6
RIDGE = 0.15
DOUBT = 0.45  # a label has half its weight if the other labels favour another by this margin
REWEIGHTINGS = 3
KERNEL_POINTS = 256


class Propagator:
    """Works on the distinct points of a partitioner, on the CPU."""

    def __init__(self, partitioner: Partitioner) -> None:
        self.places, self.points, self.graph = partitioner.places, partitioner.points, None
        if len(self.points) > 1:
            self.points = partitioner.whitened
            self.graph = Graph(own_neighbors(self.points, NEIGHBORS, partitioner.device))

    def smoothed(self, values: Tensor, steps: int) -> Tensor:
        """Each point's values averaged over walks of up to so many steps, at unit length."""
        x = values
        for _ in range(steps):
            x = values.add(self.graph.times(x), alpha=DECAY) if self.graph else x
        return F.normalize(x)

    @functools.cached_property
    def features(self) -> Tensor:
        """Smoothed noise is alike within a group and unrelated between groups, so that any of them
        can share a label."""
        generator = torch.Generator().manual_seed(0)
        noise = self.smoothed(
            torch.randn(len(self.points), NOISE_COLUMNS, generator=generator), STEPS
        )
        return torch.cat([self.points, self.smoothed(self.points, STEPS), NOISE_WEIGHT * noise], 1)

    def scores(self, rows: Tensor, labels: Tensor, n_labels: int) -> tuple[Tensor, Tensor]:
        """Each sample's score [n, n_labels], near 1 for its label, and whether each of the known
        ``rows`` is trusted.

        A label counts for less the more firmly the others predict another in its place. A label
        that is given only once cannot be judged in that way.
        """
        features = self.features
        x, targets = features[self.places[rows]].double(), F.one_hot(labels, n_labels).double()
        is_judged, weights = (targets.sum(0)[labels] > 1)[:, None], torch.ones_like(x[:, :1])
        for _ in range(REWEIGHTINGS + 1):
            gram = x.T @ (weights * x)
            gram.diagonal().add_(RIDGE)
            solved = on_one_thread(torch.linalg.inv, gram) @ (weights * x).T
            coefficients, leverages = solved @ targets, (x * solved.T).sum(1, keepdim=True)
            left_out = (x @ coefficients - leverages * targets) / (1 - leverages)
            margins = left_out.amax(1, keepdim=True) - left_out.gather(1, labels[:, None])
            weights = 1 / (1 + (is_judged * margins / DOUBT) ** 4)
        return (features @ coefficients.float())[self.places], weights[:, 0] > 0.5


def kernel_features(rows: Tensor) -> Tensor:
    """Map a table's rows to points of unit length, like an embedding's: few columns leave a linear
    model too little room."""
    rows = rows - rows.mean(0)
    squares = fcm_distances(rows, rows[fixed_sample(len(rows), KERNEL_POINTS)])
    features = torch.exp(-squares / squares.median().clamp(min=torch.finfo(rows.dtype).tiny))
    return F.normalize(features - features.mean(0)).float()
