"""Read time series."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext import axes
from fuzzyext.readers import arrays, headings, tagged
from fuzzyext.readers.cells import as_text
from fuzzyext.readers.clock import Readings
from fuzzyext.readers.files import reading, suffix_of
from fuzzyext.readers.layout import plan_series
from fuzzyext.readers.plan import CLOCK_OPTIONS, Options, Plan
from fuzzyext.readers.recordings import by_column, on_grid, read_recordings
from fuzzyext.readers.roles import Roles
from fuzzyext.readers.rows import by_channel, read_rows
from fuzzyext.readers.samples import Samples, counted
from fuzzyext.readers.table import Table
from fuzzyext.readers.times import read_times

_LAYOUTS = {"rows": " (one per row)", "columns": " (one per column)", "long": " (in long form)"}


def read_series(path: Any, *, like: dict[str, Any] | None = None, **options: Any) -> Samples:
    """Read series from a file or a DataFrame. What can be read in two ways raises a ValueError.

    Parameters
    ----------
    path : path or DataFrame
        A table with one series per row, one per column, or one reading per row; or an array.
    like : dict, optional
        The ``settings`` of an earlier read, to get the same channels, clock and windows.
    **options
        See `Options`.

    Examples
    --------
    >>> import pandas as pd
    >>> from fuzzyext.readers import read_series
    >>> load = pd.DataFrame({"site": [*"aaabb"], "time": [1, 2, 3, 1, 3], "kw": [7, 5, 6, 2, 4]})
    >>> read_series(load).data[:, 0]
    array([[ 7.,  5.,  6.],
           [ 2., nan,  4.]])
    """
    given, earlier = Options(**options), Plan.from_settings(like)
    with reading(path) as source:
        if suffix_of(source) in arrays.SUFFIXES:
            samples = arrays.read_series(source, given, earlier)
        else:
            roles = Roles(table := tagged.open_any(source, earlier.with_options(given), earlier))
            plan = plan_series(roles, source.name if suffix_of(source) is not None else "")
            samples = (_in_rows if plan.layout == "rows" else read_recordings)(table, plan)
            roles.account(samples)
        if samples.starts is None:
            given.refuse(CLOCK_OPTIONS, "series that have no time column or dates as headings")
        elif samples.plan.layout == "rows" and not samples.plan.binned:
            given.refuse(["repeats"], "one series per row: each row is a sample of its own")
        return _finished(_windowed(samples) if samples.starts is None else samples)


def _in_rows(table: Table, plan: Plan) -> Samples:
    samples, earlier = read_rows(table, plan), table.earlier
    if samples.data.dtype == object:  # each list is a channel
        return replace(
            samples,
            data=[
                pd.DataFrame(list(row)).to_numpy() if len(row) > 1 else row[0][None]
                for row in samples.data
            ],
        )
    values, channels, titles = by_channel(samples.data, table, samples.columns)
    shapes, steps = set(map(headings.shape_of, titles)), pd.Index(titles)
    if shapes == {"DATE"} and plan.order != "file":  # readings in time: an absent column is a gap
        dates = pd.DataFrame({"the header": as_text(pd.Series(titles))})
        forms, times, offsets = read_times(dates, samples.plan, earlier)
        readings = Readings(pd.Index([""]), np.zeros(len(titles), int), times, offsets)
        plan = replace(samples.plan, time_format=forms)
        windows, _ = on_grid(readings, values.reshape(-1, len(titles)).T, plan, samples.notes)
        data = windows.data.reshape(len(windows), *values.shape[:2], -1).swapaxes(1, 2)
        own = replace(samples, data=None).take(np.arange(len(samples)).repeat(len(windows)))
        found = by_column(windows, data, channels, list(map(str, samples.ids)))
        return replace(found, id_name=own.id_name, labels=own.labels, extra=own.extra)
    names = pd.Index(samples.columns)
    order = headings.true_order(titles) if table.has_header and not plan.columns else None
    if (
        table.has_header
        and earlier.layout == "rows"
        and not (plan.columns or earlier.header == [0])
    ):
        # A later file may lack some steps, or have them in another order.
        order = names.get_indexer(earlier.data) if names.isin(earlier.data or ()).all() else order
    if order is not None and not channels and list(order) != list(range(len(names))):
        values, steps = np.where(order < 0, np.nan, values[..., order]), names[order]
        steps = pd.Index(earlier.data) if (order < 0).any() else steps
        samples.notes.append(f"The steps are put in order, from `{steps[0]}` to `{steps[-1]}`.")
        samples.plan = replace(samples.plan, data=list(steps))
    samples = replace(
        samples, data=values, columns=channels, steps=steps if table.has_header else None
    )
    is_named = headings.names_times(headings.common_shape(titles))
    return replace(
        samples, shared_clock=is_named or headings.are_time_points(headings.numbers_in(steps))
    )


def _windowed(samples: Samples) -> Samples:
    """For series without times: a window is a number of steps."""
    if not samples.plan.window:
        return samples
    codes = np.repeat(np.arange(len(samples)), [series.shape[1] for series in samples.data])
    readings = Readings(pd.Index(samples.ids).astype(str), codes)
    values = np.concatenate([series.T for series in samples.data], dtype=float)
    found, grid = on_grid(readings, values, Plan(window=samples.plan.window), [])
    own = {name: getattr(found, name) for name in ("data", "ids", "steps", "starts", "sources")}
    return replace(replace(samples, data=None).take(grid.owners), **own, shared_clock=False)


def _finished(samples: Samples) -> Samples:
    """Leave out series that have no values, and sum up."""
    data = samples.data
    is_ragged = isinstance(data, list) and len({series.shape for series in data}) > 1
    samples.data = data = data if is_ragged else np.asanyarray(data)
    parts, n_gaps = [], 0
    for x in (x[None] for x in data) if is_ragged else np.array_split(data, data.size // 2**20 + 1):
        is_gap = np.isnan(x)
        known = ~is_gap.all(axis=1)
        own = (x.shape[2] - known[:, ::-1].argmax(axis=1)) * known.any(axis=1)
        n_gaps += np.count_nonzero(is_gap) - x.shape[1] * (x.shape[2] - own).sum()
        parts.append(np.where(np.isinf(x).any(axis=(1, 2)), -1, own))
    for i in np.flatnonzero((lengths := np.concatenate(parts)) < 0)[:1]:
        raise ValueError(f"series `{samples.ids[i]}` holds an infinite value; see --na-values")
    if samples.sources is None:
        samples = samples.without(lengths == 0, "no values")
    elif not lengths.all():  # a window that no reading falls into was never a sample
        names = samples.sources.difference(samples.sources[lengths > 0], sort=False)
        samples.skipped += [(name, "no values") for name in names]
        samples.notes.append(f"{counted(int((lengths == 0).sum()), 'window')} had no values.")
        samples = samples.take(np.flatnonzero(lengths))
    lengths = lengths[lengths > 0]
    if not len(lengths):
        raise ValueError("no series has any values")
    if isinstance(data := samples.data, np.ndarray):
        samples.data = data = data[..., : lengths.max()]
        is_odd = axes.series_channels_last([data.shape[1:]]) is not False
        samples.data = axes.channels_first(data) if is_odd else data
    samples.steps = None if samples.steps is None else samples.steps[: lengths.max()]
    samples.notes += [f"The series have {counted(n_gaps, 'missing value')}."] * bool(n_gaps)
    shortest = f"{lengths.min():,} to " if lengths.min() < lengths.max() else ""
    size = f"{len(samples):,} series, {shortest}{counted(lengths.max(), 'step')}"
    plan, n_channels = samples.plan, len(samples.data[0])
    columns = samples.columns if plan.layout == "long" else plan.data
    samples.plan = replace(plan, data=columns, n_channels=n_channels)
    layout = _LAYOUTS[plan.layout] if plan.layout else ""
    return samples.summed_up(f"{size}, {counted(n_channels, 'channel')}", layout)
