"""Decide how a table holds its series: one per row, one per column, or one reading per row."""

import re
import shlex
from itertools import combinations

import numpy as np
import pandas as pd

from fuzzyext.readers import headings
from fuzzyext.readers.cells import Kind, as_text
from fuzzyext.readers.plan import Plan
from fuzzyext.readers.roles import Roles
from fuzzyext.readers.samples import listed
from fuzzyext.readers.times import read_times

_ASK = "pass --layout rows if each row is a series, or --layout columns if each column is"


def plan_series(roles: Roles, file_name: str) -> Plan:
    """Settle the layout, and the id, time, label and data columns that it implies."""
    table, earlier = roles.table, roles.table.earlier
    layout = table.plan.layout or _earlier_layout(roles, earlier)
    # In the UCR archive's files, which have no header, the first column is the class.
    if layout in (None, "rows") and not (table.has_header or roles.label) and "1" in roles.free:
        is_named_so = re.search(r"(?i)_(train|test)\.(tsv|txt)", file_name)
        if is_named_so or (".tsv" in file_name.lower() and roles.looks_like_label("1")):
            roles.label = roles.take(["1"])
    shape, has_lists = roles.shape(), Kind.LIST in map(table.kinds.get, roles.numeric())
    layout = layout or ("rows" if has_lists or shape in ("DATE", "CLOCK", "CALENDAR") else None)
    if layout != "rows" and not roles.time:
        roles.time = roles.take(_time_columns(roles, shape))
    is_long = layout == "long" or (layout is None and bool(roles.time))
    if is_long and earlier.data and earlier.layout in (None, "long") and not table.plan.columns:
        roles.columns = roles.take(roles.existing(earlier.data))
    if is_long and not roles.id and (earlier.id or earlier.layout != "long"):
        roles.id = roles.take(_series_id(roles, layout))
    layout = layout or (_timed_layout if roles.time else _untimed_layout)(roles, shape)
    if layout == "rows":
        roles.find_row_id(roles.hinted("maybe time") if headings.names_steps(shape) else [])
        roles.id = roles.id or roles.take(sum(roles.id_candidates()[:2], [])[:1])
    if layout == "columns" and (roles.id or roles.label):
        raise ValueError("with one series per column, there can be no --id or --label column")
    return roles.plan(layout)


def _earlier_layout(roles: Roles, earlier: Plan) -> str | None:
    """The layout of the earlier file, unless this one is plainly laid out otherwise."""
    fits = {
        "long": all(map(roles.table.find, earlier.data or ())),
        "columns": not roles.time or roles.table.n_distinct(*roles.time) > 0.9 * roles.table.n_rows,
        "rows": not roles.of_kind(Kind.DATE, Kind.CLOCK) and not roles.hinted("time", "maybe time"),
    }
    is_alike = fits.get(earlier.layout or "") and bool(roles.time) == bool(earlier.time)
    return earlier.layout if is_alike else None


def _time_columns(roles: Roles, shape: str) -> list[str]:
    table, distinct = roles.table, roles.table.n_distinct
    dates, clocks, texts = (roles.of_kind(kind) for kind in (Kind.DATE, Kind.CLOCK, Kind.TEXT))
    shapes = {name: set(map(headings.shape_of, table.head[name])) for name in texts}
    named = roles.hinted("time") or roles.hinted("maybe time")
    named = named or [n for n in texts if len(shapes[n]) == 1 and headings.names_times(*shapes[n])]
    named = [name for name in named if name not in texts or not headings.names_steps(shape)]
    units = {headings.time_unit(name): name for name in roles.hinted("maybe time")}
    parts = [units[unit] for unit in headings.UNITS if unit in units]
    if len(dates) == 1 and len(clocks) <= 1:
        hours = [units[unit] for unit in ("hour", "minute", "second") if unit in units]
        hours = hours or [n for unit, n in units.items() if not unit and roles.is_whole(n)]
        is_split = distinct(*dates, *hours) >= 2 * distinct(*dates)
        has_clock = any(":" in day and "00:00:00" not in day for day in table.head[dates[0]])
        return dates if has_clock else dates + (clocks or hours * is_split)
    if not dates + clocks and len(parts) > 1 and len({"quarter", "month", "week"} & {*units}) < 2:
        return parts
    if len(found := dates + clocks or named) > 1:
        raise _pick(found, "be the time", f"--time {shlex.quote(max(found, key=distinct))}")
    return found


