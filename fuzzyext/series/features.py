"""The embedding of a series: several kinds of features, each compressed, side by side."""

from typing import Any

import torch
from torch import Tensor

from fuzzyext.cluster.axes import principal_axes
from fuzzyext.series.bank import apply_bank, slopes
from fuzzyext.series.data import Batch
from fuzzyext.series.encoder import encode

COMPONENTS = 64
# Each part has unit length before these weights. Learned: output, blocks. Fixed: the others.
WEIGHTS = {"output": 0.5, "blocks": 0.7, "values": 1.3, "slopes": 1.0, "profile": 4.0}
STANDARDIZED = ("blocks", "values", "slopes")
Features = dict[str, Tensor]


def learned_features(weights: dict[str, Tensor], batch: Batch) -> Features:
    """The maximum over time of the encoder's output, and of each of its blocks."""
    _, peaks = encode(weights, batch.values.mT, batch.lengths)
    return {"output": peaks[:, -1], "blocks": peaks.flatten(1)}


def fixed_features(banks: dict[str, Any], segments: int, batch: Batch) -> Features:
    """Random kernels on the values and on the slopes, and the profile if ``segments`` is set."""
    features = {"profile": profile(batch, segments)} if segments else {}
    for name, bank in banks.items():
        features[name] = apply_bank(bank, slopes(batch) if name == "slopes" else batch)
    return features


def profile(batch: Batch, segments: int) -> Tensor:
    """The mean of each of ``segments`` equal stretches of a series, [n, C * segments]."""
    values, lengths = batch
    edges = torch.arange(segments + 1, device=values.device) * lengths[:, None, None] // segments
    starts = edges[..., :-1].expand(-1, values.shape[1], -1)
    ends = edges[..., 1:].maximum(starts + 1)
    # Summed as integers, because a running sum of floats is not repeatable on CUDA.
    unit = values.abs().amax(2, keepdim=True).double().clamp(min=1e-30) * 2.0**-40
    sums = torch.nn.functional.pad((values / unit).long().cumsum(2), (1, 0))
    return (
        ((sums.gather(2, ends) - sums.gather(2, starts)) * unit / (ends - starts))
        .float()
        .flatten(1)
    )


def fit_projection(name: str, features: Tensor) -> dict[str, Tensor]:
    """Principal components, each divided by the root of its spread so that weak ones count too.

    The profile keeps its own geometry, since its weak components are noise.
    """
    mean = features.mean(0)
    scale = torch.ones_like(mean)
    if name in STANDARDIZED:
        spread = features.std(0, correction=0)
        scale = 1 / (spread + 0.01 * spread.mean() + 1e-4)
    centered = (features - mean).mul_(scale)
    axes = principal_axes(centered, COMPONENTS)
    components = centered @ axes
    spread = components.std(0, correction=0)
    gain = (spread + 0.01 * spread.max() + 1e-4).pow(0 if name == "profile" else -0.5)
    limit = 2 * (components * gain).norm(dim=1).quantile(0.9)
    return {
        "mean": mean,
        "axes": scale[:, None] * axes * gain,
        "limit": limit.clamp(min=0.01),
        "weight": limit.new_tensor(WEIGHTS[name]),
    }


def project(features: Tensor, projection: dict[str, Tensor]) -> Tensor:
    """Components at unit length. Past ``limit`` they grow again, which keeps outliers in sight."""
    components, limit = (features - projection["mean"]) @ projection["axes"], projection["limit"]
    return components / components.norm(dim=1, keepdim=True).clamp(0.01 * limit, limit)


def join(features: Features, projections: dict[str, dict[str, Tensor]]) -> Tensor:
    """The embedding. With no projections it is the encoder's pooled output, as in the paper."""
    if not projections:
        return features["output"]
    parts = [p["weight"] * project(features[name], p) for name, p in projections.items()]
    return torch.cat(parts, 1) / torch.stack([p["weight"] for p in projections.values()]).norm()
