"""Turns a network's features and code into one embedding."""

from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.deep.projection import Features, Projection, plain_part
from fuzzyext.images.augment import small_size
from fuzzyext.images.networks import Network
from fuzzyext.images.precision import in_full_batches
from fuzzyext.images.sources import Source
from fuzzyext.validity.axes import principal_axes

DIMENSIONS = 64
TABLE_DIMENSIONS = 128  # pretrained features tell many more kinds apart
# From this few images a network cannot learn that position does not matter. So the mean of its
# early maps, which ignores position, counts as much as h and z; with more images it fades.
FEW_IMAGES = 200
# From many images the small network also learns styles, which would split a class. They lie in
# the components after the first K, or the first LEADING, and so those fade.
MANY_IMAGES, LEADING, FAINTEST = 2_000, 10, 0.25
BATCH = {"cpu": 64, "cuda": 1024}


class ImageEncoder(NamedTuple):
    """All that it takes to embed an image."""

    source: Source
    network: Literal["small", "photo", "residual", "paper", "features"]
    shape: list[int]  # of what the network takes
    weights: dict[str, Tensor]
    projection: Projection


def as_input(samples: Tensor) -> Tensor:
    """Stored samples as the network takes them: bytes become floats in [0, 1]."""
    return samples / 255 if samples.dtype == torch.uint8 else samples


def encode(network: Network, samples: Tensor) -> Features:
    """The "code" z at unit length, the "features" h, and for images the mean early "maps"."""
    widths: list[int] = []

    def joined(batch: Tensor) -> Tensor:
        x = as_input(batch)
        maps, h, z = network(x)
        parts = [F.normalize(z.float()), h]
        if network.kind == "photo":  # it learned from small crops, which together see more
            _, h, z = network(_corners(x))
            parts = [
                torch.lerp(whole.float(), crops.float().unflatten(0, (4, -1)).mean(0), 2 / 3)
                for whole, crops in zip(parts, (F.normalize(z.float()), h), strict=True)
            ]
        elif maps.ndim == 4:
            parts.append(maps.mean((2, 3)))
        widths[:] = [part.shape[1] for part in parts]
        return torch.cat(parts, 1)

    batches = list(in_full_batches(joined, iter([samples]), BATCH[samples.device.type]))
    return dict(
        zip(("code", "features", "maps"), torch.cat(batches).split(widths, 1), strict=False)
    )


def _corners(x: Tensor) -> Tensor:
    """Crops [4B, C, H / 2, W / 2] of half the area, from each corner. Two are mirrored."""
    height, width = small_size(*x.shape[2:])
    x = F.interpolate(x, (height * 3 // 2, width * 3 // 2), mode="bilinear")
    top, bottom = x[:, :, :height], x[:, :, -height:]
    return torch.cat([half[..., :width] for half in (top, top.flip(3), bottom, bottom.flip(3))])


def fit_projection(features: Features, kind: str, n_clusters: int) -> Projection:
    """Centre each kind of features, set its length, and keep the principal components of all."""
    count = len(features["code"])
    shares = {name: min(FEW_IMAGES / count, 1) if name == "maps" else 1 for name in features}
    parts = {
        name: plain_part(x, (shares[name] / sum(shares.values())) ** 0.5)
        for name, x in features.items()
    }
    dimensions = TABLE_DIMENSIONS if kind == "features" else DIMENSIONS
    axes = principal_axes(Projection(parts, None)(features), dimensions)
    if kind == "small" and count > MANY_IMAGES:
        axes[:, max(n_clusters, LEADING) :] *= max(MANY_IMAGES / count, FAINTEST)
    return Projection(parts, axes)
