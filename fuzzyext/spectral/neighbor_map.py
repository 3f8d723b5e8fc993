"""Clusters as model files of format 1 hold them: FCM centres in spectral coordinates."""

from typing import Annotated, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.ops import fcm_memberships, fcm_sums, nearest_neighbors

NEIGHBORS = 8


class NeighborMap(NamedTuple):
    """A point's coordinates are a weighted mean of those of its nearest training samples."""

    samples: Annotated[Tensor, "n D"]
    coordinates: Annotated[Tensor, "n e"]
    centers: Annotated[Tensor, "K e"]

    @property
    def sizes(self) -> Tensor:
        return torch.ones(len(self.samples), dtype=torch.int64)

    @property
    def exposure(self) -> str:
        return "a model from format 1 predicts from their embeddings, until it is fitted again"

    def memberships(self, points: Tensor, m: float) -> Tensor:
        return self.assess(points, m)[0]

    def assess(self, points: Tensor, m: float) -> tuple[Tensor, Tensor]:
        coordinates, scores = self._placed(points)
        return fcm_memberships(coordinates, self.centers, m), scores

    def objective(self, points: Tensor, m: float, weights: Tensor | None) -> Tensor:
        return fcm_sums(self._placed(points)[0], self.centers, m, weights)[2]

    def _placed(self, points: Tensor) -> tuple[Tensor, Tensor]:
        squares, rows = nearest_neighbors(points, self.samples, min(NEIGHBORS, len(self.samples)))
        weights = (1 - squares / squares[:, -1:].clamp(min=1e-12)).square() + 1e-9
        weights = weights / weights.sum(1, keepdim=True)
        placed = F.embedding_bag(rows, self.coordinates, per_sample_weights=weights, mode="sum")
        return placed, -squares.mean(1).sqrt()
