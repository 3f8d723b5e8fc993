"""Turns a network's features and code into one embedding."""

from typing import Any

import torch
from torch import Tensor

from fuzzyext.cluster.axes import principal_axes
from fuzzyext.images.networks import CODE, Network
from fuzzyext.images.precision import in_full_batches

DIMENSIONS = 64
BATCH = {"cpu": 64, "cuda": 1024}


def as_input(samples: Tensor) -> Tensor:
    """Stored samples as the network takes them: bytes become floats in [0, 1]."""
    return samples / 255 if samples.dtype == torch.uint8 else samples


def encode(network: Network, samples: Tensor) -> Tensor:
    """Return h and z side by side, in float32, with z at unit length."""

    def both(batch: Tensor) -> Tensor:
        h, z = network(as_input(batch))
        return torch.cat([h, torch.nn.functional.normalize(z)], 1)

    return torch.cat(list(in_full_batches(both, iter([samples]), BATCH[samples.device.type])))


def fit_projection(encoded: Tensor) -> dict[str, Any]:
    """The mean and the principal axes that :func:`project` needs."""
    mean = encoded.mean(0)
    return {"mean": mean, "axes": principal_axes(_directions(encoded, mean), DIMENSIONS)}


def project(encoded: Tensor, mean: Tensor, axes: Tensor) -> Tensor:
    """Centre h and z, give them equal length, and keep their principal components."""
    return _directions(encoded, mean) @ axes


def _directions(encoded: Tensor, mean: Tensor) -> Tensor:
    parts = []
    for columns in (slice(None, -CODE), slice(-CODE, None)):
        offset = encoded[:, columns] - mean[columns]
        length = offset.norm(dim=1, keepdim=True)
        # Equal images differ from their mean by rounding, which must not grow into a direction.
        parts.append(torch.where(length > 1e-5 * mean[columns].norm(), offset / length, 0))
    return torch.cat(parts, 1) * 0.5**0.5
