"""DAFC's training step: a batch in two views, and the loss on it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.deep.learner import Learner, Plan, Targets
from fuzzyext.images import encoder, losses
from fuzzyext.images.networks import Network
from fuzzyext.images.precision import fast_precision
from fuzzyext.ops import random_uniform
from fuzzyext.spectral.graph import nearest
from fuzzyext.spectral.space import Clusters, Space

BATCH_STREAM = 0
NEIGHBORS = 10
RIDGE = 1e-4
SOFTEST_M = 1.5  # soft enough that the threshold on pairs leaves doubtful images out


class Objective(NamedTuple):
    """The settings of the loss."""

    batch_size: int
    temperature: float
    reconstruction_weight: float
    clustering_weight: float
    epsilon: float
    entropy_weight: float


class ImageLearner(Learner):
    """Trains on ``samples``: uint8 images [n, C, H, W], or a backbone's features [n, D].

    The first ``n_partitioned`` samples are those that get memberships. Pretraining draws from all
    samples and the joint stage from those. The two views of an image are made by ``augment``.
    Features cannot be augmented, so their second view is a near neighbour.
    """

    network: Network

    def __init__(
        self,
        network: Network,
        plan: Plan,
        objective: Objective,
        samples: Tensor,
        n_partitioned: int,
        augment: Callable[[Tensor, Tensor], Tensor] | None,
        source: dict[str, Any],
    ) -> None:
        self.network, self.plan, self.objective = network.to(samples.device), plan, objective
        self.samples, self.n_partitioned = samples, n_partitioned
        self.augment, self.source = augment, source
        self.neighbors = None
        if samples.ndim == 2:
            count = min(max(len(samples) // 100, 2), NEIGHBORS + 1, len(samples))
            self.neighbors = nearest(samples, samples, count).indices

    def loss(self, seed: Tensor, targets: Targets | None) -> Tensor:
        settings = self.objective
        rows = self._draw(seed, len(self.samples) if targets is None else self.n_partitioned)
        x = encoder.as_input(self.samples[rows])
        views = self.augment(x, seed) if self.augment else x
        with fast_precision(x.device):
            z = self.network(views, seed).z
            decoded = self.network.decoder(z).float()
        z = z.float()
        if decoded.shape != x.shape:
            x = F.interpolate(x, decoded.shape[2:], mode="area")
        loss = settings.reconstruction_weight * losses.reconstruction_loss(decoded, x)
        if targets is None:
            return loss + losses.similarity_loss(z, settings.temperature)

        memberships = targets["memberships"][rows]
        pairs = losses.pseudo_label_pairs(memberships, settings.epsilon)
        points = _with_ones(F.normalize(z)) @ targets["map"]
        clustering = losses.clustering_loss(
            points, targets["centers"], memberships, targets["m"], settings.entropy_weight
        )
        loss = loss + losses.similarity_loss(z, settings.temperature, pairs)
        return loss + settings.clustering_weight * clustering

    def describe(self, network: Any) -> tuple[dict[str, Any], Tensor]:
        shape, weights = list(self.samples.shape[1:]), dict(network.state_dict())
        trained = Network.trained(network.kind, shape, weights).to(self.samples.device)
        encoded = encoder.encode(trained, self.samples[: self.n_partitioned])
        self.codes = encoded[0]
        projection = encoder.fit_projection(encoded)
        description = {
            **self.source,
            "network": network.kind,
            "shape": shape,
            "weights": weights,
            "projection": projection,
        }
        return description, encoder.project(encoded, **projection)

    def partition(self, space: Space, n_clusters: int, m: float | str) -> Clusters:
        return space.partition(n_clusters, m, m_max=SOFTEST_M)

    def targets(self, clusters: Clusters) -> Targets:
        """Memberships and centres, and a linear map that takes z to the cluster space."""
        codes = _with_ones(self.codes).double()
        gram = codes.T @ codes
        gram.diagonal().add_(RIDGE * len(codes))
        closeness, labels = F.normalize(clusters.memberships).max(1)
        return {
            "memberships": clusters.memberships,
            "centers": clusters.partition.centers,
            "m": clusters.points.new_tensor(clusters.partition.m),
            "map": torch.linalg.solve(gram, codes.T @ clusters.points.double())
            .float()
            .contiguous(),
            "cores": torch.where(closeness > self.objective.epsilon, labels, -1),
        }

    def _draw(self, seed: Tensor, count: int) -> Tensor:
        """Rows [2B]: one from each of B equal shares of ``count``, then their second views."""
        size = min(self.objective.batch_size, count)
        place, choice = random_uniform(seed, BATCH_STREAM, (2, size))
        edges = torch.arange(size + 1, device=seed.device) * count // size
        rows = edges[:-1] + (place * edges.diff()).long()
        if self.neighbors is None:
            return rows.repeat(2)
        return torch.cat([rows, self.neighbors[rows, (choice * self.neighbors.shape[1]).long()]])


def _with_ones(x: Tensor) -> Tensor:
    return F.pad(x, (0, 1), value=1)
