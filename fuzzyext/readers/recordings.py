"""From readings in time to series: long tables, and tables with one series per column or row."""

from functools import reduce

import numpy as np
import pandas as pd

from fuzzyext.readers import cells
from fuzzyext.readers.grid import Grid, Readings, to_grid
from fuzzyext.readers.options import CHOICES, Options
from fuzzyext.readers.roles import Roles, doubtful
from fuzzyext.readers.samples import Samples, counted, listed
from fuzzyext.readers.table import Chunk
from fuzzyext.readers.times import TimeColumn, show_duration, show_time


def read_recordings(roles: Roles, options: Options, layout: str) -> tuple[Samples, str]:
    """Read a long table, or one with a series in each column. Says which it turned out to be."""
    table = roles.table
    data = roles.data(layout)
    times = [
        TimeColumn(name, table.head[name], options.date_order, options.window is not None)
        for name in roles.time
    ]
    readings = Readings([] if roles.id else [""])
    codes_by_name: dict[str, int] = {}
    text = [name for name in (roles.id, roles.label, *roles.time) if name]
    for chunk in table.chunks(text, data):
        codes = np.zeros(len(chunk.rows), dtype=np.int32)
        if roles.id:
            codes = _series_codes(chunk, roles.id, codes_by_name)
            readings.names = list(codes_by_name)
        if roles.label:
            readings.labels.append(chunk.text[roles.label])
        for column in times:
            column.add(chunk.text[column.name], chunk.rows)
        readings.codes.append(codes)
        readings.values.append(chunk.values)
    if not readings.codes:
        raise ValueError("the table has no rows of data")
    if times:
        ways, parts = zip(*(column.finish() for column in times), strict=True)
        if len(ways) > 1 and (ways[0] in ("number", "clock") or ways[1:] != ("clock",)):
            raise ValueError("--time takes one column, or a date column and then a clock column")
        readings.way = ways[0]
        readings.times = [reduce(np.add, terms) for terms in zip(*parts, strict=True)]
    else:
        readings.times = _row_order(readings.codes)
        table.notes.append("There is no time column, so the rows are taken as successive steps.")
    readings.clock_changes = any(len(column.dropped_zones) > 1 for column in times)

    id_is_a_guess = roles.id in roles.hints and roles.hints[roles.id] is None
    if id_is_a_guess and len(readings.names) == 1 and options.layout is None:
        table.notes.append(f"Not used as data: `{roles.id}`, which is the same in every row.")
        layout, roles.id, readings.names = "columns", None, [""]

    if layout == "columns":
        samples = series_in_columns(readings, Samples(None, data, id_name="series"), options)
    else:
        samples = series_in_channels(readings, data, options, roles)
        samples.id_name = roles.id if roles.id and table.has_header else "series"
        samples.settings["channels"] = samples.columns
    samples.notes[:0] = table.notes
    return samples, layout


def series_in_channels(
    readings: Readings,
    channels: list[str],
    options: Options,
    roles: Roles | None = None,
) -> Samples:
    """Each recording is a series, and each of its values a channel."""
    grid = to_grid(readings, options)
    if roles is not None and not roles.columns:
        channels = _check_channels(grid, channels, roles)
    lengths = np.diff(grid.slots.bounds)
    samples = Samples(None, readings.names, columns=channels)
    if readings.labels:
        samples.labels = _sample_labels(readings, grid)
    if grid.window or np.ptp(lengths) == 0:
        shape = (-1, grid.window or lengths[0], len(channels))
        samples.data = grid.values.reshape(shape).transpose(0, 2, 1)
    else:
        samples.data = [part.T for part in np.split(grid.values, grid.slots.bounds[1:-1])]
    return _finish(samples, grid, readings.way, grid.starts, lengths)


def series_in_columns(readings: Readings, samples: Samples, options: Options) -> Samples:
    """There is one recording, and each of its values is one of the series in `samples`."""
    grid = to_grid(readings, options)
    length = len(grid.values)
    samples.data = np.ascontiguousarray(grid.values.T).reshape(-1, 1, grid.window or length)
    starts, lengths = np.full(len(samples), grid.starts[0]), np.full(len(samples), length)
    return _finish(samples, grid, readings.way, starts, lengths)


