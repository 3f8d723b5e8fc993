"""Colours and axes that all plots share."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes


def plain_axes(ax: Axes | None) -> Axes:
    """The given axes, or those of a new figure, without a box around them."""
    if ax is None:
        ax = grid_of_axes(None, 1, (6.0, 4.0))[0]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def grid_of_axes(axes: Any, count: int, size: tuple[float, float]) -> np.ndarray:
    """The first `count` of the given axes, or a new figure with so many of this size in inches."""
    if axes is None:
        from matplotlib import pyplot  # picks a backend, which those who bring axes do not need

        columns = math.ceil(count / math.ceil(count / 4))
        rows = math.ceil(count / columns)
        figure = pyplot.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    flat = np.ravel(np.array(axes, dtype=object))
    if len(flat) < count:
        raise ValueError(f"{count} clusters need {count} axes; got {len(flat)}")
    return flat[:count]
