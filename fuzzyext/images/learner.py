"""DAFC's training step: a batch in several views, and the loss on it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzyext.deep.learner import Embedded, Learner, Plan
from fuzzyext.images import encoder, losses
from fuzzyext.images.muon import Muon
from fuzzyext.images.networks import Network
from fuzzyext.images.precision import fast_precision
from fuzzyext.images.sources import Source
from fuzzyext.ops import nearest_neighbors, random_uniform
from fuzzyext.spectral.partition import Partition
from fuzzyext.threads import on_one_thread
from fuzzyext.validity import valleys
from fuzzyext.validity.silhouette import fixed_sample

BATCH_STREAM = 0
NEIGHBORS = 10
RIDGE = 1e-4
NEIGHBOR_SHARE = 0.5  # of the images in a joint step, those that are paired with a neighbour
MOST_EPOCHS = 10
FEWEST_JUDGED = 30  # among fewer samples, even clear groups may fail the test for valleys
MUON_VALUES = 2**18  # in larger matrices, Muon costs more time than it saves


class Objective(NamedTuple):
    """The settings of the loss."""

    batch_size: int
    temperature: float
    reconstruction_weight: float
    clustering_weight: float
    epsilon: float
    entropy_weight: float


class Targets(NamedTuple):
    """What guides one joint round, for the n samples that it draws from."""

    cores: Tensor  # for each partitioned sample, its cluster if it is sure enough for pairs, or -1
    memberships: Tensor  # [n, K]; zero for a sample whose neighbours disagree on its cluster
    neighbors: Tensor  # [n, k], in the embedding
    centers: Tensor  # [K, E], in the partition's coordinates
    regression: Tensor  # [Z + 1, E]: a linear map from z to those coordinates


class ImageLearner(Learner):
    """Trains on ``samples``: uint8 images [n, C, H, W], or features [n, D].

    The first ``n_partitioned`` samples are those that get memberships. The views of an image are
    made by ``augment``; in the joint stage some are views of a near neighbour. Features cannot be
    augmented, so their second view is always a neighbour.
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
        n_clusters: int,
        augment: Callable[[Tensor, Tensor], Tensor] | None,
        source: Source,
    ) -> None:
        self.network, self.plan, self.objective = network.to(samples.device), plan, objective
        self.samples, self.n_partitioned, self.n_clusters = samples, n_partitioned, n_clusters
        self.augment, self.source = augment, source
        if network.kind in ("small", "photo"):
            layers = nn.ModuleList([network.early, network.late, network.hidden, network.code])
            matrices = [p for p in layers.parameters() if p.ndim > 1 and p.numel() < MUON_VALUES]
            self.optimizer = functools.partial(Muon, matrices=matrices)
        self.n_views = 4 if network.kind == "photo" else 2
        self.neighbors = _neighbors(samples, 2) if samples.ndim == 2 else None

    def loss(self, seed: Tensor, targets: Targets | None) -> Tensor:
        settings = self.objective
        rows = self._draw(seed, targets)
        x = encoder.as_input(self.samples[rows])
        views = self.augment(x, seed) if self.augment else x
        with fast_precision(x.device):
            z = self.network(views, seed).z
            decoded = self.network.decoder(z[: len(z) // self.n_views]).float()
        z = z.float()
        x = x[: len(decoded)]
        if decoded.shape != x.shape:
            x = F.interpolate(x, decoded.shape[2:], mode="area")
        loss = settings.reconstruction_weight * losses.reconstruction_loss(decoded, x)
        if targets is None:
            return loss + losses.similarity_loss(z, settings.temperature, None, self.n_views)

        memberships = targets.memberships[rows]
        pairs = losses.pseudo_label_pairs(memberships, settings.epsilon)
        points = _with_ones(F.normalize(z)) @ targets.regression
        clustering = losses.clustering_loss(
            points, targets.centers, memberships, self.m, settings.entropy_weight
        )
        loss = loss + losses.similarity_loss(z, settings.temperature, pairs, self.n_views)
        return loss + settings.clustering_weight * clustering

    def embed(self, network: Any) -> Embedded:
        shape, weights = list(self.samples.shape[1:]), dict(network.state_dict())
        trained = Network.trained(network.kind, shape, weights)
        features = encoder.encode(trained, self.samples[: self.n_partitioned])
        projection = encoder.fit_projection(features, network.kind, self.n_clusters)
        record = encoder.ImageEncoder(self.source, network.kind, shape, weights, projection)
        return Embedded(record, projection(features), features["code"])

    def targets(self, embedded: Embedded, partition: Partition, memberships: Tensor) -> Targets:
        codes = _with_ones(embedded.codes).cpu().double()
        gram = codes.T @ codes
        gram.diagonal().add_(RIDGE * len(codes))
        regression = on_one_thread(
            torch.linalg.solve, gram, codes.T @ partition.coordinates.double()
        )
        points, memberships = self._extended(embedded, memberships)
        neighbors, (closeness, labels) = _neighbors(points).cpu(), F.normalize(memberships).max(1)
        # Training on a doubtful label would only fix it in place. A known one is certain.
        agreed = (labels[neighbors] == labels[:, None]).all(1)
        if not _has_groups(embedded.embedding, partition):  # training would invent some
            agreed[:] = False
        agreed |= memberships.amax(1) == 1
        cores = torch.where(agreed & (closeness > self.objective.epsilon), labels, -1)
        return Targets(
            cores[: self.n_partitioned],
            memberships * agreed[:, None],
            neighbors,
            partition.centers,
            regression.float().contiguous(),
        )

    def _extended(self, embedded: Embedded, memberships: Tensor) -> tuple[Tensor, Tensor]:
        """The embedding and memberships of the samples that the joint stage draws from.

        Those are the partitioned ones, unless it is so long that it would learn them by heart.
        """
        (_, kind, shape, weights, projection), points, _ = embedded
        draws = self.plan.joint_steps * self.objective.batch_size
        if len(self.samples) == len(points) or draws < MOST_EPOCHS * len(points):
            return points, memberships
        network = Network.trained(kind, shape, weights)
        with fast_precision(points.device):
            features = encoder.encode(network, self.samples[len(points) :])
        others = projection(features)
        nearest = nearest_neighbors(others, points, 3)[1].cpu()
        return torch.cat([points, others]), torch.cat([memberships, memberships[nearest].mean(1)])

    def _draw(self, seed: Tensor, targets: Targets | None) -> Tensor:
        """Rows [VB]: one from each of B equal shares of the samples, then their other views."""
        count = len(self.samples if targets is None else targets.memberships)
        size = min(self.objective.batch_size, count)
        place, choice, toss = random_uniform(seed, BATCH_STREAM, (3, size))
        edges = torch.arange(size + 1, device=seed.device) * count // size
        others = rows = edges[:-1] + (place * edges.diff()).long()
        if self.neighbors is not None:
            others = self.neighbors[rows, (choice * self.neighbors.shape[1]).long()]
        elif targets is not None:
            near = targets.neighbors[rows, (choice * targets.neighbors.shape[1]).long()]
            others = torch.where(toss < NEIGHBOR_SHARE, near, rows)
        return torch.cat([rows, others]).repeat(self.n_views // 2)


def _has_groups(points: Tensor, partition: Partition) -> bool:
    if partition.is_separate or len(points) < FEWEST_JUDGED:
        return True
    rows = fixed_sample(len(points), valleys.sample_size(len(partition.centers)))
    return valleys.has_groups(points.cpu()[rows], partition.labels[rows])


def _neighbors(points: Tensor, fewest: int = 1) -> Tensor:
    """Each point's own row and those of its nearest neighbours: fewer among few points."""
    count = min(max(len(points) // 100, fewest), NEIGHBORS + 1, len(points))
    return nearest_neighbors(points, points, count)[1]


def _with_ones(x: Tensor) -> Tensor:
    return F.pad(x, (0, 1), value=1)