def _timed_layout(roles: Roles, shape: str) -> str:
    numeric, table = roles.numeric(), roles.table
    has_names = table.n_rows in map(table.n_distinct, roles.of_kind(Kind.TEXT))
    is_timed = headings.names_times(shape) or (shape[:1] in "th" and len(numeric) > 5)
    is_open = len(numeric) in (24, 48, 96) or has_names or is_timed
    if is_open and headings.names_steps(shape) and not roles.columns:
        raise ValueError(
            f"the {len(numeric)} columns beside `{roles.time[0]}` may be the steps of a day; {_ASK}"
            + (", or --layout long if they are channels" if roles.id else "")
        )
    return "long" if roles.id or roles.label else "columns"


def _untimed_layout(roles: Roles, shape: str) -> str:
    table = roles.table
    if not table.has_header and len(table.names) <= 3 and table.n_rows > 20:
        raise ValueError(f"there is no header; {_ASK}, or name --id and --time by position")
    if not table.has_header or headings.names_steps(shape):
        return "rows"
    roles.find_row_id()
    if not roles.id and not any(roles.id_candidates()):
        raise ValueError(f"found no time column and no ids; {_ASK}, or name --time or --id")
    if not roles.id or table.n_distinct(*roles.id) < table.n_rows:
        raise ValueError(
            "ids repeat, but found no time column; name it with --time, or pass --layout long if "
            "the readings are in order, or --layout rows if each row is a series"
        )
    is_tall = len(roles.numeric()) < table.n_rows and roles.counts_up(name := roles.id[0])
    if is_tall or headings.are_years(table.numbers(name := roles.id[0])):
        raise ValueError(
            f"`{name}` may count steps or series; pass --time {shlex.quote(name)} if each column "
            "is a series, or --layout rows if each row is"
        )
    return "rows"


def _series_id(roles: Roles, layout: str | None) -> list[str]:
    """The column that says whose each reading is. One that differs in every row names the row."""
    time, distinct, n_rows = roles.time, roles.table.n_distinct, roles.table.n_rows
    n_times = distinct(*time) if time else n_rows
    groups = [[n for n in g if distinct(n) < n_rows or n_times == 1] for g in roles.id_candidates()]
    if n_times > 0.75 * n_rows:
        named = groups[0] or groups[1] or [n for n in groups[2] if _is_id(roles, n, layout)][:1]
        if len(named) > 1:
            raise _pick(named, "name the series", f"--id {shlex.quote(named[0])}")
        return named
    # Times repeat, so an id has to tell the readings of one time apart.
    names = [n for n in dict.fromkeys(sum(groups[:3], [])) if distinct(n, *time) > n_times]
    choices = [list(choice) for k in (1, 2, 3) for choice in combinations(names[:6], k)]
    whole = [[n] for n in roles.numeric()[:20] if roles.is_whole(n) and 2 * distinct(n) <= n_rows]
    choices += [c for c in whole if distinct(*c, *time) == n_rows and len(roles.numeric()) > 1]
    most = max(1.2 * n_times, 0, *(distinct(*choice, *time) for choice in choices))
    best, *others = [c for c in choices if distinct(*c, *time) > 0.9 * most] or [[]]
    best = sorted(best, key=roles.free.index)
    if best[1:] or not set(best) <= set(names):
        raise ValueError(
            f"times repeat; pass --id {shlex.join(best)} if that names the series, or give all "
            "parts of the time with --time"
        )
    rivals = [
        n
        for group in groups[:2]
        if set(best) & set(group)
        for n in group
        if [n] in others and [n] != best
    ]
    if rivals:
        raise _pick(best + rivals, "name the series", f"--id {shlex.join(best)}")
    return best or [name for name in groups[0] + groups[1] if distinct(name) == 1][:1]


def _is_id(roles: Roles, name: str, layout: str | None) -> bool:
    """Whether a column of text names recordings or remarks on readings. All rows count."""
    frame = roles.table.load(roles.numeric()).dropna(subset=roles.numeric(), how="all")
    text = pd.DataFrame({column: as_text(frame[column]) for column in (name, *roles.time)})
    changes = np.flatnonzero(np.diff(text[name].cat.codes))
    is_blocks = len(changes) < text[name].nunique()
    if not len(changes) or not roles.time:
        return is_blocks and len(changes) > 0
    times = read_times(text[roles.time], roles.table.plan, roles.table.earlier)[1]
    gaps = np.diff(times) / (np.median(np.diff(times[:2000])) or 1)
    is_remark = 0 < np.median(gaps[changes]) < 1.5  # the time runs on where the text changes
    if is_remark and layout is None:
        raise ValueError(
            f"pass --ignore {shlex.quote(name)} if that column is a remark on each reading, --id "
            f"{shlex.quote(name)} if it names the series, or --layout columns"
        )
    return not is_remark


def _pick(names: list[str], role: str, likeliest: str) -> ValueError:
    return ValueError(f"{listed(names)} may each {role}; pass {likeliest}, or another")
