"""Which axis of a series or an image holds the channels. Nothing here imports torch.

Series are [C, T], and images [C, H, W]. Other libraries put the channels last, so the readers, the
estimators and the plots all ask here. A fitted model's number of channels outranks any rule.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

MOST_COLOURS = 4
# More channels than steps is usual for spectra or brain scans, but not with this few steps,
# nor by this factor.
FEW_STEPS = 16
LOPSIDED = 8


class ChannelsFirst(np.ndarray):
    """Series that are known to be [..., C, T], whatever their shape suggests."""


def channels_first(X: Any) -> np.ndarray:
    """Declare that series with many channels and few steps are [N, C, T]. Nothing is copied.

    Examples
    --------
    >>> import numpy as np
    >>> from fuzzyext.axes import channels_first
    >>> channels_first(np.zeros((100, 30, 12))).shape
    (100, 30, 12)
    """
    return np.asarray(X).view(ChannelsFirst)


def series_channels_last(
    shapes: Collection[tuple[int, ...]], n_channels: int | None = None
) -> bool | None:
    """Whether series of these shapes are [T, C] rather than [C, T]; None if both are likely."""
    firsts, lasts = {shape[0] for shape in shapes}, {shape[1] for shape in shapes}
    if len(firsts) > 1:  # lengths may differ from series to series, and channels may not
        return len(lasts) == 1 and max(lasts) < max(firsts)
    if len(lasts) > 1:
        return False
    (first,), (last,) = firsts, lasts
    if n_channels is not None:
        return first != n_channels and last == n_channels
    if not 0 < last < first:
        return False
    if last == 1:  # a single step is no series
        return True
    return None if last <= FEW_STEPS or first >= LOPSIDED * last else False


def image_channels_last(shape: tuple[int, ...], n_channels: int | None = None) -> bool:
    """Whether one image of this shape is [H, W, C] rather than [C, H, W] or [H, W].

    Two equal sides are the height and width. Otherwise the shorter outer axis holds the channels.
    """
    if len(shape) == 2:
        return False
    first, middle, last = shape
    if first != last and n_channels in (first, last):
        return last == n_channels
    if min(first, last) > MOST_COLOURS and first != last and middle in (first, last):
        return first == middle
    return last < first


def image_shape(shape: tuple[int, ...], n_channels: int | None = None) -> tuple[int, ...]:
    """The channels, height and width of one image of this shape."""
    if image_channels_last(shape, n_channels):
        return (shape[2], *shape[:2])
    return (1, *shape)[-3:]
