"""Checks a collection of images, and reads it a few images at a time."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzyext.axes import image_channels_last, image_shape

MIN_SIDE = 4
MAX_SIDE = 16_384
MAX_CHANNELS = 256
CHUNK_VALUES = 2**22
FORMS = (
    "an array [N, H, W], [N, C, H, W] or [N, H, W, C], a list of images or a torchvision data set"
)


class Images:
    """Images in any accepted form. Nothing is copied until :meth:`chunks` asks for it.

    ``n_channels`` is that of a fitted model, and settles which axis holds the channels.
    """

    def __init__(self, X: Any, n_channels: int | None = None) -> None:
        if isinstance(X, str | bytes | Mapping) or not hasattr(X, "__getitem__"):
            raise ValueError(f"X must be {FORMS}; got {type(X).__name__}")
        self.source, self._n_channels = X, n_channels
        self.shape: tuple[int, ...] | None = None  # of the array, if X is one
        if hasattr(X, "shape") and getattr(X, "dtype", None) != np.dtype(object):
            self.shape = tuple(X.shape)
            if len(self.shape) not in (3, 4):
                raise ValueError(
                    f"X must be {FORMS}; got shape {self.shape}. Reshape flat rows to "
                    "[N, H, W], and pass one image as X[None]"
                )
            _check_size(self.shape[1:], n_channels, "the images")
        if not len(X):
            raise ValueError("X is empty: it holds 0 images")

    def __len__(self) -> int:
        return len(self.source)

    @property
    def size(self) -> tuple[int, ...] | None:
        """The height and width of an array's images."""
        return self.shape and image_shape(self.shape[1:], self._n_channels)[1:]

    def like_source(self, x: Tensor) -> Tensor:
        """Lay out images [n, C, H, W] as the source array's are."""
        if self.shape and image_channels_last(self.shape[1:], self._n_channels):
            return x.permute(0, 2, 3, 1)
        return x.mean(1) if self.shape and len(self.shape) == 3 else x

    def check_values(self) -> None:
        """Find NaN in an array now, rather than when its row is labelled after training."""
        if self.shape and not str(self.source.dtype).endswith("uint8"):
            for _ in self.chunks():
                pass

    def chunks(self, rows: np.ndarray | None = None) -> Iterator[Tensor]:
        """Yield the images, or those in ``rows``, as finite uint8 or float [n, C, H, W]."""
        rows = np.arange(len(self)) if rows is None else rows
        for part, values in self._slices(rows) if self.shape else self._items(rows):
            if values.is_floating_point() and not values.sum().isfinite():
                finite = values.isfinite().flatten(1).all(1).cpu().numpy()
                if not finite.all():
                    raise ValueError(f"image {part[finite.argmin()]} holds NaN or infinite values")
            if values.ndim == 3:
                yield values[:, None]
            elif image_channels_last(values.shape[1:], self._n_channels):
                yield values.permute(0, 3, 1, 2)
            else:
                yield values

    def _slices(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        count = max(CHUNK_VALUES // int(np.prod(self.source.shape[1:])), 1)
        for start in range(0, len(rows), count):
            part = rows[start : start + count]
            yield part, _as_tensor(self.source[part])

    def _items(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Read one image at a time, and stack those that follow each other in one form."""
        run: list[Tensor] = []
        for at, row in enumerate(rows.tolist()):
            image = _as_tensor(_picture(self.source[row]))
            _check_size(tuple(image.shape), self._n_channels, f"image {row}")
            alike = run and (image.shape, image.dtype) == (run[0].shape, run[0].dtype)
            if run and (not alike or len(run) * image.numel() >= CHUNK_VALUES):
                yield rows[at - len(run) : at], torch.stack(run)
                run = []
            run.append(image)
        yield rows[len(rows) - len(run) :], torch.stack(run)


def _check_size(shape: tuple[int, ...], n_channels: int | None, name: str) -> None:
    if len(shape) not in (2, 3):
        raise ValueError(f"X must be {FORMS}; {name} has shape {shape}")
    channels, *sides = image_shape(shape, n_channels)
    if not MIN_SIDE <= min(sides) <= max(sides) <= MAX_SIDE:
        raise ValueError(
            f"height and width must be from {MIN_SIDE} to {MAX_SIDE:,} pixels; "
            f"got {sides[0]} x {sides[1]} for {name}"
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise ValueError(
            f"channels must number from 1 to {MAX_CHANNELS}; got {channels} for {name}"
        )


def _picture(item: Any) -> Any:
    """The pixels of a data set's item, without its label."""
    if isinstance(item, tuple):
        item = item[0]
    if not hasattr(item, "getbands") or item.mode in ("L", "RGB", "I", "I;16", "F"):
        return item
    if not item.has_transparency_data:
        return item.convert("L" if item.mode == "1" else "RGB")
    from PIL import Image

    white = Image.new("RGBA", item.size, "white")
    return Image.alpha_composite(white, item.convert("RGBA")).convert("RGB")


def _as_tensor(values: Any) -> Tensor:
    """Keep uint8 and float64. Everything else becomes float32."""
    if isinstance(values, Tensor) and not values.is_complex():
        values = values.detach()
        return values if values.dtype in (torch.uint8, torch.float64) else values.float()
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        raise ValueError(f"X must be {FORMS}, and hold real numbers; got dtype {array.dtype}")
    dtype = array.dtype if array.dtype in (np.uint8, np.float64) else np.float32
    return torch.from_numpy(np.require(array, dtype, ["C", "W"]))
