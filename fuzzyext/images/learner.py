"""DAFC's training step: a batch in two views, and the loss on it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.deep.learner import Embedded, Learner, Plan
from fuzzyext.images import encoder, losses
from fuzzyext.images.networks import Network
from fuzzyext.images.precision import fast_precision
from fuzzyext.images.sources import Source
from fuzzyext.ops import nearest_neighbors, random_uniform
from fuzzyext.spectral.partition import Partition

BATCH_STREAM = 0
NEIGHBORS = 10
RIDGE = 1e-4


class Objective(NamedTuple):
    """The settings of the loss."""

    batch_size: int
    temperature: float
    reconstruction_weight: float
    clustering_weight: float
    epsilon: float
    entropy_weight: float


class Targets(NamedTuple):
    """What guides one joint round, for n partitioned samples."""

    cores: Tensor  # [n]: the cluster of a sample that is sure enough for pairs, or -1
    memberships: Tensor  # [n, K]
    centers: Tensor  # [K, E], in the partition's coordinates
    regression: Tensor  # [Z + 1, E]: a linear map from z to those coordinates


class ImageLearner(Learner):
    """Trains on ``samples``: uint8 images [n, C, H, W], or a backbone's features [n, D].

    The first ``n_partitioned`` samples are those that get memberships. Pretraining draws from all
    samples and the joint stage from those. The two views of an image are made by ``augment``.
    Features cannot be augmented, so their second view is a near neighbour.
    """

    network: Network
    m = 1.5  # soft enough that the threshold on pairs leaves doubtful images out
    targets_type = Targets

    def __init__(
        self,
        network: Network,
        plan: Plan,
        objective: Objective,
        samples: Tensor,
        n_partitioned: int,
        augment: Callable[[Tensor, Tensor], Tensor] | None,
        source: Source,
    ) -> None:
        self.network, self.plan, self.objective = network.to(samples.device), plan, objective
        self.samples, self.n_partitioned = samples, n_partitioned
        self.augment, self.source = augment, source
        self.neighbors = None
        if samples.ndim == 2:
            count = min(max(len(samples) // 100, 2), NEIGHBORS + 1, len(samples))
            self.neighbors = nearest_neighbors(samples, samples, count)[1]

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

        memberships = targets.memberships[rows]
        pairs = losses.pseudo_label_pairs(memberships, settings.epsilon)
        points = _with_ones(F.normalize(z)) @ targets.regression
        clustering = losses.clustering_loss(
            points, targets.centers, memberships, self.m, settings.entropy_weight
        )
        loss = loss + losses.similarity_loss(z, settings.temperature, pairs)
        return loss + settings.clustering_weight * clustering

    def embed(self, network: Any) -> Embedded:
        shape, weights = list(self.samples.shape[1:]), dict(network.state_dict())
        trained = Network.trained(network.kind, shape, weights)
        features = encoder.encode(trained, self.samples[: self.n_partitioned])
        projection = encoder.fit_projection(features)
        record = encoder.ImageEncoder(self.source, network.kind, shape, weights, projection)
        return Embedded(record, projection(features), features["code"])

    def targets(self, embedded: Embedded, partition: Partition, memberships: Tensor) -> Targets:
        codes = _with_ones(embedded.codes).cpu().double()
        gram = codes.T @ codes
        gram.diagonal().add_(RIDGE * len(codes))
        regression = torch.linalg.solve(gram, codes.T @ partition.coordinates.double())
        closeness, labels = F.normalize(memberships).max(1)
        cores = torch.where(closeness > self.objective.epsilon, labels, -1)
        return Targets(cores, memberships, partition.centers, regression.float().contiguous())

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