def _finish(
    samples: Samples, grid: Grid, way: str, starts: np.ndarray, lengths: np.ndarray
) -> Samples:
    samples.notes += grid.notes
    samples.settings["start"] = grid.start
    if way != "number":
        samples.notes.append(f"One step is {show_duration(grid.slots.step)}.")
    samples.settings["step"] = (
        grid.slots.step
        if way == "number"
        else f"{np.format_float_positional(grid.slots.step, 9, trim='-')}s"
    )
    if way in CHOICES["date_order"]:
        samples.settings["date_order"] = way
    if grid.window:
        name_windows(samples, lengths // grid.window, starts, grid.window * grid.slots.step, way)
    return samples


def name_windows(
    samples: Samples, counts: np.ndarray, starts: np.ndarray, span: float, way: str
) -> None:
    """The data has been cut into `counts` windows per series: name them, and drop the empty."""
    owners = np.repeat(np.arange(len(counts)), counts)
    times = starts[owners] + span * (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners])
    shown = {time: show_time(time, way) for time in np.unique(times)}
    names = samples.ids
    samples.ids = [f"{names[i]} {shown[t]}".strip() for i, t in zip(owners, times, strict=True)]
    if samples.labels is not None and len(samples.labels) == len(counts):
        samples.labels = samples.labels[owners]
    empty = np.isnan(samples.data).all(axis=(1, 2))
    unused = np.setdiff1d(owners, owners[~empty])
    samples.skipped += [(str(names[i]), "no values") for i in unused]
    samples.leave_out(empty, None)
    samples.notes.append(
        f"Cut {counted(len(counts) - len(unused), 'recording')} into windows"
        + (f", of which {empty.sum():,} had no values." if empty.any() else ".")
    )


def _series_codes(chunk: Chunk, column: str, codes_by_name: dict[str, int]) -> np.ndarray:
    ids = chunk.text[column]
    names = [cells.tidy(name) for name in ids.distinct]
    if "" in names:
        row = chunk.rows[np.argmax(ids.codes == names.index(""))]
        raise ValueError(f"row {row} has no id in column `{column}`")
    codes = [codes_by_name.setdefault(name, len(codes_by_name)) for name in names]
    return np.array(codes, dtype=np.int32)[ids.codes]


def _sample_labels(readings: Readings, grid: Grid) -> np.ndarray:
    """The label of each series, or of each window."""
    n_samples = len(grid.values) // grid.window if grid.window else len(readings.names)
    labels = np.full(n_samples, "", dtype=object)
    for (codes, times, _), column in zip(readings, readings.labels, strict=True):
        owners = grid.slots.of(codes, times) // grid.window if grid.window else codes
        texts = [cells.tidy(text) for text in column.distinct]
        for pair in pd.unique(owners.astype(np.int64) * len(texts) + column.codes):
            owner, label = pair // len(texts), texts[pair % len(texts)]
            if label and labels[owner] not in ("", label):
                raise ValueError(
                    f"`{readings.names[codes[np.argmax(owners == owner)]]}` has both the labels "
                    f"{listed([labels[owner], label])} in one sample; --label needs one for each"
                )
            labels[owner] = label or labels[owner]
    return labels


def _row_order(chunks: list[np.ndarray]) -> list[np.ndarray]:
    codes = pd.Series(np.concatenate(chunks))
    steps = codes.groupby(codes).cumcount().to_numpy(float)
    return np.split(steps, np.cumsum([len(chunk) for chunk in chunks])[:-1])


def _check_channels(grid: Grid, channels: list[str], roles: Roles) -> list[str]:
    """Drop empty columns, and stop at those that describe a whole series or count its steps."""
    low, high = (
        ufunc.reduceat(grid.values, grid.slots.bounds[:-1]) for ufunc in (np.fmin, np.fmax)
    )
    filled = ~np.isnan(low).all(axis=0)
    if not filled.any():
        raise ValueError("there are no values")
    for j, name in enumerate(channels):
        if name in roles.keep or filled.sum() == 1 or not filled[j]:
            continue
        if not (high[:, j] > low[:, j]).any() and np.nanmax(low[:, j]) > np.nanmin(low[:, j]):
            raise doubtful(name, "never changes within a series, like a label", "--label")
        steps = np.diff(grid.values[grid.slots.bounds[0] : grid.slots.bounds[1], j][:1000])
        steps = steps[~np.isnan(steps)]
        if len(steps) >= 4 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3):
            raise doubtful(name, "counts up like a time", "--time")
    if not filled.all():
        grid.values = grid.values[:, filled]
    return [name for name, has_values in zip(channels, filled, strict=True) if has_values]
