"""From raw series to what the encoder sees: gaps filled, trend removed, channels scaled."""

from typing import Annotated, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzyext.backend import sent
from fuzzyext.series import gaps
from fuzzyext.series.channels import channel_gains
from fuzzyext.series.data import Batch, Series

# The range of a channel is set by the extremes of all but this share of the series.
WILD_SHARE = 0.1
CPU = torch.device("cpu")


class Scaled(NamedTuple):
    """Float32 series, zero past their ends and in channels with no value."""

    batch: Batch  # with gaps filled from elsewhere in the series
    curves: Tensor  # the same with gaps bridged, which puts no pattern at a wrong time


class Scaling(NamedTuple):
    """Past ``bound`` spreads from the centre, values grow as a logarithm. It stays on the CPU."""

    per_series: bool
    detrend: bool
    borrow: bool  # whether gaps are filled from elsewhere, or only bridged
    center: Annotated[Tensor, "C 1"]
    spread: Annotated[Tensor, "C 1"]
    bound: Annotated[Tensor, "C 1"]
    gain: Annotated[Tensor, "C 1"]

    def __call__(self, batch: Batch, device: torch.device) -> Scaled:
        values = curves = sent(self._scaled(batch), device)
        real = batch.real()
        if self.borrow and (batch.values.isnan() & real).any():
            filled = batch._replace(values=gaps.borrowed(batch.values, real))
            values = sent(self._scaled(filled), device)
        return Scaled(Batch(values, sent(batch.lengths, device)), curves)

    def _scaled(self, batch: Batch) -> Tensor:
        x = _cleaned(batch, self.per_series, self.detrend)
        x = (x - self.center).div_(self.spread).nan_to_num_(0)
        inside = x.clamp(-self.bound, self.bound)
        excess = x.sub_(inside)
        if excess.any():
            inside += excess.abs().log1p_().copysign_(excess)
        return inside.mul_(self.gain).float()


def fit_scaling(data: Series, rows: np.ndarray, scale: str, detrend: bool, seed: int) -> Scaling:
    """Find each channel's mean and spread in a way that a few wild values cannot upset."""
    ones = torch.ones(data.n_channels, 1, dtype=torch.float64)
    scaling = Scaling(scale == "series", detrend, True, 0 * ones, ones, torch.inf * ones, ones)
    if scale == "none":
        return scaling
    parts = []
    for batch in data.batches(rows):
        x = _cleaned(batch, scaling.per_series, detrend)
        mean, deviation = moments(x)
        low = x.nan_to_num(torch.inf).amin(2, keepdim=True)
        high = x.nan_to_num(-torch.inf).amax(2, keepdim=True)
        parts.append(torch.stack([mean, deviation, low, high]) + 0 * mean)  # NaN if no value
    mean, deviation, low, high = torch.cat(parts, 1)  # each [n, C, 1]

    low = low.nanquantile(WILD_SHARE, 0, interpolation="higher")
    high = high.nanquantile(1 - WILD_SHARE, 0, interpolation="lower")
    flat = high <= low  # in most series, so the few others are the signal
    width = torch.where(flat, torch.inf, high - low)
    tame = ((mean - (low + high) / 2).abs() + deviation <= 2 * width) | mean.isnan()
    mean, deviation = (torch.where(tame, x, torch.nan) for x in (mean, deviation))
    center = mean.nanmean(0).nan_to_num(0)
    spread = _root_mean_square(torch.hypot(mean - center, deviation), 0)[0]
    spread = torch.where(spread > 1e-12 * center.abs(), spread, 1 + center.abs())
    bound = 2 * torch.maximum(high - center, center - low) / spread
    scaling = scaling._replace(center=center, spread=spread, bound=bound.nan_to_num(0).clamp(min=4))
    if data.n_channels == 1:
        return scaling
    return scaling._replace(gain=channel_gains(scaling(data.probe(rows, seed), CPU).batch))


def moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation over time, leaving out NaN. Both are [n, C, 1]."""
    mean = x.nanmean(2, keepdim=True)
    return mean, _root_mean_square(x - mean, 2)


def _root_mean_square(x: Tensor, dim: int) -> Tensor:
    """Leaves out NaN, and holds for values whose squares would overflow or vanish."""
    unit = x.nan_to_num(0).abs_().amax(dim, keepdim=True).clamp_(min=torch.finfo(x.dtype).tiny)
    return (x / unit).square_().nanmean(dim, keepdim=True).sqrt_().mul_(unit)


def _cleaned(batch: Batch, per_series: bool, detrend: bool) -> Tensor:
    """The steps that need nothing from other series. NaN remains only where nothing is known."""
    x, real = batch.values, batch.real()
    if (x.isnan() & real).any():
        x = torch.where(real, gaps.bridged(x), torch.nan)
    if not (detrend or per_series):
        return x
    rounding = 1e-12 * x.nanmean(2, keepdim=True).abs()
    if detrend:
        t = (torch.arange(x.shape[2]) - (batch.lengths[:, None, None] - 1) / 2).to(x.dtype) * real
        slope = (x * t).nansum(2, keepdim=True) / t.square().sum(2, keepdim=True).clamp(min=0.5)
        x = x - slope * t
    if per_series:
        mean, deviation = moments(x)
        x = (x - mean) / torch.where(deviation > rounding, deviation, torch.inf)
    return x
