"""A check of finished clusters for a common surprise."""

import warnings
from collections.abc import Iterable

import torch
from torch import Tensor

from fuzzyext.cluster.graph import own_neighbors
from fuzzyext.series.data import Batch
from fuzzyext.series.scaling import moments

WIDE_LEVELS = 1.0  # their spread, in typical sizes
WIDE_SIZES = 0.4  # the spread of their logarithm
AGREEMENT = 0.7  # from 0 at chance to 1


def warn_if_scale_decides(batches: Iterable[Batch], labels: Tensor) -> None:
    """Warn if series differ widely in level or size, and those alone predict the clusters."""
    parts = [torch.cat(moments(b.values.where(b.real(), torch.nan)), 2) for b in batches]
    levels, sizes = torch.cat(parts).unbind(2)  # each [n, C]
    chance = (torch.bincount(labels) / len(labels)).square().sum()
    if chance > 0.99 or len(labels) < 10:
        return
    typical = sizes.median(0).values + 1e-6
    levels, sizes = levels / typical, (sizes / typical + 0.01).log()
    wide = torch.cat([levels.std(0) > WIDE_LEVELS, sizes.std(0) > WIDE_SIZES])
    if not wide.any():
        return
    summary = torch.cat([levels, sizes], 1)[:, wide]
    nearest = own_neighbors((summary - summary.mean(0)) / summary.std(0), 1).indices[:, 0]
    if (labels[nearest] == labels).float().mean() - chance > AGREEMENT * (1 - chance):
        warnings.warn(
            "the level or size of the series alone explains these clusters; "
            'to group them by shape, use scale="series"',
            stacklevel=4,
        )
