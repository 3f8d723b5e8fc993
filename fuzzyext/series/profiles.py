"""Features that compare series step by step."""

import torch
from torch import Tensor

from fuzzyext.deep.projection import Features
from fuzzyext.series.data import Batch

MAX_SEGMENTS = 256
PROFILE_VALUES = 2_048


def profile_features(batch: Batch, span: int) -> Features:
    """The profile of the first ``span`` steps."""
    segments = min(span, MAX_SEGMENTS, max(PROFILE_VALUES // batch.values.shape[1], 8))
    return {"profile": profile(batch, span, segments)}


def profile(batch: Batch, span: int | Tensor, segments: int) -> Tensor:
    """The means [n, C * segments] of equal stretches of ``span`` steps; NaN past a series' end."""
    values, lengths = batch.values, batch.lengths[:, None, None]
    edges = (torch.arange(segments + 1, device=values.device) * span // segments).minimum(lengths)
    edges = edges.expand(-1, values.shape[1], -1)
    # Summed as integers, because a running sum of floats is not repeatable on CUDA.
    unit = values.abs().amax(2, keepdim=True).double().clamp(min=1e-30) * 2.0**-40
    sums = torch.nn.functional.pad((values / unit).long().cumsum(2), (1, 0))
    return (sums.gather(2, edges).diff() * unit / edges.diff()).float().flatten(1)
