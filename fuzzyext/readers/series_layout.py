"""Decide how a table holds its series: one per row, one per column, or one reading per row."""

import re
from pathlib import Path

from fuzzyext.readers import headings
from fuzzyext.readers.cells import Kind
from fuzzyext.readers.roles import Roles
from fuzzyext.readers.samples import listed

_ASK = "pass --layout rows if each row is a series, or --layout columns if each column is"


def settle_layout(roles: Roles, layout: str | None, path: Path) -> str:
    """Give the layout, having filled in the id, time and label columns that it implies."""
    table = roles.table
    if layout in (None, "rows"):
        _take_ucr_label(roles, path)
    shape = headings.common_shape(roles.numeric()) if table.has_header else None
    if layout is None and shape in ("DATE", "CLOCK", "CALENDAR"):
        layout = "rows"
    if layout != "rows" and not roles.time:
        roles.time = [roles.take(name) for name in _time_columns(roles)]
    if layout is None:
        layout = _timed_layout(roles, shape) if roles.time else _untimed_layout(roles, shape)
    if layout == "rows":
        _name_rows(roles)
    elif layout == "long" and roles.id is None:
        _take_series_id(roles, must_be_sure=False)
    elif layout == "columns" and (roles.id or roles.label):
        raise ValueError("with one series per column, there can be no --id or --label column")
    return layout


def _take_ucr_label(roles: Roles, path: Path) -> None:
    """In the UCR archive's files, which have no header, the first column is the class."""
    if roles.table.has_header or roles.label or "1" not in roles.free:
        return
    is_named_so = re.search(r"(?i)_(train|test)\.(tsv|txt)$", path.name)
    if is_named_so or (path.suffix.lower() == ".tsv" and roles.looks_like_label("1")):
        roles.label = roles.take("1")


def _time_columns(roles: Roles) -> list[str]:
    dates, clocks = roles.of_kind(Kind.DATE), roles.of_kind(Kind.CLOCK)
    if len(dates) == len(clocks) == 1:
        days = roles.table.head[dates[0]]
        has_clock = any(":" in day and not day.endswith("00:00:00") for day in days)
        return dates if has_clock else dates + clocks
    found = dates + clocks or roles.hinted("time") or roles.hinted("maybe time")
    if len(found) > 1:
        raise ValueError(f"{listed(found)} may each be the time; pick one with --time")
    return found


def _timed_layout(roles: Roles, shape: str | None) -> str:
    has_id = roles.id is not None or _take_series_id(roles, must_be_sure=True)
    n_columns = len(roles.numeric())
    if headings.names_steps(shape) and n_columns in (24, 48, 96) and not roles.columns:
        raise ValueError(
            f"the {n_columns} columns beside `{roles.time[0]}` may be the steps of a day; {_ASK}"
            + (", or --layout long if they are channels" if has_id else "")
        )
    return "long" if has_id else "columns"


def _untimed_layout(roles: Roles, shape: str | None) -> str:
    table = roles.table
    if not table.has_header:
        if len(table.names) <= 3 and len(table.head["1"]) > 20:
            raise ValueError(f"there is no header; {_ASK}, or name --id and --time by position")
        return "rows"
    if headings.names_steps(shape):
        return "rows"
    roles.find_row_id()
    if roles.id is None and not any(roles.id_candidates()):
        raise ValueError(
            f"found no time column and no ids; name one with --time or --id, or {_ASK}"
        )
    cells = table.head[roles.id] if roles.id else ()
    if roles.id is None or len(set(cells)) < len(cells):
        raise ValueError(
            "ids repeat, but found no time column; name it with --time, or pass --layout long if "
            "the readings are in order, or --layout rows if each row is a series"
        )
    if len(roles.numeric()) < len(cells) and roles.counts_up(roles.id):
        raise ValueError(f"`{roles.id}` may count series or steps; {_ASK}")
    return "rows"


def _take_series_id(roles: Roles, must_be_sure: bool) -> bool:
    """Find the column that says whose each reading is, if there is one."""
    head = roles.table.head
    times = list(zip(*(head[name] for name in roles.time), strict=True))
    times_repeat = len(set(times)) < len(times)
    for rank, group in enumerate(roles.id_candidates()[:3]):
        # Readings have ids that repeat; one that differs in every row names the row.
        group = [name for name in group if len(set(head[name])) < len(head[name]) or times_repeat]
        group = [name for name in group if not roles.counts_up(name) or len(set(times)) == 1]
        varying = [name for name in group if len(set(head[name])) > 1]
        if times_repeat:
            group = varying
        if len(group) > 1:
            raise ValueError(f"{listed(group)} may each name the series; pick one with --id")
        if group and must_be_sure and rank == 2 and varying and not times_repeat:
            raise ValueError(
                f"pass --id {group[0]} if that column names the series, or --layout columns if "
                "each column is a series"
            )
        if group:
            roles.id = roles.take(group[0])
            return True
    return False


def _name_rows(roles: Roles) -> None:
    roles.find_row_id()
    dates = roles.of_kind(Kind.DATE)
    if roles.id is None:
        candidates = [name for group in roles.id_candidates()[:2] for name in group]
        roles.id = roles.take(candidates[0]) if candidates else None
    cells = roles.table.head[roles.id] if roles.id else ()
    if len(set(cells)) < len(cells) and len(dates) == 1 and not roles.time:
        roles.time = [roles.take(dates[0])]
