"""Single samples and small stacks of them, from any form of input that `fit` takes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fuzzyext import axes, shades


def n_channels_of(model: Any) -> int | None:
    """That of a model of series, which settles the axes of its input."""
    return len(model.encoder_.scaling.center) if hasattr(model, "aligned_") else None


def take(X: Any, index: Any) -> np.ndarray:
    """One sample, or some rows of a table, as an array."""
    item = X.iloc[index] if hasattr(X, "iloc") else X[index]
    if isinstance(item, tuple):  # a torchvision data set gives (image, label)
        item = item[0]
    if hasattr(item, "getbands"):
        item = shades.plain(item)
    if hasattr(item, "iloc"):
        return item.to_numpy(float, na_value=np.nan)
    if np.ma.isMaskedArray(item):
        return np.ma.filled(item.astype(float), np.nan)
    if hasattr(item, "detach"):
        item = item.detach().cpu()
        item = item.double() if item.is_floating_point() else item
    return np.asarray(item)


def take_rows(X: Any, rows: np.ndarray) -> np.ndarray:
    if isinstance(X, list | tuple):
        return np.array([X[row] for row in rows], float)
    return take(X, rows).astype(float)


def series_of(X: Any, rows: Iterable[int], n_channels: int | None = None) -> np.ndarray:
    """Some series as [n, C, T], padded with NaN. ``n_channels`` is that of a fitted model."""
    if getattr(X, "ndim", 1) > 1:
        declared, stack = isinstance(X, axes.ChannelsFirst), take(X, np.fromiter(rows, int))
        stack = stack.astype(float) if stack.ndim == 3 else stack.astype(float)[:, None]
        is_turned = not declared and axes.series_channels_last([stack.shape[1:]], n_channels)
        return stack.swapaxes(1, 2) if is_turned else stack
    items = list(X)
    shapes = {(1, *np.shape(item))[-2:] for item in items}
    declared = isinstance(items[0], axes.ChannelsFirst)
    is_turned = not declared and axes.series_channels_last(shapes, n_channels)
    shape = np.max(list(shapes), axis=0)
    stack = np.full((len(rows := list(rows)), *shape), np.nan)
    for padded, row in zip(stack, rows, strict=True):
        item = np.atleast_2d(take(items, row))
        padded[: item.shape[0], : item.shape[1]] = item
    return stack.swapaxes(1, 2) if is_turned else stack


def pixels_of(X: Any, row: int) -> np.ndarray:
    """One image as [C, H, W], in its own units."""
    image = take(X, int(row))
    is_last = axes.image_channels_last(image.shape)
    return image.transpose(2, 0, 1) if is_last else np.array(image, ndmin=3)


def images_of(X: Any, rows: Iterable[int]) -> list[np.ndarray]:
    """Some images as uint8 [H, W, 3]. Those in other units share a scale with the rest of ``X``."""
    images = [pixels_of(X, row) for row in rows]
    if any(image.dtype != np.uint8 for image in images):
        others = [pixels_of(X, row) for row in range(0, len(X), len(X) // 32 + 1)]
        images = list(map(shades.Shades.measure(images + others).bytes, images))
    return [(x[:3] if len(x) >= 3 else x[[0, 0, 0]]).transpose(1, 2, 0) for x in images]
