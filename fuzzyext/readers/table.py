"""A table from any source: its first rows to decide by, and the means to read all of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.readers import cells, footer
from fuzzyext.readers.cells import Kind, as_cell
from fuzzyext.readers.plan import Plan


class Table:
    """`load(plan, positions of text columns, missing)` gives all rows, by their number from 1."""

    def __init__(self, header: list, rows: list, load: Callable, plan: Plan, earlier: Plan) -> None:
        self.plan, self.earlier, self._load = plan, earlier, load
        self.has_header = plan.header != [0]
        self.missing = cells.MISSING.union(plan.na_values or ())
        self.notes = [] if self.has_header else ["There is no header, so columns go by position."]
        self.skipped: list[tuple[str, str]] = []
        head = footer.plain_rows([list(map(as_cell, row)) for row in rows])
        if not head:
            raise ValueError("the table has no rows of data")
        columns = [column[1:] for column in zip_longest(header[-1], *head, fillvalue="")]
        kinds = [cells.column_kind(column, self.missing) for column in columns]
        self.headings = _headings(header, kinds)
        self.names, self.n_rows = list(self.headings), len(head)
        self.head = dict(zip(self.names, columns, strict=False))
        self.kinds = dict(zip(self.names, kinds, strict=False))
        self.numbers = cache(lambda name: cells.numbers_among(self.head[name], self.plan.decimal))
        numeric = [j for j, kind in enumerate(kinds) if kind == Kind.NUMBER][:200]
        self._settle_decimal(row[j] for row in rows for j in numeric if j < len(row))

    def find(self, name: str) -> str | None:
        """The column with this heading, in any letter case, or at this position from 1."""
        if (wanted := cells.tidy(str(name))) in self.head:
            return wanted
        alike = [known for known in self.names if known.casefold() == wanted.casefold()]
        if not alike and wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return self.names[int(wanted) - 1]
        return alike[0] if alike else None

    def n_distinct(self, *names: str) -> int:
        """How many of the first rows these columns tell apart."""
        return len(set(zip(*(self.head[name] for name in names), strict=True)))

    def skip(self, number: int, row: Sequence[Any], reason: str) -> None:
        text = ", ".join(filter(None, map(as_cell, row[:20])))
        self.skipped.append((f"row {number}", f"{reason}: {text[:50]}{'…' * (len(text) > 50)}"))

    def load(self, data: Sequence[str]) -> pd.DataFrame:
        """All rows that are not empty, with all but these columns as text."""
        numeric = {name for name in data if self.kinds[name] in (Kind.NUMBER, Kind.EMPTY)}
        text = {j for j, name in enumerate(self.names) if name not in numeric}
        frame = self._load(self.plan, text, self.missing)
        frame = frame.set_axis([*self.names, *range(len(self.names), frame.shape[1])], axis=1)
        is_empty = _is_blank(frame.iloc[:, :1])
        is_empty[is_empty] = _is_blank(frame[is_empty])
        return frame[~is_empty] if is_empty.any() else frame

    def read(self, data: Sequence[str]) -> tuple[pd.DataFrame, np.ndarray]:
        """The other columns as text, and the data [n, columns], without totals and footnotes."""
        frame = self.load(data)
        words = frame[[n for n in data if self.kinds[n] != Kind.LIST]].select_dtypes(
            exclude="number"
        )
        self._settle_decimal(
            cell for _, column in words.items() for cell in column.dropna().unique()
        )
        for number, row, reason in footer.find(frame, self.kinds, data, self._values):
            self.skip(number, row, reason)
            frame = frame.drop(number)
        for row in frame.index[np.flatnonzero(~_is_blank(frame.iloc[:, len(self.names) :]))[:1]]:
            raise ValueError(f"row {row} has more cells than the {len(self.names)} of the header")
        others = [name for name in frame.columns.difference(data, sort=False) if name in self.head]
        text = {
            name: cells.as_text(frame[name]) for name in others if self.kinds[name] != Kind.LIST
        }
        return pd.DataFrame(text, frame.index, copy=False), self._values(frame[data])

    def _values(self, frame: pd.DataFrame) -> np.ndarray:
        if Kind.LIST in map(self.kinds.get, frame):
            return frame.apply(cells.to_lists, args=(self.missing, self.plan.na_values)).to_numpy()
        words = frame.select_dtypes(exclude="number").items()
        numbers = {n: cells.to_numbers(x, self.plan.decimal or ".", self.missing) for n, x in words}
        values = frame.assign(**numbers).to_numpy(float, na_value=np.nan)
        values = cells.without_sentinels(values, self.plan.na_values)
        for i, j in np.argwhere(np.isinf(values))[:1]:
            raise ValueError(
                f"row {frame.index[i]}, column `{frame.columns[j]}` is infinite; "
                "pass --na-values inf to treat that as a missing value"
            )
        return values

    def _settle_decimal(self, found: Iterable[Any]) -> None:
        """Where the first rows hold only whole numbers, the rest of the file decides."""
        if self.plan.decimal is None:
            mark = cells.decimal_mark(found, self.plan.separator, self.earlier.decimal)
            self.plan = replace(self.plan, decimal=mark)


def _is_blank(frame: pd.DataFrame) -> np.ndarray:
    is_blank = frame.select_dtypes("number").isna().to_numpy().all(axis=1)
    for _, column in frame.select_dtypes(exclude="number").items():
        is_blank &= (column.isna() | column.isin([""])).to_numpy()
    return is_blank


def _headings(header: list[list[str]], kinds: list[Kind]) -> dict[str, tuple[str, str]]:
    """A name of its own for each column, with its channel and the title of its series or step."""
    pairs = list(zip_longest(header[0], header[-1], fillvalue=""))
    numeric = [pair for pair, kind in zip(pairs, kinds, strict=False) if kind == Kind.NUMBER]
    uppers, lowers = ({pair[level] for pair in numeric} for level in (0, 1))
    has_channels = len(header) > 1 and (len(uppers) < len(numeric) or len(lowers) == 1)
    found: dict[str, tuple[str, str]] = {}
    for position, (upper, lower) in enumerate(pairs, 1):
        name = f"{upper} {lower}".strip() if has_channels and upper != lower else upper or lower
        name = f"{name} ({position})" if name in found else name or f"unnamed {position}"
        found[name] = (upper, lower) if has_channels else ("", lower or name)
    return found
