"""Checks a collection of images or a table of features, and reads images a few at a time."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzyext.axes import image_channels_last, image_shape
from fuzzyext.fcm.tables import Table, check_table
from fuzzyext.shades import plain, thinned

MIN_SIDE = 4
MAX_SIDE = 16_384
MAX_CHANNELS = 256
CHUNK_VALUES = 2**22
PROBE_IMAGES, FEWEST_PROBED, PROBE_VALUES = 256, 16, 2**24
FORMS = (
    "an array [N, H, W], [N, C, H, W] or [N, H, W, C], a list of images, a torchvision data set "
    "or a table of features [N, D]"
)


def images_or_table(X: Any, n_channels: int | None = None) -> "Images | Table":
    is_rows = isinstance(X, list) and X and not isinstance(X[0], tuple) and len(np.shape(X[0])) == 1
    if is_rows or len(getattr(X, "shape", ())) == 2:
        return check_table(X)
    return Images(X, n_channels)


class Probe(NamedTuple):
    images: list[np.ndarray]  # each [C, h, w], thinned if it is large
    size: np.ndarray  # their median height and width before that


class Images:
    """Images in any accepted form. Nothing is copied until :meth:`chunks` asks for it.

    ``n_channels`` is that of a fitted model, and settles which axis holds the channels.
    """

    def __init__(self, X: Any, n_channels: int | None = None) -> None:
        if isinstance(X, str | bytes | Mapping) or not hasattr(X, "__getitem__"):
            raise ValueError(f"X must be {FORMS}; got {type(X).__name__}")
        self.source, self._n_channels = X, n_channels
        self.dtype = getattr(X, "dtype", None)
        self.shape: tuple[int, ...] | None = None  # of the array, if X is one
        if hasattr(X, "shape") and self.dtype != np.dtype(object):
            self.shape = tuple(X.shape)
            if len(self.shape) not in (3, 4):
                raise ValueError(f"X must be {FORMS}; got shape {self.shape}")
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
        if self.shape is None or len(self.shape) == 3:
            return x.mean(1) if self.shape else x
        if x.shape[1] == 1:
            x = x.expand(-1, image_shape(self.shape[1:], self._n_channels)[0], -1, -1)
        return x.permute(0, 2, 3, 1) if image_channels_last(self.shape[1:], self._n_channels) else x

    @functools.cached_property
    def probe(self) -> Probe:
        """A fixed random sample."""
        first = next(self.chunks(np.zeros(1, int)))
        count = min(max(PROBE_VALUES // first.size, FEWEST_PROBED), PROBE_IMAGES, len(self))
        rows = np.sort(np.random.default_rng(0).choice(len(self), count, replace=False))
        found = [(thinned(x).copy(), x.shape[1:]) for chunk in self.chunks(rows) for x in chunk]
        return Probe([image for image, _ in found], np.median([size for _, size in found], 0))

    def check_values(self) -> None:
        """Find a bad image in an array now, rather than when its row is labelled after training."""
        if self.shape and "float" in str(self.dtype):
            for _ in self.chunks():
                pass

    def chunks(self, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Yield the images, or those in ``rows``, as [n, C, H, W]. Some pixels may be NaN."""
        rows = np.arange(len(self)) if rows is None else rows
        for part, values in self._slices(rows) if self.shape else self._items(rows):
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                flat = values.reshape(len(values), -1)
                for row in part[np.isinf(flat).any(1)]:
                    raise ValueError(f"image {row} holds infinite values; NaN marks missing ones")
                for row in part[np.isnan(flat).all(1)]:
                    raise ValueError(f"image {row} holds NaN and nothing else")
            if values.ndim == 3:
                yield values[:, None]
            elif image_channels_last(values.shape[1:], self._n_channels):
                yield values.transpose(0, 3, 1, 2)
            else:
                yield values

    def _slices(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        count = max(CHUNK_VALUES // int(np.prod(self.source.shape[1:])), 1)
        for start in range(0, len(rows), count):
            part = rows[start : start + count]
            yield part, _as_array(self.source[part])

    def _items(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Read one image at a time, and stack those that follow each other in one form."""
        run: list[np.ndarray] = []
        for at, row in enumerate(rows.tolist()):
            image = _as_array(_picture(self.source[row]))
            _check_size(tuple(image.shape), self._n_channels, f"image {row}")
            alike = run and (image.shape, image.dtype) == (run[0].shape, run[0].dtype)
            if run and (not alike or len(run) * image.size >= CHUNK_VALUES):
                yield rows[at - len(run) : at], np.stack(run)
                run = []
            run.append(image)
        yield rows[len(rows) - len(run) :], np.stack(run)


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
    return plain(item) if hasattr(item, "getbands") else item


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        values = values.float() if values.dtype == torch.bfloat16 else values
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        raise ValueError(f"X must be {FORMS}, and hold real numbers; got dtype {array.dtype}")
    return np.where(values.mask, np.nan, array) if np.ma.is_masked(values) else array
