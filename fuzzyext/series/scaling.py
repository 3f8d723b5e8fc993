"""From raw series to what the encoder sees: gaps filled, trend removed, channels scaled."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzyext.series.data import Batch, Series

# The range of a channel is set by the extremes of all but this share of the series.
WILD_SHARE = 0.1
LOWEST_GAIN = 0.03


class Scaling(NamedTuple):
    """Each tensor is [C, 1]. Past ``bound`` spreads from the centre, values grow as a logarithm."""

    per_series: bool
    detrend: bool
    center: Tensor
    spread: Tensor
    bound: Tensor
    gain: Tensor

    def __call__(self, batch: Batch, device: torch.device) -> Batch:
        """Float32 series on ``device``, zero past their ends and in channels with no value."""
        batch = Batch(*(x.to(device) for x in batch))
        center, spread, bound, gain = (x.to(device) for x in self[2:])
        x = (_cleaned(batch, self.per_series, self.detrend) - center).div_(spread).nan_to_num_(0)
        inside = x.clamp(-bound, bound)
        excess = x.sub_(inside)
        if excess.any():
            inside += excess.abs().log1p_().copysign_(excess)
        return Batch(inside.mul_(gain).float(), batch.lengths)


def fit_scaling(data: Series, rows: np.ndarray, scale: str, detrend: bool, seed: int) -> Scaling:
    """Find each channel's mean and spread in a way that a few wild values cannot upset."""
    per_series = scale == "series"
    parts = []
    for batch in data.batches(rows):
        x = _cleaned(batch, per_series, detrend)
        mean, deviation = moments(x)
        low = x.nan_to_num(torch.inf).amin(2, keepdim=True)
        high = x.nan_to_num(-torch.inf).amax(2, keepdim=True)
        parts.append(torch.stack([mean, deviation, low, high]) + 0 * mean)  # NaN if no value
    mean, deviation, low, high = torch.cat(parts, 1)  # each [n, C, 1]
    if scale == "none":
        zeros = torch.zeros_like(mean[0])
        return Scaling(False, detrend, zeros, zeros + 1, zeros + torch.inf, zeros + 1)

    low = low.nanquantile(WILD_SHARE, 0, interpolation="higher")
    high = high.nanquantile(1 - WILD_SHARE, 0, interpolation="lower")
    flat = high <= low  # in most series, so the few others are the signal
    width = torch.where(flat, torch.inf, high - low)
    tame = ((mean - (low + high) / 2).abs() + deviation <= 2 * width) | mean.isnan()
    mean, deviation = (torch.where(tame, x, torch.nan) for x in (mean, deviation))
    center = mean.nanmean(0).nan_to_num(0)
    spread = ((mean - center).square() + deviation.square()).nanmean(0).sqrt()
    spread = torch.where(spread > 1e-12 * center.abs(), spread, 1 + center.abs())
    bound = 2 * torch.maximum(high - center, center - low) / spread
    bound = bound.nan_to_num(0).clamp(min=4)
    scaling = Scaling(per_series, detrend, center, spread, bound, torch.ones_like(center))
    if data.n_channels == 1:
        return scaling
    return scaling._replace(gain=_gains(scaling(data.probe(rows, seed), center.device)))


def _gains(batch: Batch) -> Tensor:
    """Turn down channels that are white noise beside channels that are not.

    A channel's structure is the strongest correlation, over a few lags, of its values or their
    sizes. Otherwise a few telling channels would drown among many empty ones.
    """
    real = batch.real()
    structure = batch.values.new_zeros(batch.values.shape[1])
    for x in (batch.values, batch.values.abs()):
        x = (x - x.sum((0, 2), keepdim=True) / real.sum()) * real
        energy = x.square().sum((0, 2)) + 1e-12
        for lag in (1, 2, 3):
            correlation = (x[..., lag:] * x[..., :-lag]).sum((0, 2)) / energy
            structure = structure.maximum(correlation.abs())
    chance = 4 / real.sum().sqrt()
    if structure.max() < 2 * chance:
        return torch.ones(len(structure), 1, dtype=torch.float64)
    share = (structure - chance) / (structure.max() - chance)
    return (4 * share).clamp(LOWEST_GAIN, 1).double()[:, None]


def moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation over time, leaving out NaN. Both are [n, C, 1]."""
    mean = x.nanmean(2, keepdim=True)
    return mean, (x - mean).square_().nanmean(2, keepdim=True).sqrt_()


def _cleaned(batch: Batch, per_series: bool, detrend: bool) -> Tensor:
    """The steps that need nothing from other series. NaN remains only where nothing is known."""
    x, real = batch.values, batch.real()
    if (x.isnan() & real).any():
        x = torch.where(real, _interpolated(x), torch.nan)
    if not (detrend or per_series):
        return x
    rounding = 1e-12 * x.nanmean(2, keepdim=True).abs()
    if detrend:
        t = torch.arange(x.shape[2], device=x.device) - (batch.lengths[:, None, None] - 1) / 2
        t = t.to(x.dtype) * real
        slope = (x * t).nansum(2, keepdim=True) / t.square().sum(2, keepdim=True).clamp(min=0.5)
        x = x - slope * t
    if per_series:
        mean, deviation = moments(x)
        x = (x - mean) / torch.where(deviation > rounding, deviation, torch.inf)
    return x


def _interpolated(x: Tensor) -> Tensor:
    """Bridge each gap with a straight line, and hold the first and last values."""
    steps, known = x.shape[2], ~x.isnan()
    t = torch.arange(steps, device=x.device)
    before = torch.where(known, t, 0).cummax(2).values
    after = torch.where(known, t, steps - 1).flip(2).cummin(2).values.flip(2)
    left, right = x.gather(2, before), x.gather(2, after)
    left, right = torch.where(left.isnan(), right, left), torch.where(right.isnan(), left, right)
    return left + (right - left) * (t - before) / (after - before).clamp(min=1)
