"""Features that compare series step by step."""

import torch
from torch import Tensor

from fuzzyext.deep.projection import Features
from fuzzyext.series.data import Batch

MAX_SEGMENTS = 256
PROFILE_VALUES = 2_048
FLAT = 1e-4  # a size below this share of the level is rounding, and no shape


def profile_features(batch: Batch, span: int) -> Features:
    """The profile of the first ``span`` steps, and its shape: the same without level and size."""
    segments = min(span, MAX_SEGMENTS, max(PROFILE_VALUES // batch.values.shape[1], 8))
    profiles = profile(batch, span, segments)
    channels = profiles.view(len(profiles), -1, segments)
    shapes = (channels - channels.nanmean(2, keepdim=True)).flatten(1)
    sizes, levels = (x.square().nanmean(1, keepdim=True).sqrt() for x in (shapes, profiles))
    return {"profile": profiles, "shape": shapes / (sizes + FLAT * levels).clamp(min=1e-30)}


def profile(batch: Batch, span: int | Tensor, segments: int) -> Tensor:
    """The means [n, C * segments] of equal stretches of ``span`` steps; NaN past a series' end."""
    values, lengths = batch.values, batch.lengths[:, None, None]
    edges = (torch.arange(segments + 1, device=values.device) * span // segments).minimum(lengths)
    edges = edges.expand(-1, values.shape[1], -1)
    # Summed as integers, because a running sum of floats is not repeatable on CUDA.
    unit = values.abs().amax(2, keepdim=True).double().clamp(min=1e-30) * 2.0**-40
    sums = torch.nn.functional.pad((values / unit).long().cumsum(2), (1, 0))
    return (sums.gather(2, edges).diff() * unit / edges.diff()).float().flatten(1)
