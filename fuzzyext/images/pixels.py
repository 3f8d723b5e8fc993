"""Converts images to the one size, channel count and range of values that a model works with."""

import math
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.images.inputs import CHUNK_VALUES, MAX_CHANNELS, MAX_SIDE, MIN_SIDE, Images

PROBE_IMAGES = 1024
PROBE_VALUES = 2**26
# A value this many typical ranges beyond the typical range is a fault in the data, not a shade.
FENCE = 8
LUMA = (0.299, 0.587, 0.114)


class PixelFormat(NamedTuple):
    """``low`` and ``high`` are black and white, in the units of the training images."""

    channels: Annotated[int, range(1, MAX_CHANNELS + 1)]
    height: Annotated[int, range(1, MAX_SIDE + 1)]
    width: Annotated[int, range(1, MAX_SIDE + 1)]
    low: float
    high: float
    from_bytes: bool

    @classmethod
    def measure(cls, images: Images, max_side: int, max_values: float = math.inf) -> "PixelFormat":
        """Take the format from a sample, with an area of at most ``max_side`` squared."""
        shapes, extremes, from_bytes = [], [], True
        for chunk in images.chunks(_probe_rows(images)):
            shapes += [chunk.shape[1:]] * len(chunk)
            extremes.append(torch.stack([chunk.amin((1, 2, 3)), chunk.amax((1, 2, 3))]).cpu())
            from_bytes &= chunk.dtype == torch.uint8
        height, width = np.median(shapes, axis=0)[1:]
        channels = max(shape[0] for shape in shapes)
        shrink = min(math.sqrt(min(max_side**2, max_values / channels) / (height * width)), 1)
        height, width = (max(round(side * shrink), MIN_SIDE) for side in (height, width))
        low, high = _value_range(torch.cat([part.double() for part in extremes], 1))
        return cls(int(channels), height, width, low, high, from_bytes)

    def unstretched(self) -> "PixelFormat":
        """The same with the usual black and white, which pretrained networks expect."""
        if self.low < 0 or self.high > 255:
            return self
        white = 255.0 if self.from_bytes or self.high > 1 else 1.0
        return self._replace(low=0.0, high=white)

    def read(
        self, images: Images, rows: np.ndarray | None, device: torch.device
    ) -> Iterator[Tensor]:
        """Yield the images as uint8 [n, channels, height, width], in blocks of bounded size."""
        size = (self.height, self.width)
        count = max(CHUNK_VALUES // (self.channels * math.prod(size)), 1)
        held: list[Tensor] = []
        total = 0
        for chunk in images.chunks(rows):
            for part in chunk.split(count):
                x = resize(self.shades(part.to(device)), size)
                held.append(x.mul_(255).round_().to(torch.uint8))
                total += len(part)
                if total >= count:
                    yield torch.cat(held)
                    held, total = [], 0
        if held:
            yield torch.cat(held)

    def shades(self, chunk: Tensor) -> Tensor:
        """Float32 in [0, 1] with this format's channels, at the chunk's own size."""
        is_bytes = chunk.dtype == torch.uint8
        x = chunk.float() if is_bytes else chunk
        # Bytes and floats in [0, 1] are two ways to write one image.
        if is_bytes and not self.from_bytes and self.high <= 1:
            x = x / 255
        elif self.from_bytes and not is_bytes and self.high > 1:
            x = torch.where(x.amax((1, 2, 3), keepdim=True) <= 1, x * 255, x)
        x = (x - self.low).div_(self.high - self.low).clamp_(0, 1).float()
        if x.shape[1] == self.channels:
            return x
        if (x.shape[1], self.channels) == (1, 3):
            return x.repeat(1, 3, 1, 1)
        if (x.shape[1], self.channels) == (3, 1):
            return (x * x.new_tensor(LUMA)[:, None, None]).sum(1, keepdim=True)
        raise ValueError(
            f"got images of shape {tuple(chunk.shape[1:])} as (channels, height, width), but the "
            f"model works on {(self.channels, self.height, self.width)}; only grey and RGB "
            "convert to each other"
        )


def resize(x: Tensor, size: tuple[int, ...], mode: str = "bilinear") -> Tensor:
    """Resize float images [n, C, H, W] in [0, 1]."""
    if x.shape[2:] == size:
        return x
    return F.interpolate(x, size, mode=mode, antialias=True).clamp_(0, 1)


def _probe_rows(images: Images) -> np.ndarray:
    first = next(images.chunks(np.zeros(1, int)))
    count = min(max(PROBE_VALUES // first.numel(), 32), PROBE_IMAGES, len(images))
    return np.sort(np.random.default_rng(0).choice(len(images), count, replace=False))


def _value_range(extremes: Tensor) -> tuple[float, float]:
    """Black and white, from each image's lowest and highest value [2, n]."""
    low, high = extremes[0].quantile(0.25), extremes[1].quantile(0.75)
    if high > low:
        reach = FENCE * (high - low)
        extremes = extremes[(extremes >= low - reach) & (extremes <= high + reach)]
    black, white = float(extremes.min()), float(extremes.max())
    return black, white if white > black else black + max(abs(black), 1)
