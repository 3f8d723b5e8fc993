"""Fixed random filters, which see the fine detail that training teaches the network to ignore."""

from typing import Annotated, NamedTuple

import torch
from torch import Generator, Tensor

from fuzzyext.ops import kernel_shares
from fuzzyext.series.data import Batch

TAPS = 9
THRESHOLDS = 3
PROBES = 64  # responses drawn from the data, for each filter
AVERAGED = 5
SOFTNESS = 0.5  # the width of a threshold, in median deviations of the response
FILTERS_PER_CHANNEL = 8
MAX_FILTERS = 2_048


class Filters(NamedTuple):
    """The arguments of :func:`fuzzyext.ops.kernel_shares`."""

    taps: Annotated[Tensor, "g p 9"]
    channels: Annotated[Tensor, "g p", int]
    dilations: Annotated[Tensor, "g", int]
    thresholds: Annotated[Tensor, "g 3"]

    def __call__(self, batch: Batch) -> Tensor:
        """The share of steps above each threshold, [n, 3G]."""
        return kernel_shares(*batch, *self).flatten(1)


def draw_filters(sample: Batch, count: int, level_share: float, reach: float, seed: int) -> Filters:
    """Draw filters, with thresholds from their own responses to ``sample``, which is on the CPU.

    A filter has three taps of 2 and six of -1, so it ignores a series' level; ``level_share`` of
    them have 1 added to each tap. The widest spans ``reach`` times the median length. Channels are
    drawn in proportion to their power, and odd filters add a second, to see how two move together.
    """
    generator = Generator().manual_seed(seed)
    n_series, n_channels, _ = sample.values.shape
    count = min(max(count, FILTERS_PER_CHANNEL * n_channels), MAX_FILTERS)
    inputs = min(n_channels, 2)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(count, *shape, generator=generator)

    taps = 3.0 * (uniform(inputs, TAPS).argsort(2) < 3) - 1 + (uniform(1, 1) < level_share)
    taps[::2, 1:] = 0
    power = sample.values.double().square().sum((0, 2)) + 1e-30
    channels = torch.searchsorted(power.cumsum(0) / power.sum(), uniform(inputs).double())
    channels.clamp_(max=n_channels - 1)
    widest = max((reach * sample.lengths.median().item() - 1) / (TAPS - 1), 1)
    dilations = (widest ** torch.linspace(0, 1, count)).long()

    series = (uniform(PROBES, 1, 1) * n_series).long()
    lengths = sample.lengths[series]
    offsets = (torch.arange(TAPS) - TAPS // 2) * dilations[:, None, None, None]
    steps = (uniform(PROBES, 1, 1) * lengths).long() + offsets  # [G, probes, 1, 9]
    values = sample.values[series, channels[:, None, :, None], steps.clamp(min=0) % lengths]
    responses = (values * ((steps >= 0) & (steps < lengths)) * taps[:, None]).sum((2, 3))
    responses = responses.sort(1).values
    deviations = (responses - responses[:, PROBES // 2, None]).abs()
    floor = 0.01 * deviations.mean(1, keepdim=True) + 1e-4
    width = SOFTNESS * deviations.median(1, keepdim=True).values + floor
    # Evenly spaced quantiles, each a mean of several responses so that it is no single series'.
    levels = responses.unfold(1, AVERAGED, 1).mean(2)
    places = (uniform(1) + torch.arange(THRESHOLDS)) / THRESHOLDS * levels.shape[1]
    thresholds = levels.gather(1, places.long().clamp_(max=levels.shape[1] - 1))
    return Filters(taps / width[..., None], channels, dilations, thresholds / width - 0.5)


def differences(batch: Batch) -> Batch:
    """Those between neighbouring steps. A series of one step has one difference of 0."""
    values, lengths = batch
    steps = values.diff(dim=2, append=values[:, :, -1:])
    return Batch(steps * (lengths > 1)[:, None, None], (lengths - 1).clamp(min=1))
