"""FCACC's training step."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzyext import ops
from fuzzyext.deep.cores import core_labels
from fuzzyext.deep.learner import Embedded, Learner
from fuzzyext.deep.projection import Part
from fuzzyext.series.data import Batch
from fuzzyext.series.embedder import Embedder
from fuzzyext.series.network import Weights, encode, initial_weights
from fuzzyext.series.recipe import Recipe
from fuzzyext.series.scaling import CPU
from fuzzyext.spectral.partition import Partition

NOISE = 0.8
POOLED_STEPS = 256  # the clustering loss encodes no more of a series than this
STORED_VALUES = 2**25  # past this, training keeps an excerpt of each series


class Switches(NamedTuple):
    """The estimator's settings of the same names."""

    batch_size: int
    third_view: bool
    mix: float | None
    cluster_pairs: bool
    core_sets: bool
    core_ratio: float
    core_threshold: float


class Targets(NamedTuple):
    """What guides one joint round, for n sampled series."""

    cores: Tensor  # [n]: core labels, -1 for none
    members: Tensor  # [n]: the series, sorted by core label
    first: Tensor  # [n]: where each series' own core set starts among the members
    sizes: Tensor  # [n]: and its size
    memberships: Tensor  # [n, K]
    part: Part | None  # maps the pooled output to the space of the centres
    centers: Tensor  # [K, D]


class SeriesLearner(Learner):
    """Trains on the embedder's sampled series, which it holds end to end in one tensor."""

    network: nn.ParameterDict
    targets_type = Targets

    def __init__(self, embedder: Embedder, recipe: Recipe, switches: Switches, seed: int) -> None:
        self.embedder, self.recipe, self.switches = embedder, recipe, switches
        self.plan, self.m = recipe.plan(), recipe.m
        n_channels, device = embedder.data.n_channels, embedder.device
        self.network = initial_weights(n_channels, recipe.blocks, recipe.paper, seed).to(device)
        longest = max(STORED_VALUES // (len(embedder.rows) * n_channels), recipe.window)
        scaled = (embedder.encoder.scaling(x, CPU) for x in embedder.data.batches(embedder.rows))
        values, lengths = _stored((x.batch for x in scaled), longest, seed)
        self.values, self.bounds = values.to(device), F.pad(lengths.cumsum(0), (1, 0)).to(device)
        self.pooled_steps = min(max(POOLED_STEPS, recipe.window), int(lengths.max()))
        self.batch_size = min(switches.batch_size, len(lengths))
        generator = torch.Generator().manual_seed(seed)
        self.order = torch.randperm(len(lengths), generator=generator).to(device)

    def loss(self, seed: Tensor, targets: Targets | None) -> Tensor:
        """The views, and the excerpts for the clustering loss, pass the encoder together."""
        recipe, switches = self.recipe, self.switches
        views = ops.draw_views(
            self.values,
            self.bounds,
            self.order,
            seed,
            targets[:4] if targets else None,
            batch_size=self.batch_size,
            window=recipe.window,
            noise=NOISE if switches.third_view else None,
            excerpt=self.pooled_steps if targets and recipe.alpha else 0,
        )
        z = encode(Weights(**self.network), views.x, views.lengths)
        z, pooled = ops.crop_and_pool(z, views.leads, views.lengths, recipe.window)
        if rate := recipe.dropout:
            z = z * ops.random_uniform(seed, 3, z.shape).gt_(rate).div_(1 - rate)
        zb, zc, *za = z.split(self.batch_size)
        loss = ops.hierarchical_contrastive_loss(
            za[0] if za else None,
            zb,
            zc,
            views.labels if targets else None,
            lengths=views.overlap,
            mix=switches.mix,
            cluster_pairs=switches.cluster_pairs,
            seed=seed,
        )
        if not (targets and recipe.alpha):
            return loss
        memberships, part = targets.memberships.index_select(0, views.rows), targets.part
        projection: Any = part and (part.mean, part.axes, part.floor, part.limit)
        spreads = ops.clustering_loss(pooled, targets.centers, memberships, projection)
        return loss.add(spreads.sum(), alpha=recipe.alpha / self.batch_size)

    def embed(self, network: nn.ParameterDict) -> Embedded:
        return self.embedder.embed(Weights(**{name: x.detach() for name, x in network.items()}))

    def targets(self, embedded: Embedded, partition: Partition, memberships: Tensor) -> Targets:
        switches, projection = self.switches, embedded.encoder.projection
        cores = partition.labels
        if switches.core_sets:
            cores = core_labels(memberships, switches.core_ratio, switches.core_threshold)
        grouped, members = cores.sort(stable=True)
        first = torch.searchsorted(grouped, cores)
        sizes = torch.searchsorted(grouped, cores, right=True) - first
        part = projection and projection.parts["output"]._replace(weight=1.0)
        points = part(embedded.codes) if part else embedded.codes
        centers = ops.fcm_centers(points, memberships.to(points.device), self.m)
        return Targets(cores, members, first, sizes, memberships, part, centers)


def _stored(batches: Iterable[Batch], longest: int, seed: int) -> tuple[Tensor, Tensor]:
    """A random excerpt of at most ``longest`` steps of each series: values [steps, C], lengths."""
    generator = torch.Generator().manual_seed(seed)
    parts, kept = [], []
    for values, lengths in batches:
        kept.append(lengths.clamp(max=longest))
        draws = torch.rand(len(lengths), generator=generator)
        starts = (draws * (lengths - kept[-1])).long()
        steps = torch.arange(values.shape[2]) - starts[:, None]
        parts.append(values.mT[(steps >= 0) & (steps < kept[-1][:, None])])
    return torch.cat(parts), torch.cat(kept)
