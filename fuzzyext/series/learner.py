"""FCACC's training step."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzyext.deep.cores import core_labels
from fuzzyext.deep.learner import Embedded, Learner
from fuzzyext.deep.projection import Part
from fuzzyext.ops import fcm_centers, hierarchical_contrastive_loss, random_uniform
from fuzzyext.series.data import Batch
from fuzzyext.series.embedder import Embedder
from fuzzyext.series.network import WIDTH, Weights, encode, initial_weights, pool
from fuzzyext.series.recipe import Recipe
from fuzzyext.series.views import draw_views
from fuzzyext.spectral.partition import Partition

NOISE = 0.8
MASKED_SHARE = 0.5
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
        self.values, self.lengths = _stored((x.batch for x in embedder.batches()), longest, seed)
        self.offsets = self.lengths.cumsum(0) - self.lengths
        self.pooled_steps = min(max(POOLED_STEPS, recipe.window), int(self.lengths.max()))
        self.steps = torch.arange(self.pooled_steps, device=device)

        self.batch_size = min(switches.batch_size, len(self.lengths))
        self.shuffled = torch.randperm(
            len(self.lengths), generator=torch.Generator().manual_seed(seed)
        ).to(device)
        edges = torch.arange(self.batch_size + 1, device=device)
        edges = edges * len(self.lengths) // self.batch_size
        self.firsts, self.shares = edges[:-1], edges.diff()

    def loss(self, seed: Tensor, targets: Targets | None) -> Tensor:
        draws = random_uniform(seed, 0, (8, self.batch_size))
        # One series from each of B equal shares of the data, so that none comes twice.
        rows = self.shuffled[self.firsts + (draws[5] * self.shares).long()]
        if targets is None:
            return self._contrast(rows, None, draws[:5], seed)
        rows = _paired(rows, targets, draws[6])
        loss = self._contrast(rows, targets.cores[rows], draws[:5], seed)
        if self.recipe.alpha:
            loss = loss + self.recipe.alpha * self._spread(rows, targets, draws[7])
        return loss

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
        centers = fcm_centers(points, memberships.to(points.device), self.m)
        return Targets(cores, members, first, sizes, memberships, part, centers)

    def _contrast(self, rows: Tensor, labels: Tensor | None, draws: Tensor, seed: Tensor) -> Tensor:
        size, window, switches = len(rows), self.recipe.window, self.switches
        views = draw_views(self.lengths[rows], window, draws)
        count = 3 if switches.third_view else 2
        x = self._excerpts(self.offsets[rows] + views.starts[:count], window)  # [V, B, W, C]
        if switches.third_view:
            x[2] += NOISE * torch.special.ndtri(random_uniform(seed, 1, x.shape[1:]))
        keep = random_uniform(seed, 2, (count * size, window)) > MASKED_SHARE
        lengths = views.lengths[:count].flatten()
        z = encode(Weights(**self.network), x.flatten(0, 1), lengths, keep=keep)
        if rate := self.recipe.dropout:
            z = z * random_uniform(seed, 3, z.shape).gt_(rate).div_(1 - rate)
        zb, zc, *za = z.split(size)
        # A rotation, so that no step is read twice and the backward pass has no sums to order.
        order = (views.lead[:, None] + self.steps[:window]) % window
        order += window * torch.arange(size, device=z.device)[:, None]
        zb = zb.reshape(-1, WIDTH).index_select(0, order.flatten()).view_as(zc)
        return hierarchical_contrastive_loss(
            za[0] if za else None,
            zb,
            zc,
            labels,
            lengths=views.overlap,
            mix=switches.mix,
            cluster_pairs=switches.cluster_pairs,
            seed=seed,
        )

    def _spread(self, rows: Tensor, targets: Targets, draws: Tensor) -> Tensor:
        """The clustering loss: the mean over series of sum_k u_k |g(e) - c_k|^2."""
        lengths = self.lengths[rows].clamp(max=self.pooled_steps)
        starts = self.offsets[rows] + (draws * (self.lengths[rows] - lengths)).round().long()
        x = self._excerpts(starts, self.pooled_steps)
        points = pool(encode(Weights(**self.network), x, lengths), lengths)
        points = targets.part(points) if targets.part else points
        distances = (points[:, None] - targets.centers).square().sum(2)
        return (targets.memberships[rows] * distances).sum(1).mean()

    def _excerpts(self, starts: Tensor, steps: int) -> Tensor:
        index = (starts[..., None] + self.steps[:steps]).clamp_(max=len(self.values) - 1)
        return F.embedding(index, self.values)


def _paired(rows: Tensor, targets: Targets, draws: Tensor) -> Tensor:
    """Give each core member in the first half of the batch a partner from its core set.

    In a small random batch two members of one core set would seldom meet.
    """
    half = len(rows) // 2
    leaders, others = rows[:half], rows[half : 2 * half]
    place = targets.first[leaders] + (draws[:half] * targets.sizes[leaders]).long()
    partners = targets.members[place]
    usable = (targets.cores[leaders] >= 0) & (partners != leaders)
    return torch.cat([leaders, torch.where(usable, partners, others), rows[2 * half :]])


def _stored(batches: Iterable[Batch], longest: int, seed: int) -> tuple[Tensor, Tensor]:
    """A random excerpt of at most ``longest`` steps of each series: values [steps, C], lengths."""
    generator = torch.Generator().manual_seed(seed)
    parts, kept = [], []
    for values, lengths in batches:
        kept.append(lengths.clamp(max=longest))
        draws = torch.rand(len(lengths), generator=generator).to(values.device)
        starts = (draws * (lengths - kept[-1])).long()
        steps = torch.arange(values.shape[2], device=values.device) - starts[:, None]
        parts.append(values.mT[(steps >= 0) & (steps < kept[-1][:, None])])
    return torch.cat(parts), torch.cat(kept)
