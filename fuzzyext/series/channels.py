"""Turns down channels that are nothing but noise, beside channels that are not."""

import torch
from torch import Tensor

from fuzzyext.series.data import Batch

LOWEST_GAIN = 0.03
CHANCE = 5.0  # standard errors, which no test of a few thousand noise channels reaches
LAGS = (1, 2, 3)


def channel_gains(batch: Batch) -> Tensor:
    """Gains [C, 1]. Otherwise a few telling channels would drown among many empty ones.

    A channel is noise if its values and their sizes could have been drawn one by one: they do not
    correlate over time, and their means vary no more than chance between steps or between series.
    """
    real, evidence = batch.real(), []
    count = real.sum()
    for x in (batch.values, batch.values.abs()):
        x = (x - x.sum((0, 2), keepdim=True) / count) * real
        x = x / (x.square().sum((0, 2), keepdim=True) / count + 1e-12).sqrt()
        evidence += [(x[..., k:] * x[..., :-k]).sum((0, 2)).abs() / count.sqrt() for k in LAGS]
        for over, across in ((0, 2), (2, 0)):
            sizes = real.sum(over, keepdim=True).clamp(min=1)
            chi_square = (x.sum(over, keepdim=True).square() / sizes).mean(across).flatten()
            variance = 2 / (9 * x.shape[across])  # of its cube root, which is nearly normal
            evidence.append((chi_square ** (1 / 3) - 1 + variance) / variance**0.5)
    strongest = torch.stack(evidence).amax(0)
    if strongest.max() < 2 * CHANCE:
        return torch.ones(len(strongest), 1, dtype=torch.float64)
    return (2 * (strongest / CHANCE - 1)).clamp(LOWEST_GAIN, 1).double()[:, None]
