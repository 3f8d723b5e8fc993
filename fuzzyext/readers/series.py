"""Read time series."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.readers import arrays, headings
from fuzzyext.readers.files import reading
from fuzzyext.readers.grid import Readings, window_steps
from fuzzyext.readers.options import Options
from fuzzyext.readers.recordings import name_windows, read_recordings, series_in_columns
from fuzzyext.readers.roles import Roles
from fuzzyext.readers.rows import id_source, read_rows
from fuzzyext.readers.samples import Samples, counted
from fuzzyext.readers.series_layout import settle_layout
from fuzzyext.readers.table import Text, open_table
from fuzzyext.readers.times import TimeColumn
from fuzzyext.readers.ts import read_ts

_LAYOUTS = {"rows": "one per row", "columns": "one per column", "long": "in long form"}


def read_series(
    path: str | os.PathLike[str], *, like: dict[str, Any] | None = None, **options: Any
) -> Samples:
    """Read series from a CSV, TSV, xlsx, Parquet, npy, npz or aeon ``.ts`` file.

    A table may hold one series per row, one per column beside a time column, or one reading per
    row (long form). Readings go on a regular time grid, where an absent row is NaN. A file that
    can be read in two ways raises a ValueError that names the option to settle it.

    Parameters
    ----------
    path : path
    like : dict, optional
        The ``settings`` of an earlier read, to get the same channels, step and windows.
    **options
        See `Options`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from fuzzyext.readers import read_series
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "load.csv")
    ...     _ = file.write_text("site,time,kw\\na,1,7\\na,2,5\\na,3,6\\nb,1,2\\nb,3,4\\n")
    ...     read_series(file).data[:, 0]
    array([[ 7.,  5.,  6.],
           [ 2., nan,  4.]])
    """
    given = Options(**options)
    with reading(path) as file:
        source = ""
        if file.suffix.lower() in arrays.SUFFIXES:
            merged = arrays.inherited_options(given, like)
            samples = arrays.read_array(file, merged, (1, 2, 3), "[N, T] or [N, C, T]")
            if samples.data.ndim == 1:
                samples.data, samples.ids = samples.data[None], [1]
            samples.data = samples.data.reshape(len(samples), -1, samples.data.shape[-1])
        elif file.suffix.lower() == ".ts":
            merged = given.inherit(like)
            samples = read_ts(file, merged)
        else:
            merged = given.inherit(like)
            samples, source = _read_table(file, given, like)
        if "step" not in samples.settings:  # the series did not come from a time grid
            _cut_into_windows(samples, merged)
        samples.settings = merged.settings() | samples.settings
        samples.summary = _drop_empty_and_describe(samples) + source
    return samples


def _read_table(path: Path, given: Options, like: dict[str, Any] | None) -> tuple[Samples, str]:
    options = given.inherit(like)
    table = open_table(path, options)
    channels = (like or {}).get("channels")
    roles = Roles(table, given, like)
    layout = settle_layout(roles, options.layout, path)
    if channels and layout == "long" and not given.columns:
        roles.use_columns(channels)
    if layout == "rows":
        samples = _read_series_in_rows(roles, options)
    else:
        samples, layout = read_recordings(roles, options, layout)
    found = {"id": roles.id, "time": roles.time, "label": roles.label}
    samples.settings |= {role: name for role, name in found.items() if name}
    return samples, f"{id_source(roles)} ({_LAYOUTS[layout]})"


def _read_series_in_rows(roles: Roles, options: Options) -> Samples:
    steps = roles.data("rows")
    steps = [name for name in steps if not name.startswith("unnamed ")]
    shapes = {headings.shape_of(name) for name in steps}
    numbers = [re.findall(r"\d+", name) for name in steps]
    is_numbered = len(shapes) == 1 and all(len(found) == 1 for found in numbers)
    if is_numbered and not roles.columns and not any("-" in name for name in steps):
        steps.sort(key=lambda name: int(re.findall(r"\d+", name)[0]))  # t2 before t10
    samples = read_rows(roles, steps)
    samples.columns = []
    if shapes != {"DATE"}:
        samples.data = samples.data[:, None]
        return samples
    # Dates as headings are readings in time: an absent column is a gap.
    column = TimeColumn("the header", steps, options.date_order, wall_clock=False)
    column.add(Text(np.arange(len(steps)), pd.Index(steps)), np.ones(len(steps), dtype=int))
    way, times = column.finish()
    readings = Readings([""], way, [np.zeros(len(steps), dtype=int)], times, [samples.data.T])
    return series_in_columns(readings, samples, options)


def _cut_into_windows(samples: Samples, options: Options) -> None:
    """For series without times: a window is a number of steps."""
    if options.window is None:
        return
    window = window_steps(options.window, 1.0, "number")
    pieces = []
    for series in samples.data:
        padded = np.pad(
            series.astype(float), [(0, 0), (0, -series.shape[1] % window)], constant_values=np.nan
        )
        pieces.append(padded.reshape(len(series), -1, window).transpose(1, 0, 2))
    samples.data = np.concatenate(pieces)
    counts = np.array([len(piece) for piece in pieces])
    name_windows(samples, counts, np.zeros(len(counts)), window, "number")


def _drop_empty_and_describe(samples: Samples) -> str:
    lengths, n_gaps = np.zeros(len(samples), dtype=int), 0
    for i, series in enumerate(samples.data):
        present = np.isfinite(series)
        if present.all():
            lengths[i] = series.shape[1]
        elif np.isinf(series).any():
            raise ValueError(f"series `{samples.ids[i]}` holds an infinite value; see --na-values")
        elif present.any():
            lengths[i] = np.flatnonzero(present.any(axis=0))[-1] + 1
            n_gaps += (~present[:, : lengths[i]]).sum()
    samples.leave_out(lengths == 0, "no values")
    lengths = lengths[lengths > 0]
    if not len(lengths):
        raise ValueError("no series has any values")
    if isinstance(samples.data, np.ndarray):
        samples.data = samples.data[..., : lengths.max()]
    if n_gaps:
        samples.notes.append(f"The series have {counted(n_gaps, 'missing value')}.")
    shortest = f"{lengths.min():,} to " if lengths.min() < lengths.max() else ""
    return (
        f"{len(samples):,} series, {shortest}{counted(lengths.max(), 'step')}, "
        f"{counted(len(samples.data[0]), 'channel')}"
    )
