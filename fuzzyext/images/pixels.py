"""Converts images to the one size, channel count and range of values that a model works with."""

import math
import warnings
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.images.inputs import CHUNK_VALUES, MAX_CHANNELS, MAX_SIDE, MIN_SIDE, Images
from fuzzyext.shades import Shades, are_grey, are_photos, with_channels


class PixelFormat(NamedTuple):
    """The working size, and black and white in the units of the training images."""

    channels: Annotated[int, range(1, MAX_CHANNELS + 1)]
    height: Annotated[int, range(1, MAX_SIDE + 1)]
    width: Annotated[int, range(1, MAX_SIDE + 1)]
    shades: Shades

    def within(self, max_side: int, max_values: float = math.inf) -> "PixelFormat":
        """The same with an area of at most ``max_side`` squared."""
        area = min(max_side**2, max_values / self.channels)
        shrink = min(math.sqrt(area / (self.height * self.width)), 1)
        height, width = (max(round(side * shrink), MIN_SIDE) for side in self[1:3])
        return self._replace(height=height, width=width)

    def read(
        self, images: Images, rows: np.ndarray | None, device: torch.device
    ) -> Iterator[Tensor]:
        """Yield the images as uint8 [n, channels, height, width], in blocks of bounded size."""
        size = (self.height, self.width)
        count = max(CHUNK_VALUES // (self.channels * math.prod(size)), 1)
        held: list[Tensor] = []
        for chunk in images.chunks(rows):
            for part in torch.from_numpy(self.converted(chunk)).split(count):
                held.append(resize(part.to(device), size).mul_(255).round_().to(torch.uint8))
                if sum(map(len, held)) >= count:
                    yield torch.cat(held)
                    held = []
        if held:
            yield torch.cat(held)

    def converted(self, chunk: np.ndarray) -> np.ndarray:
        """Float32 in [0, 1] with this format's channels, at the chunk's own size."""
        chunk = _without_alpha(chunk) if self.channels in (1, 3) else chunk
        if chunk.shape[1] != self.channels and {chunk.shape[1], self.channels} != {1, 3}:
            raise ValueError(
                f"got images of shape {chunk.shape[1:]} as (channels, height, width), but the "
                f"model works on {self[:3]}; only grey and RGB convert to each other"
            )
        return with_channels(self.shades(chunk), self.channels)

    def check_units(self, images: Images) -> None:
        """Refuse new images of another bit depth."""
        if self.shades.kind != "uint8" or not str(images.dtype).endswith("uint8"):
            self.shades.check(images.probe.images)


class Survey(NamedTuple):
    """What a sample of the training images shows."""

    pixels: PixelFormat  # at their median size
    are_photos: bool


def survey(images: Images) -> Survey:
    """Measure the images. Grey ones that are stored as RGB get one channel."""
    probe, size = images.probe
    if all(len(_without_alpha(x)) != 4 for x in probe):
        probe = list(map(_without_alpha, probe))
    if len(counts := set(map(len, probe))) > 1 and counts != {1, 3}:
        raise ValueError(f"the images differ in their number of channels: {sorted(counts)}")
    shades = Shades.measure(probe)
    for fill in shades.fills:
        warnings.warn(
            f"pixels of {fill:g} lie far from all others, and count as missing", stacklevel=5
        )
    channels = 1 if are_grey(probe, shades) else max(counts)
    height, width = (round(side) for side in size)
    return Survey(PixelFormat(channels, height, width, shades), are_photos(probe, shades))


def resize(x: Tensor, size: tuple[int, ...], mode: str = "bilinear") -> Tensor:
    """Resize float images [n, C, H, W] in [0, 1]."""
    if x.shape[2:] == size:
        return x
    return F.interpolate(x, size, mode=mode, antialias=True).clamp_(0, 1)


def _without_alpha(x: np.ndarray) -> np.ndarray:
    """RGB for images [..., 4, H, W] whose last channel only says that they are opaque."""
    is_opaque = x.shape[-3] == 4 and np.isin(x[..., 3, :, :], (1, 255)).all()
    return x[..., :3, :, :] if is_opaque else x
