"""Series in any accepted form, read a bounded batch at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzyext.axes import ChannelsFirst, series_channels_last

MAX_STEPS = 1_000_000
MAX_CHANNELS = 4_096
MAX_VALUES = 2**25  # in one series
BATCH_STEPS = 2**15
BATCH_VALUES = 2**20
PROBE_SERIES = 512
PROBE_VALUES = 2**22
FORMS = "an array [N, T] or [N, C, T], or a list of arrays [T] or [C, T]"


class Batch(NamedTuple):
    """Series padded to the longest among them."""

    values: Tensor  # [n, C, T]
    lengths: Tensor  # [n]

    def real(self) -> Tensor:
        """Which steps [n, 1, T] lie within their series."""
        steps = torch.arange(self.values.shape[2], device=self.values.device)
        return steps < self.lengths[:, None, None]


class Series:
    """Checked series. The caller's arrays are neither copied whole nor changed.

    ``n_channels`` is that of a fitted model, and settles which axis holds the channels.
    ``has_clock`` says whether a step is the same time in every series, if that is known.
    """

    def __init__(
        self, X: Any, n_channels: int | None = None, has_clock: bool | None = None
    ) -> None:
        self.has_clock = has_clock
        if hasattr(X, "dtypes") and hasattr(X, "iloc") and X.ndim == 1 and X.dtype == object:
            X = list(X)
        ragged = isinstance(X, list | tuple) or (
            isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 1
        )
        self.items = [_with_channels(x, 2) for x in X] if ragged else _with_channels(X, 3)
        if not len(self.items):
            raise ValueError("X is empty: it holds no series")
        shapes = np.array([x.shape for x in (self.items if ragged else self.items[:1])])
        declared = isinstance(X[0] if ragged else X, ChannelsFirst)
        if not declared and _is_turned(shapes, n_channels):
            self.items = [x.T for x in self.items] if ragged else np.swapaxes(self.items, 1, 2)
            shapes = shapes[:, ::-1]
        self.n_channels = int(shapes[0, 0])
        _check_shapes(shapes)
        self.lengths = np.broadcast_to(shapes[:, 1], len(self.items)).copy()
        for rows in self._runs(np.arange(len(self))):
            self.lengths[rows] = _lengths(self._padded(rows), rows)

    def __len__(self) -> int:
        return len(self.items)

    def batches(self, rows: np.ndarray | None = None) -> Iterator[Batch]:
        """Yield the given rows, or all, in order."""
        return map(self.batch, self._runs(np.arange(len(self)) if rows is None else rows))

    def batch(self, rows: np.ndarray) -> Batch:
        """The given rows as float64, with NaN for gaps and padding."""
        return Batch(torch.from_numpy(self._padded(rows)), torch.from_numpy(self.lengths[rows]))

    def probe(self, rows: np.ndarray, seed: int) -> Batch:
        """A random few of ``rows``, as one batch of bounded size."""
        return self.batch(self.probe_rows(rows, seed))

    def probe_rows(self, rows: np.ndarray, seed: int) -> np.ndarray:
        values = int(self.lengths[rows].max()) * self.n_channels
        count = min(max(PROBE_VALUES // values, 1), PROBE_SERIES)
        return np.random.default_rng(seed).permutation(rows)[:count]

    def _runs(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Split ``rows`` into runs that stay within the budget when padded."""
        budget = min(BATCH_STEPS, BATCH_VALUES // self.n_channels)
        while len(rows):
            longest = np.maximum.accumulate(self.lengths[rows[:1024]])
            counts = np.arange(1, len(longest) + 1)
            # A thread takes a whole series, so long ones may exceed the budget to keep all busy.
            room = np.where(counts <= torch.get_num_threads(), 8 * budget, budget)
            count = max(int((longest * counts <= room).sum()), 1)
            yield rows[:count]
            rows = rows[count:]

    def _padded(self, rows: np.ndarray) -> np.ndarray:
        steps = self.lengths[rows].max()
        if not isinstance(self.items, list):
            return _floats(self.items[rows, :, :steps])
        values = np.full((len(rows), self.n_channels, steps), np.nan)
        for padded, row in zip(values, rows, strict=True):
            padded[:, : self.lengths[row]] = _floats(self.items[row][:, : self.lengths[row]])
        return values


def _with_channels(x: Any, ndim: int) -> np.ndarray:
    """View ``x`` as an array of ``ndim`` dimensions whose last two are channels and steps."""
    if isinstance(x, Tensor):
        x = x.detach().cpu()
        x = (x.float() if x.dtype == torch.bfloat16 else x).numpy()
    elif hasattr(x, "iloc"):
        for name, dtype in x.dtypes.items() if x.ndim == 2 else ():
            if dtype.kind not in "biuf" and not (isinstance(dtype, np.dtype) and dtype.kind == "O"):
                raise ValueError(
                    f"series must hold real numbers, and column `{name}` does not. For a table "
                    "with ids or times, pass fuzzyext.readers.read_series(frame)"
                )
        x = x.to_numpy(na_value=np.nan) if x.isna().any(axis=None) else x.to_numpy()
    x = x if isinstance(x, np.ma.MaskedArray) else np.asarray(x)
    if x.ndim not in (ndim - 1, ndim):
        found = f"shape {x.shape}" if ndim == 3 else f"an item of shape {x.shape}"
        raise ValueError(f"X must be {FORMS}; got {found}. For one series, pass [series]")
    if x.dtype.kind not in "biufO":
        raise ValueError(f"series must hold real numbers; got dtype {x.dtype}")
    return x if x.ndim == ndim else x[..., None, :]


def _is_turned(shapes: np.ndarray, n_channels: int | None) -> bool:
    turned = series_channels_last(set(map(tuple, shapes.tolist())), n_channels)
    if turned is None:
        raise ValueError(
            "series must be [C, T], but these would have {:,} channels of {:,} steps. If they are "
            "[T, C], pass np.swapaxes(X, 1, 2); if not, fuzzyext.axes.channels_first(X)".format(
                *shapes[0]
            )
        )
    return turned


def _floats(x: np.ndarray) -> np.ndarray:
    try:
        return np.ascontiguousarray(np.ma.filled(x.astype(np.float64), np.nan))
    except (TypeError, ValueError) as error:
        raise ValueError(f"series must hold real numbers: {error}") from error


def _check_shapes(shapes: np.ndarray) -> None:
    channels, steps = shapes.T
    if len(other := np.flatnonzero(channels != channels[0])):
        raise ValueError(
            f"series {other[0]} has {channels[other[0]]} channels and series 0 has {channels[0]}: "
            "each series must be [C, T], with time last"
        )
    if not shapes.all():
        raise ValueError(f"series {shapes.min(1).argmin()} is empty")
    for name, size, limit in (
        ("channels", channels[0], MAX_CHANNELS),
        ("steps", steps.max(), MAX_STEPS),
        ("values", channels[0] * steps.max(), MAX_VALUES),
    ):
        if size > limit:
            raise ValueError(f"a series has {size:,} {name}, above the limit of {limit:,}")


def _lengths(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each series' length without its trailing NaN."""
    if (infinite := np.isinf(values).any((1, 2))).any():
        raise ValueError(
            f"series {rows[infinite][0]} holds an infinite value; mark a missing value with NaN"
        )
    known = ~np.isnan(values).all(1)
    if (empty := ~known.any(1)).any():
        raise ValueError(f"series {rows[empty][0]} has no values: it is all NaN")
    return known.shape[1] - known[:, ::-1].argmax(1)
