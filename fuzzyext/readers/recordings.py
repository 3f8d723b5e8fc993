"""From readings in time to series: long tables, and tables with one series per column."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fuzzyext.readers import headings
from fuzzyext.readers.cells import Kind, is_even
from fuzzyext.readers.clock import Readings, plan_clock, spelled
from fuzzyext.readers.grid import Grid
from fuzzyext.readers.plan import Plan
from fuzzyext.readers.roles import doubtful
from fuzzyext.readers.rows import about, by_channel, joined
from fuzzyext.readers.samples import Samples, counted, listed
from fuzzyext.readers.table import Table
from fuzzyext.readers.times import DAY, read_times


def read_recordings(table: Table, plan: Plan) -> Samples:
    id, time, data = list(plan.id or ()), list(plan.time or ()), list(plan.data or ())
    text, values = table.read(data)
    ids, plan = joined(text[id]), replace(plan, decimal=table.plan.decimal)
    for row in text.index[ids == ""][:1] if id else ():
        raise ValueError(f"row {row} has no id in column `{id[0]}`")
    readings = Readings(ids.categories, ids.codes)
    if time and (plan.order != "file" or table.kinds[time[0]] == Kind.CLOCK):
        forms, readings.times, readings.utc_offsets = read_times(text[time], plan, table.earlier)
        plan = replace(plan, time_format=forms)
    text = text.drop(columns=list({*id, *time} - {plan.label}))
    samples, grid = on_grid(readings, values, plan, table.notes)
    samples.id_name = " ".join(id) if id and table.has_header else "series"
    owners = np.searchsorted(grid.cuts, grid.slots if text.size else [], side="right") - 1
    found = {name: _of_samples(text[name], owners, samples, name == plan.label) for name in text}
    about(samples, pd.DataFrame(found, range(len(samples))), table)
    if plan.layout == "columns":
        return by_column(samples, *by_channel(samples.data, table, data))
    if len(data) > 1 and not plan.columns:
        _check_channels(samples, grid, data)
    return replace(samples, columns=samples.columns or data)


def on_grid(
    readings: Readings, values: np.ndarray, plan: Plan, notes: list
) -> tuple[Samples, Grid]:
    """Each recording, or each window of one, is a series, and each of its values a channel."""
    plan, extent = plan_clock(readings, plan, notes)
    grid = Grid(readings, extent, plan)
    data, lengths = grid.fill(readings, values, notes), np.diff(grid.cuts)
    names, times = readings.names[grid.owners], grid.starts[0] + grid.step * np.arange(max(lengths))
    samples = Samples(None, list(names), notes=notes, plan=plan, steps=grid.as_times(times))
    if np.ptp(lengths) == 0:
        samples.data = data.reshape(len(lengths), lengths[0], -1).transpose(0, 2, 1)
    elif plan.window:  # a short month is padded
        samples.data = np.full((len(lengths), data.shape[1], lengths.max()), np.nan)
        samples.data.transpose(0, 2, 1)[np.arange(lengths.max()) < lengths[:, None]] = data
    else:
        samples.data = [part.T for part in np.split(data, grid.cuts[1:-1])]
    if n_early := int(np.count_nonzero(grid.slots < 0)):
        samples.skipped.append((counted(n_early, "row"), "before the model's start (see --start)"))
    samples.starts, is_timed = grid.as_times(grid.starts), grid.kind != Kind.NUMBER
    if plan.window or np.ptp(grid.starts) > 0:
        samples.steps = grid.as_times(times) - samples.starts[0]
    notes += [f"One step is {spelled(grid.seconds, in_words=True)}."] * is_timed
    if plan.window:
        samples.sources, samples.ids = (
            names,
            list((names + " " + grid.shown(grid.starts)).str.strip()),
        )
        is_days = grid.seconds >= DAY or grid.seconds * lengths[0] % DAY == 0
        return replace(samples, shared_clock=bool(is_timed and is_days)), grid
    is_named = any(map(headings.time_unit, plan.time or ())) or headings.are_time_points(times)
    samples.shared_clock = plan.start != "own" and (grid.seconds >= 60 if is_timed else is_named)
    if np.ptp(extent[0]) > grid.step / 2:
        how = "each has its own start" if plan.start == "own" else "a late start is missing values"
        notes.append(f"The series begin at different times, and {how} (see --start).")
    return samples, grid


def by_column(windows: Samples, data: np.ndarray, channels: list, names: list) -> Samples:
    """Make series of the columns of one recording, whose data is [windows, channels, names, T]."""
    owners = pd.Index(names).repeat(len(windows))
    samples = replace(windows, data=None).take(np.tile(np.arange(len(windows)), len(names)))
    samples.data = data.transpose(2, 0, 1, 3).reshape(len(samples), data.shape[1], -1)
    samples.ids, samples.columns = list((owners + " " + samples.ids).str.strip()), channels
    return replace(samples, sources=None if windows.sources is None else owners)


def _of_samples(
    column: pd.Series, owners: np.ndarray, samples: Samples, is_label: bool
) -> pd.Series:
    """A column's one value in each sample. It has none where the readings disagree."""
    texts = column.cat.categories
    owners, codes = np.divmod(pd.unique(owners * len(texts) + column.cat.codes), len(texts))
    found = pd.Series(texts[codes], owners)[(texts[codes] != "") & (owners >= 0)]
    for i in found.index[found.index.duplicated()][: int(is_label)]:
        raise ValueError(
            f"`{samples.ids[i]}` has both the labels {listed(found[i].iloc[:2])}; pass "
            "--window 1D, or the span over which a label holds"
        )
    return found[~found.index.duplicated(keep=False)]


def _check_channels(samples: Samples, grid: Grid, names: list[str]) -> None:
    """Drop empty columns, and stop at those that describe a whole series or count its steps."""
    low, high = (np.array([f.reduce(x, axis=1) for x in samples.data]) for f in (np.fmin, np.fmax))
    filled = np.flatnonzero(~np.isnan(low).all(axis=0))
    for j in (j for j in filled if names[j] not in (grid.plan.keep or ()) and len(filled) > 1):
        if not (high[:, j] > low[:, j]).any() and np.nanmax(low[:, j]) > np.nanmin(low[:, j]):
            raise doubtful(names[j], "never changes within a series, like a label", "--label")
        if is_even((own := samples.data[0][j, :1000])[~np.isnan(own)], 5):
            raise doubtful(
                names[j], "counts up like a --time", "--ignore" if grid.plan.time else "--time"
            )
    if 0 < len(filled) < len(names):
        samples.data, samples.columns = (
            [x[filled] for x in samples.data],
            [names[j] for j in filled],
        )
