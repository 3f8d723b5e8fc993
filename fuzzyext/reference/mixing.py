"""Hard-negative mixing in plain PyTorch, with the partners that ``csrc/mixing.h`` draws.

B series, L steps, D features. Nothing here reads a tensor's values on the host.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from fuzzyext.reference.batch import Level, as_int64, as_seed, check_batch, check_mixing, widen
from fuzzyext.reference.random import random_below, random_bits, random_key

# Keeps these draws apart from the streams that random_uniform takes from the same seed.
_FIRST_STREAM = 1 << 31


class Partners(NamedTuple):
    """The two series that make each instance-level hard negative."""

    inside: Tensor  # [B, L]
    outside: Tensor  # [B, L]
    exist: Tensor  # [B, L]; where False, the other two are valid indices with no meaning


def mix_hard_negatives(
    z: Tensor,
    labels: Tensor | None = None,
    *,
    level: Level,
    lengths: Tensor | None = None,
    mix: float = 0.2,
    seed: int | Tensor | None = None,
) -> Tensor:
    """Twin of :func:`fuzzyext.ops.mix_hard_negatives`."""
    check_mixing(level, mix)
    wide = widen(z, "z")
    labels, lengths = as_int64(labels, "labels", z), as_int64(lengths, "lengths", z)
    check_batch(z, "z", labels, lengths)
    if z.numel() == 0:
        return z.clone()
    batch, steps, _ = z.shape
    keys = series_keys(as_seed(seed, z), batch)
    if level == "time":
        return mix_steps(wide, keys, lengths, mix).to(z.dtype)
    partners = draw_partners(keys, families(labels), lengths, steps)
    return mix_series(wide, partners, mix).to(z.dtype)


def series_keys(seed: Tensor, batch: int) -> Tensor:
    """The random bits [..., B] from which each series draws, for seeds [...]."""
    streams = torch.arange(_FIRST_STREAM, _FIRST_STREAM + batch, device=seed.device)
    return random_bits(random_key(seed).unsqueeze(-1), streams)


def families(labels: Tensor | None) -> Tensor | None:
    """For each series, the first one with its core label; itself if it has none."""
    if labels is None:
        return None
    ordered, order = labels.sort(stable=True)
    first = order[torch.searchsorted(ordered, labels.contiguous())]
    return torch.where(labels < 0, torch.arange(len(labels), device=labels.device), first)


def draw_partners(
    keys: Tensor, family: Tensor | None, lengths: Tensor | None, steps: int
) -> Partners:
    """Line up the series present at each step by family, and draw two places in that line."""
    batch, device = len(keys), keys.device
    series = torch.arange(batch, device=device)
    bits = random_bits(keys.unsqueeze(1), torch.arange(2 * steps, device=device))
    inside_bits, outside_bits = bits[:, 0::2], bits[:, 1::2]  # [B, L]
    if family is None and lengths is None:
        own = series.unsqueeze(1).expand(batch, steps)
        other = random_below(outside_bits, batch - 1)
        outside = (other + (other >= own)).clamp_max(batch - 1)
        return Partners(own, outside, outside != own)

    family = series if family is None else family
    ordered, order = family.sort(stable=True)
    lengths = keys.new_full((batch,), steps) if lengths is None else lengths
    present = torch.arange(steps, device=device) < lengths.unsqueeze(1)  # [B, L]
    ahead = torch.nn.functional.pad(present[order].cumsum(0), (0, 0, 1, 0))  # [B + 1, L]
    start = ahead[torch.searchsorted(ordered, family)]
    size = ahead[torch.searchsorted(ordered, family, right=True)] - start
    others = ahead[-1] - size
    other = random_below(outside_bits, others)
    places = [start + random_below(inside_bits, size), other + size * (other >= start)]
    line = order[(~present[order]).argsort(dim=0, stable=True)]  # [B, L]
    inside, outside = (line.gather(0, place.clamp_max(batch - 1)) for place in places)
    return Partners(inside, outside, present & (others > 0))


def mix_steps(z: Tensor, keys: Tensor, lengths: Tensor | None, mix: float) -> Tensor:
    """Time-level hard negatives of z [..., B, L, D]."""
    batch, steps, _ = z.shape[-3:]
    step = torch.arange(steps, device=z.device)
    n = keys.new_full((batch, 1), steps) if lengths is None else lengths.unsqueeze(1).clamp_min(1)
    shift = 1 + random_below(keys.unsqueeze(1), n - 1)
    partner = torch.where(step < n, (step + shift) % n, step)  # [B, L]
    first_row = steps * torch.arange(batch, device=z.device).unsqueeze(1)
    return torch.lerp(_rows(z, first_row + partner), z, mix)


def mix_series(z: Tensor, partners: Partners, mix: float) -> Tensor:
    """Instance-level hard negatives of z [..., B, L, D]."""
    batch, steps, _ = z.shape[-3:]
    step = torch.arange(steps, device=z.device)
    own = torch.arange(batch, device=z.device).unsqueeze(1)
    inside = torch.where(partners.exist, partners.inside, own)
    outside = torch.where(partners.exist, partners.outside, own)
    return torch.lerp(_rows(z, outside * steps + step), _rows(z, inside * steps + step), mix)


def _rows(z: Tensor, index: Tensor) -> Tensor:
    return z.flatten(-3, -2).index_select(-2, index.flatten()).view(z.shape)
