"""What the network trains on: the images at a working size, or a backbone's features."""

import math
from typing import Annotated, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm.auto import tqdm

from fuzzyext.images import backbone as backbones
from fuzzyext.images.backbone import Backbone, BackboneRecord
from fuzzyext.images.inputs import Images
from fuzzyext.images.pixels import PixelFormat

WORKING_SIDE = 64
WORKING_VALUES = 4 * 64 * 64  # images with many channels get shorter sides
POOL_BYTES = 200 * 2**20


class Source(NamedTuple):
    """How images become what the network takes. ``mean`` is that of a backbone's features."""

    pixels: PixelFormat
    backbone: BackboneRecord | None = None
    mean: Annotated[Tensor, "f"] | None = None


def pixel_pool(
    images: Images, rows: np.ndarray, seed: int, device: torch.device
) -> tuple[Tensor, Source]:
    """The images of ``rows`` as bytes, then as many others as fit the pool; and their format."""
    pixels = PixelFormat.measure(images, WORKING_SIDE, WORKING_VALUES)
    shape = (pixels.channels, pixels.height, pixels.width)
    others = np.setdiff1d(np.arange(len(images)), rows, assume_unique=True)
    room = min(max(POOL_BYTES // math.prod(shape) - len(rows), 0), len(others))
    others = np.sort(np.random.default_rng(seed).choice(others, room, replace=False))
    pool, start = torch.empty(len(rows) + room, *shape, dtype=torch.uint8, device=device), 0
    for chunk in pixels.read(images, np.concatenate([rows, others]), device):
        pool[start : start + len(chunk)] = chunk
        start += len(chunk)
    return pool, Source(pixels)


def feature_pool(
    images: Images, rows: np.ndarray, backbone: Backbone, verbose: bool
) -> tuple[Tensor, Source]:
    """The standardised features of ``rows``, and what it takes to make them again."""
    pixels = PixelFormat.measure(images, backbones.MAX_SIDE).unstretched()
    parts = []
    with tqdm(desc="backbone", total=len(rows), unit="image", disable=not verbose) as bar:
        for part in backbone.features(images, rows, pixels):
            parts.append(part)
            bar.update(len(part))
    features = torch.cat(parts)
    if not features.isfinite().all():
        raise ValueError("backbone returned NaN or infinite features")
    mean = features.mean(0)
    return standardized(features, mean), Source(pixels, backbone.record, mean)


def standardized(features: Tensor, mean: Tensor) -> Tensor:
    """Centred, with a root mean square of 1 in each row."""
    return F.normalize(features - mean) * math.sqrt(len(mean))
