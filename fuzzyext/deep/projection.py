"""Joins several kinds of features into one embedding."""

import math
from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from fuzzyext.validity.axes import principal_axes

Features = dict[str, Tensor]

MOST_AXES, FEWEST_AXES = 64, 8
AXES_PER_SAMPLE = 0.15  # further axes fit the training samples' own noise
AXES_SAMPLE = 1_500


class Part(NamedTuple):
    """Maps one kind of features to vectors of length ``weight``.

    The features are raised to ``power``, centred, and multiplied by ``axes`` if there are any.
    Vectors shorter than ``floor`` or longer than ``limit`` keep their length in proportion, so
    that rounding does not grow into a direction and outliers stay in sight. NaN counts as the mean.
    """

    power: float
    mean: Annotated[Tensor, "f"]
    axes: Annotated[Tensor, "f c"] | None
    floor: float
    limit: float
    weight: float

    def offsets(self, features: Tensor) -> Tensor:
        """The vectors before their length is set."""
        offsets = features.pow(self.power).sub_(self.mean).nan_to_num_(0, math.inf, -math.inf)
        return offsets if self.axes is None else offsets @ self.axes

    def scaled(self, offsets: Tensor) -> Tensor:
        lengths = offsets.norm(dim=1, keepdim=True)
        return offsets * (self.weight / lengths.clamp(self.floor, self.limit))

    def __call__(self, features: Tensor) -> Tensor:
        return self.scaled(self.offsets(features))


class Projection(NamedTuple):
    """The parts side by side, multiplied by ``axes`` if there are any."""

    parts: dict[str, Part]
    axes: Annotated[Tensor, "f c"] | None

    def __call__(self, features: Features) -> Tensor:
        joined = torch.cat([part(features[name]) for name, part in self.parts.items()], 1)
        return joined if self.axes is None else joined @ self.axes


def plain_part(features: Tensor, weight: float) -> Part:
    """A part that only centres its features and sets their length."""
    mean = features.mean(0)
    return Part(1.0, mean, None, 1e-3 * float(mean.norm()) + 1e-30, math.inf, weight)


def principal_part(
    features: Tensor, weight: float, *, standardize: bool, whiten: float, power: float = 1.0
) -> Part:
    """A part of principal components, each divided by its spread to the power ``whiten``.

    ``standardize`` first gives every feature the same spread.
    """
    features = features[:: -(-len(features) // AXES_SAMPLE)].pow(power)
    if (mean := features.mean(0)).isnan().any():
        mean = features.nanmean(0).nan_to_num_(0)
    centered, scale = features.sub_(mean).nan_to_num_(0), torch.ones_like(mean)
    if standardize:
        spread = centered.square().mean(0).sqrt_()
        scale = 1 / (spread + 0.01 * spread.mean() + 1e-4)
        centered *= scale
    count = min(max(int(AXES_PER_SAMPLE * len(features)), FEWEST_AXES), MOST_AXES)
    axes = principal_axes(centered, count)
    components = centered @ axes
    spread = components.square().mean(0).sqrt_()
    gain = (spread + 0.01 * spread.max() + 1e-4) ** -whiten
    lengths = (components * gain).norm(dim=1).sort().values
    usual, long, longer = (float(lengths[int(q * (len(lengths) - 1))]) for q in (0.5, 0.9, 0.95))
    limit = max(2 * long, 0.01)
    # A group that holds most samples lies at the mean, and its noise must not grow to full length.
    floor = min(max(longer - 1.2 * usual, 0.01 * limit), limit)
    return Part(power, mean, scale[:, None] * axes * gain, floor, limit, weight)
