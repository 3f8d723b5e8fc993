"""The embedding of a series: several kinds of features, each compressed, side by side."""

from typing import Any

import torch
from torch import Tensor

from fuzzyext.series.bank import apply_bank, slopes
from fuzzyext.series.data import Batch
from fuzzyext.series.encoder import encode
from fuzzyext.spectral.axes import principal_axes

COMPONENTS = 64
MAX_SEGMENTS = 256
PROFILE_VALUES = 2_048
# Each part has unit length before these weights. Learned: output, blocks. Fixed: the others.
WEIGHTS = {"output": 0.5, "blocks": 0.7, "values": 1.3, "slopes": 1.0, "profile": 4.0}
STANDARDIZED = ("blocks", "values", "slopes")
Features = dict[str, Tensor]


def learned_features(weights: dict[str, Tensor], batch: Batch) -> Features:
    """The maximum over time of the encoder's output, and of each of its blocks."""
    _, peaks = encode(weights, batch.values.mT, batch.lengths)
    return {"output": peaks[:, -1], "blocks": peaks.flatten(1)}


def fixed_features(banks: dict[str, Any], span: int, batch: Batch) -> Features:
    """Random kernels on the values and slopes, and the profile of the first ``span`` steps."""
    features = {}
    if span:
        segments = min(span, MAX_SEGMENTS, max(PROFILE_VALUES // batch.values.shape[1], 8))
        features["profile"] = profile(batch, span, segments)
    for name, bank in banks.items():
        features[name] = apply_bank(bank, slopes(batch) if name == "slopes" else batch)
    return features


def profile(batch: Batch, span: int | Tensor, segments: int) -> Tensor:
    """The means [n, C * segments] of equal stretches of ``span`` steps; NaN past a series' end."""
    values, lengths = batch.values, batch.lengths[:, None, None]
    edges = (torch.arange(segments + 1, device=values.device) * span // segments).minimum(lengths)
    edges = edges.expand(-1, values.shape[1], -1)
    # Summed as integers, because a running sum of floats is not repeatable on CUDA.
    unit = values.abs().amax(2, keepdim=True).double().clamp(min=1e-30) * 2.0**-40
    sums = torch.nn.functional.pad((values / unit).long().cumsum(2), (1, 0))
    return (sums.gather(2, edges).diff() * unit / edges.diff()).float().flatten(1)


def fit_projection(name: str, features: Tensor) -> dict[str, Tensor]:
    """Principal components, each divided by the root of its spread so that weak ones count too.

    The profile keeps its own geometry, since its weak components are noise.
    """
    mean = features.nanmean(0)
    scale = torch.ones_like(mean)
    if name in STANDARDIZED:
        spread = features.std(0, correction=0)
        scale = 1 / (spread + 0.01 * spread.mean() + 1e-4)
    centered = (features - mean).nan_to_num_(0).mul_(scale)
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
    if "profile" in projections:  # past its end, a series counts as the mean of the others
        means, typical = features["profile"], projections["profile"]["mean"]
        features = features | {"profile": torch.where(means.isnan(), typical, means)}
    parts = [p["weight"] * project(features[name], p) for name, p in projections.items()]
    return torch.cat(parts, 1) / torch.stack([p["weight"] for p in projections.values()]).norm()
