"""What the network trains on: the images at a working size, or a table of features."""

import functools
import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzyext.columns import Column
from fuzzyext.fcm.tables import Table, check_table
from fuzzyext.images.backbone import MAX_SIDE, Backbone, BackboneRecord
from fuzzyext.images.inputs import Images
from fuzzyext.images.pixels import PixelFormat, Survey
from fuzzyext.progress import progress_bar

WORKING_SIDE = 64
WORKING_VALUES = 4 * 64 * 64  # images with many channels get shorter sides
POOL_BYTES = 200 * 2**20


class Source(NamedTuple):
    """How samples become what the network takes: images through ``pixels`` and any ``backbone``,
    and features, the backbone's or the user's own, through their ``mean``."""

    pixels: PixelFormat | None
    backbone: BackboneRecord | None = None
    mean: Annotated[Tensor, "f"] | None = None


@dataclass
class TrainingImages:
    """Images to fit on. Any backbone runs only once every quick check has passed."""

    images: Images
    survey: Survey
    backbone: str | nn.Module | None
    device: torch.device
    verbose: bool | str

    def __len__(self) -> int:
        return len(self.images)

    @functools.cached_property
    def extracted(self) -> tuple[Table, Source]:
        assert self.backbone is not None
        backbone, pixels = Backbone.create(self.backbone, self.device), self.survey.pixels
        pixels = pixels.within(MAX_SIDE)._replace(shades=pixels.shades.nominal())
        table = check_table(extract(backbone, self.images, pixels, self.verbose))
        return table, Source(pixels, backbone.record)


def extract(
    backbone: Backbone, images: Images, pixels: PixelFormat, verbose: bool | str
) -> np.ndarray:
    """The backbone's features [N, F] of all the images."""
    features = Column(images)
    with progress_bar(verbose, desc="backbone", total=len(images), unit="image") as bar:
        for part in backbone.features(images, np.arange(len(images)), pixels):
            if not part.isfinite().all():
                raise ValueError("backbone returned NaN or infinite features")
            features.append(part.cpu().numpy())
            bar.update(len(part))
    return features.values()


def pixel_pool(
    images: Images, pixels: PixelFormat, rows: np.ndarray, seed: int, device: torch.device
) -> tuple[Tensor, Source]:
    """The images of ``rows`` as bytes, then as many others as fit the pool; and their format."""
    pixels = pixels.within(WORKING_SIDE, WORKING_VALUES)
    others = np.setdiff1d(np.arange(len(images)), rows, assume_unique=True)
    room = min(max(POOL_BYTES // math.prod(pixels[:3]) - len(rows), 0), len(others))
    others = np.sort(np.random.default_rng(seed).choice(others, room, replace=False))
    pool, start = torch.empty(len(rows) + room, *pixels[:3], dtype=torch.uint8, device=device), 0
    for chunk in pixels.read(images, np.concatenate([rows, others]), device):
        pool[start : start + len(chunk)] = chunk
        start += len(chunk)
    return pool, Source(pixels)


def feature_pool(
    table: Table, source: Source, rows: np.ndarray, device: torch.device
) -> tuple[Tensor, Source]:
    """The standardised features of ``rows``, and what it takes to make them again."""
    features = table_rows(table, rows, device)
    mean = features.mean(0)
    return standardized(features, mean), source._replace(mean=mean)


def table_rows(table: Table, rows: np.ndarray, device: torch.device) -> Tensor:
    """As float64."""
    values = table.values[rows]
    values = values if isinstance(values, Tensor) else torch.from_numpy(values.astype(np.float64))
    return values.to(device, torch.float64)


def standardized(features: Tensor, mean: Tensor) -> Tensor:
    """Centred float32, with a root mean square of 1 in each row."""
    return F.normalize(features.double() - mean, eps=1e-150).float() * math.sqrt(len(mean))
