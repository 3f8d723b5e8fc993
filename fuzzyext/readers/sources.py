"""Open text, a workbook, Parquet or a DataFrame as a `Table`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from fuzzyext.readers import text
from fuzzyext.readers.cells import MISSING, Kind, as_cell, kind_of
from fuzzyext.readers.files import open_text, suffix_of
from fuzzyext.readers.header import Head
from fuzzyext.readers.plan import Plan
from fuzzyext.readers.samples import listed
from fuzzyext.readers.table import Table

_PARQUET, _WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".ods")
NOT_TEXT = (None, ".npy", ".npz", *_PARQUET, *_WORKBOOKS)


def open_table(source: Any, plan: Plan, earlier: Plan) -> Table:
    if suffix_of(source) in _PARQUET:  # an index is a column like any other
        import pyarrow.parquet

        stored = pyarrow.parquet.read_table(source)
        source = stored.to_pandas(ignore_metadata=True, strings_to_categorical=True)
    if isinstance(source, pd.DataFrame):
        return _frame_table(source, plan, earlier)
    if suffix_of(source) in _WORKBOOKS:
        name, sheet = _sheet(source, plan.sheet, earlier.sheet)
        plan, rows = replace(plan, sheet=name), _first(sheet.itertuples(index=False))
    else:
        with open_text(source, plan.encoding) as file:
            separator = plan.separator or text.find_separator(list(islice(file, 200)))
        for quotes in (plan.quotes, False):
            with open_text(source, plan.encoding) as file:
                rows = _first(text.split(file, separator, quotes))
            if quotes or not any(text.swallows_rows(c, separator, len(r)) for r in rows for c in r):
                break
        plan = replace(plan, separator=separator, quotes=quotes, sheet=None)
    head = Head([list(map(as_cell, row)) for row in rows], MISSING.union(plan.na_values or ()))
    header, body = head.find(plan.header, earlier)
    names = head.names(header)
    if not names:  # then rows may be of any length
        width = len(rows[0]) if plan.sheet else text.count_cells(source, plan)
        names = [[str(position + 1) for position in range(width)]]
    from_text = partial(text.load, source, body, [names[0], *rows[body:]])
    load = (lambda *_: sheet[body:]) if plan.sheet else from_text
    table = Table(names, rows[body:], load, replace(plan, header=header), earlier)
    table.notes[:0] = [f"Read the sheet `{plan.sheet}`."] if plan.sheet else []
    for i, row in enumerate(head.rows[:body], 1):
        if i not in header and any(row):
            table.skip(i, row, "units" if i > max(header) > 0 else "above the table")
    return table


def _first(rows: Iterable[Any]) -> list[Any]:
    found: list[Any] = []
    for row in islice(rows, 2000):
        found.append(row)
        if len(found) * len(row) > 100_000 and len(found) >= 12:
            break
    return found


def _frame_table(frame: pd.DataFrame, plan: Plan, earlier: Plan) -> Table:
    if frame.index.name or not frame.index.equals(pd.RangeIndex(len(frame))):
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    frame, order = frame.set_axis(pd.RangeIndex(len(frame)) + 1), [1, 2][: frame.columns.nlevels]
    if sorted(plan.header or order) != order or frame.columns.nlevels > 2:
        raise ValueError(
            "its columns have names already, in at most two levels that --header orders"
        )
    levels = (frame.columns.get_level_values(i - 1) for i in plan.header or order)
    header, rows = [list(map(as_cell, level)) for level in levels], frame[:2000].astype(object)
    return Table(header, _first(rows.to_numpy()), lambda *_: frame, plan, earlier)


def _sheet(path: Path, wanted: str | None, earlier: str | None) -> tuple[str, pd.DataFrame]:
    from python_calamine import CalamineError

    as_they_are = {"dtype": object, "keep_default_na": False, "na_values": [""]}
    try:
        sheets = pd.read_excel(path, None, header=None, engine="calamine", **as_they_are)
    except CalamineError as error:
        raise ValueError(f"not a readable workbook ({error})") from error
    if wanted is None:
        corners = {name: sheet.iloc[:100, :50].to_numpy().flat for name, sheet in sheets.items()}
        sizes = {n: sum(kind_of(str(c)) == Kind.NUMBER for c in x) for n, x in corners.items()}
        with_data = [name for name in sheets if 5 * sizes[name] >= max(sizes.values())]
        if len(with_data) > 1 and earlier not in with_data:
            raise ValueError(f"the sheets {listed(with_data)} all hold data; pick one with --sheet")
        wanted = earlier if earlier in with_data else with_data[0]
    if wanted not in sheets:
        raise ValueError(f"there is no sheet `{wanted}`; the sheets are {listed(sheets)}")
    return str(wanted), sheets[wanted].set_axis(sheets[wanted].index + 1)
