"""The parts of FCACC's step around its encoder, in plain PyTorch."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.reference.random import random_below, random_bits, random_key, random_normal

Projection = tuple[Tensor, Tensor, float, float]  # mean, axes, floor, limit


class Views(NamedTuple):
    """V views of B series, in the order b, c, a, and then any excerpts: S series in all."""

    x: Tensor  # [S, T, C + 1]: the values and a channel of ones; zero where masked or padded
    lengths: Tensor  # [S]
    leads: Tensor  # [V * B]: the steps that each view has before the overlap
    rows: Tensor  # [B]: the series that were drawn
    labels: Tensor  # [B]: their core labels, or -1
    overlap: Tensor  # [B]: the number of steps that a series' views share


def draw_views(
    values: Tensor,
    bounds: Tensor,
    order: Tensor,
    seed: Tensor,
    core_sets: Sequence[Tensor] | None = None,
    *,
    batch_size: int,
    window: int,
    noise: float | None = None,
    excerpt: int = 0,
) -> Views:
    """Twin of :func:`fuzzyext.ops.draw_views`."""
    size, device, key = batch_size, values.device, random_key(seed)
    bits = random_bits(random_bits(key, 0), torch.arange(8 * size, device=device)).view(8, size)
    edges = torch.arange(size + 1, device=device) * len(order) // size
    rows = order[edges[:-1] + random_below(bits[5], edges.diff())]
    rows = _paired(rows, bits[6], *core_sets) if core_sets else rows
    labels = core_sets[0][rows] if core_sets else torch.full_like(rows, -1)

    whole = bounds[rows + 1] - bounds[rows]
    span = whole.clamp(max=window)
    overlap = (2 + random_below(bits[0, 0], span - 1)).minimum(span)
    before = random_below(bits[1], span - overlap + 1)
    room = torch.stack([whole - span, before, span - overlap - before])
    offset, lead, tail = random_below(bits[2:5], room + 1)
    start, count = offset + before, 2 if noise is None else 3
    starts = [start - lead, start, start][:count]
    lengths = [overlap + lead, overlap + tail, overlap][:count]
    if excerpt:
        lengths.append(whole.clamp(max=excerpt))
        starts.append(random_below(bits[7], whole - lengths[-1] + 1))

    steps = torch.arange(max(window, excerpt), device=device)
    index = (bounds[rows] + torch.stack(starts))[..., None] + steps
    x = F.embedding(index.clamp(max=len(values) - 1), values)  # [V, B, T, C]
    if noise is not None:
        x[2, :, :window] += noise * random_normal(seed, 1, (size, window, values.shape[1]))
    kept = steps < torch.cat(lengths)[:, None]
    places = torch.arange(count * size * window, device=device).view(-1, window)
    kept[: count * size, :window] &= random_bits(random_bits(key, 2), places) >= 2**31
    x = torch.where(kept[..., None], F.pad(x.flatten(0, 1), (0, 1), value=1), 0)
    return Views(x, torch.cat(lengths), F.pad(lead, (0, (count - 1) * size)), rows, labels, overlap)


def _paired(
    rows: Tensor, bits: Tensor, cores: Tensor, members: Tensor, first: Tensor, sizes: Tensor
) -> Tensor:
    half = len(rows) // 2
    leaders, others = rows[:half], rows[half : 2 * half]
    partners = members[first[leaders] + random_below(bits[:half], sizes[leaders])]
    usable = (cores[leaders] >= 0) & (partners != leaders)
    return torch.cat([leaders, torch.where(usable, partners, others), rows[2 * half :]])


def crop_and_pool(z: Tensor, starts: Tensor, lengths: Tensor, window: int) -> tuple[Tensor, Tensor]:
    """Twin of :func:`fuzzyext.ops.crop_and_pool`."""
    count, steps, features = len(starts), *z.shape[1:]
    wanted = starts[:, None] + torch.arange(window, device=z.device)
    # Taken round the end, so that no step is read twice and the backward pass has no sums to order.
    index = wanted % steps + steps * torch.arange(count, device=z.device)[:, None]
    crops = z.flatten(0, 1).index_select(0, index.flatten()).view(count, window, features)
    past_end = torch.arange(steps, device=z.device) >= lengths[count:, None]
    pooled = z[count:].masked_fill(past_end[..., None], -torch.inf).max(1).values
    return torch.where((wanted < lengths[:count, None])[..., None], crops, 0), pooled


def clustering_loss(
    x: Tensor, centers: Tensor, memberships: Tensor, projection: Projection | None = None
) -> Tensor:
    """Twin of :func:`fuzzyext.ops.clustering_loss`."""
    if projection:
        mean, axes, floor, limit = projection
        x = (x - mean) @ axes
        x = x / x.norm(dim=1, keepdim=True).clamp(floor, limit)
    return (memberships * (x[:, None] - centers).square().sum(2)).sum(1)
