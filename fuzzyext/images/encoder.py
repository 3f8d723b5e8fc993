"""Turns a network's features and code into one embedding."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.images.networks import Network
from fuzzyext.images.precision import in_full_batches
from fuzzyext.spectral.axes import principal_axes

DIMENSIONS = 64
# From this few images a network cannot learn that position does not matter. So the mean of its
# early maps, which ignores position, counts as much as h and z; with more images it fades.
FEW_IMAGES = 200
BATCH = {"cpu": 64, "cuda": 1024}


def as_input(samples: Tensor) -> Tensor:
    """Stored samples as the network takes them: bytes become floats in [0, 1]."""
    return samples / 255 if samples.dtype == torch.uint8 else samples


def encode(network: Network, samples: Tensor) -> list[Tensor]:
    """Return float32 parts: z at unit length, h, and for images the mean of the early maps."""
    widths: list[int] = []

    def joined(batch: Tensor) -> Tensor:
        maps, h, z = network(as_input(batch))
        parts = [F.normalize(z), h, *([maps.mean((2, 3))] if maps.ndim == 4 else [])]
        widths[:] = [part.shape[1] for part in parts]
        return torch.cat(parts, 1)

    batches = list(in_full_batches(joined, iter([samples]), BATCH[samples.device.type]))
    return list(torch.cat(batches).split(widths, 1))


def fit_projection(parts: list[Tensor]) -> dict[str, Any]:
    """The arguments that :func:`project` needs."""
    means = [part.mean(0) for part in parts]
    shares = [1, 1, min(FEW_IMAGES / len(parts[0]), 1)][: len(parts)]
    lengths = [(share / sum(shares)) ** 0.5 for share in shares]
    axes = principal_axes(_directions(parts, means, lengths), DIMENSIONS)
    return {"means": means, "lengths": lengths, "axes": axes}


def project(parts: list[Tensor], means: list[Tensor], lengths: list[float], axes: Tensor) -> Tensor:
    """Centre each part, scale it to its length, and keep the principal components of them all."""
    return _directions(parts, means, lengths) @ axes.to(parts[0].device)


def _directions(parts: list[Tensor], means: list[Tensor], lengths: list[float]) -> Tensor:
    scaled = []
    for part, mean, length in zip(parts, means, lengths, strict=True):
        offset = part - mean.to(part.device)
        norm = offset.norm(dim=1, keepdim=True)
        # Equal images differ from their mean by rounding, which must not grow into a direction.
        scaled.append(torch.where(norm > 1e-5 * mean.norm(), offset * (length / norm), 0))
    return torch.cat(scaled, 1)
