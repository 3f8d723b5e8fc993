"""Tell titles, column names and units from data, by what the columns hold further down."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.readers import headings
from fuzzyext.readers.cells import VALUES, Kind, column_kind, is_even, kind_of, numbers_among
from fuzzyext.readers.plan import Plan

_COLUMNS_EXAMINED = 200


class Head:
    """The first rows of a text file or a sheet. Rows count from 0, but from 1 in `header`."""

    def __init__(self, rows: list[list[str]], missing: frozenset[str]) -> None:
        self.rows, self._missing = rows, missing
        self._filled = [i for i, row in enumerate(rows) if any(row)]
        if not self._filled:
            raise ValueError("the file is empty")
        counts = [sum(kind_of(cell) in VALUES for cell in rows[i][:20]) for i in self._filled]
        rich = np.compress(2 * np.array(counts) > np.quantile(counts, 0.8), self._filled).tolist()
        lower = (rich or self._filled)[len(rich) // 2 :]  # well clear of titles and legends
        columns = zip_longest(*(rows[i][:_COLUMNS_EXAMINED] for i in lower), fillvalue="")
        self._kinds = [column_kind(column, missing) for column in columns]
        self._valued = [j for j, kind in enumerate(self._kinds) if kind in VALUES]
        if not self._valued:
            raise ValueError("found no rows of numbers")
        self._usual_fits = np.median([self._compare(i)[0] for i in lower[:50]])
        self._align_names(int(np.median([len(rows[i]) for i in lower])))

    def find(self, given: Sequence[int] | None, earlier: Plan) -> tuple[list[int], int]:
        """Give the rows of the header, [0] if there is none, and where the data begins."""
        if given is not None and not (len(given) <= 2 and set(given) <= {*range(len(self.rows))}):
            raise ValueError(f"--header takes one or two of the first {len(self.rows) - 1} rows")
        self._earlier, first = earlier, self._first_data()
        header = list(given or self._header(first))
        if header == [0]:
            short = [i for i in self._filled if i < first and self._compare(i)[0]]
            return header, min([first, *short])
        below = [i for i in self._filled if i >= max(header)]
        return header, next((i for i in below if not self._is_units(i, header)), len(self.rows))

    def names(self, header: list[int]) -> list[list[str]]:
        """The headings in each row of the header."""
        if len(header) == 1:
            return [self.rows[header[0] - 1]] if header[0] else []
        upper, (lower, below) = self.rows[min(header) - 1], self.rows[max(header) - 1 :][:2]
        upper, lower = _filled_forward(upper + [""] * (len(lower) - len(upper))), list(lower)
        if any(below) and not any(below[1:]):
            upper[0] = lower[0] = below.pop(0)  # pandas gives the name of the index a row
        return [upper, lower] if header[0] < header[1] else [lower, upper]

    def _cells(self, i: int) -> list[str]:
        """The cells of a row that stand in columns of values."""
        return [self.rows[i][j] if j < len(self.rows[i]) else "" for j in self._valued]

    def _compare(self, i: int) -> tuple[int, int]:
        """Count the cells of a row that fit their column of values, and those that do not."""
        found = [kind_of(cell, self._missing) for cell in self._cells(i)]
        fits = sum(kind == self._kinds[j] for kind, j in zip(found, self._valued, strict=True))
        return fits, sum(kind != Kind.EMPTY for kind in found) - fits

    def _is_data(self, i: int) -> bool:
        fits, misfits = self._compare(i)
        return fits > misfits and bool(2 * fits > self._usual_fits)

    def _is_names(self, i: int) -> bool:
        return 2 * self._compare(i)[1] >= len(self._valued)

    def _align_names(self, width: int) -> None:
        """R gives its row names no heading, and NumPy puts a # before the headings."""
        for i, below in zip(self._filled[:100], self._filled[1:], strict=False):
            row, after = self.rows[i], self.rows[below]
            if row[0] == "#" and len(row) == width + 1:
                del row[0]
            elif len(row) == width - 1 and len(after) == width and self._is_data(below):
                body = [self.rows[k] for k in self._filled if k > i]
                names, is_text = [cells[0] for cells in body], self._kinds[0] == Kind.TEXT
                is_named = is_text and not headings.role_of(row[0]) or names[:2] == ["1", "2"]
                is_heading = {kind_of(cell) == Kind.NUMBER for cell in row} in ({False}, {is_text})
                is_full = all(len(cells) == width for cells in body) and any(c[-1] for c in body)
                if is_named and is_heading and is_full and len(set(names)) == len(names):
                    row.insert(0, "")
            if self._is_data(i):
                return

    def _first_data(self) -> int:
        data = [i for i in self._filled[:300] if self._is_data(i)] or self._filled[-1:]
        # Export details may hold a few numbers. Then the table comes after a break, with names.
        for i in (i for i in self._filled if data[0] < i < data[-1] and i not in data):
            n_data, n_above = sum(k < i for k in data), self._filled.index(i)
            is_preamble = 2 * n_data < n_above or not any(map(self._is_names, range(i)))
            is_set_off = sum(map(bool, self.rows[i - 1])) < 2 and 2 * n_data < len(data)
            if is_preamble and is_set_off and len(set(self._cells(i))) == self._compare(i)[1]:
                return next(k for k in data if k > i)
        return data[0]

    def _header(self, first: int) -> list[int]:
        above = [i for i in self._filled if i < first]
        for i in above:
            if not self._compare(i)[0] and (levels := self._two_levels(i)):
                return levels
        named = [i for i in above if self._is_names(i)]
        best = max(named, key=lambda i: self._worth(i, named), default=None)
        is_whole = best is not None and 2 * self._worth(best, named)[0] > len(self._valued)
        if not is_whole and self._numbers_are_names(first):
            return [first + 1]
        if best is None:
            return [0]
        cells = self._cells(best)
        if len(set(cells)) == 1 < len(cells) or (numbers_among(cells) % 1 > 0).any():
            return self._ask(f"row {best + 1} may be data or column names", [0], [best + 1])
        is_ordered, is_rounder = self._traits(first)[1:]
        if is_ordered and self._kinds[0] == Kind.TEXT and first == above[-1] + 1:
            if "time" in headings.role_of(self.rows[first][0]):
                return [best + 1, first + 1]
            if is_rounder and len(cells) >= 4:
                doubt = f"row {first + 1} may hold the times of the steps, or a sample"
                return self._ask(doubt, [best + 1, first + 1], [best + 1])
        return [best + 1]

    def _worth(self, i: int, rivals: list[int]) -> tuple[int, bool, bool]:
        """Names are many and distinct, where units and group names repeat or leave gaps."""
        names = {cell for cell in self._cells(i) if cell and cell[0] not in "(["}
        is_title = any(sum(map(bool, row)) < 2 for row in self.rows[i + 1 : rivals[-1]])
        return len(names), not is_title, any(map(headings.role_of, self.rows[i][:20]))

    def _two_levels(self, i: int) -> list[int]:
        """This row and the next, if they name each column together: a quantity and a place."""
        numeric = [j for j in self._valued if self._kinds[j] == Kind.NUMBER]
        above, below, index = (row + [""] * len(self._kinds) for row in [*self.rows, []][i : i + 3])
        upper, lower = ([row[j] for j in numeric] for row in (_filled_forward(above), below))
        counts = len(set(upper)), len(set(lower))
        is_grid = min(counts) > 1 and max(counts) < len(numeric) and all(lower)
        is_single = min(counts) == 1 and headings.role_of(index[0]) and not any(index[1:])
        if len(set(zip(upper, lower, strict=True))) < len(numeric) or not (is_grid or is_single):
            return []
        upper_names, lower_names = (
            headings.role_of(row[0]) in ("id", "maybe id", "maybe time")
            or headings.names_times(headings.common_shape(level))
            for row, level in ((above, upper), (below, lower))
        )
        down, up = [i + 1, i + 2], [i + 2, i + 1]
        if upper_names != lower_names or is_single:
            return up if upper_names > lower_names else down
        doubt = f"rows {i + 1} and {i + 2} both name the columns, and the channels' row comes first"
        return self._ask(doubt, *((down, up) if counts[0] <= counts[1] else (up, down)))

    def _is_units(self, i: int, header: list[int]) -> bool:
        """Whether a row below the header cannot be a sample."""
        fits, misfits = self._compare(i)
        if fits or not misfits:
            return len(header) == 2 and i == max(header) and not any(self.rows[i][1:])
        names = [c for c, kind in zip(self.rows[i], self._kinds, strict=False) if kind == Kind.TEXT]
        is_nameless = names and all(re.fullmatch(r"(?i)|units?|[(\[].*", name) for name in names)
        lacks_time = Kind.DATE in self._kinds or Kind.CLOCK in self._kinds
        n_units = sum(map(headings.is_unit, self._cells(i)))
        return bool(is_nameless or lacks_time or 2 * n_units >= misfits)

    def _traits(self, i: int) -> tuple[list[np.ndarray], bool, bool]:
        """A row's numbers and those of the next rows; whether its own are in order, and rounder."""
        rows = [self._cells(k) for k in self._filled if k >= i][:20]
        own, *others = map(numbers_among, rows)
        gaps, n_finer = np.diff(own), sum(_digits(x) > _digits(own) for x in others)
        is_rounder = n_finer >= max(0.75 * len(others), 1)
        is_count = len(own) > (3 if is_rounder or (gaps == 1).sum() == len(gaps) - 1 else 6)
        wraps = is_count and (gaps < 0).sum() == 1 and own[-1] < own[0]  # as weeks 51, 52, 1 do
        is_ordered = (gaps >= 0).all() or (gaps < 0).all() or wraps
        return [own, *others], len(set(own)) >= 3 and bool(is_ordered), is_rounder

    def _numbers_are_names(self, i: int) -> bool:
        """Decide whether a first row that is mostly numbers (hours, years, meters) is a header."""
        row, misfits, earlier = self.rows[i], self._compare(i)[1], self._earlier
        (own, *others), is_ordered, is_rounder = self._traits(i)
        known = {*(earlier.data or ()), *(earlier.time or ())}
        below = {cell for k in self._filled if k > i for cell in self.rows[k][:3]}
        words = (cell for cell in set(row[:3]) - below if not any(map(str.isdigit, cell)))
        is_labelled = any(map(headings.role_of, words))
        is_whole, has_names = not _digits(own), self._kinds[0] == Kind.TEXT
        if earlier.header and earlier.header != [0] and known and known <= set(row):
            return True
        if (is_labelled and (is_whole or is_ordered or misfits)) or (misfits and is_ordered):
            return True
        if not others or (earlier.header == [0] and not misfits):
            return False

        def stands_out(test: Any) -> bool:
            return test(own) and 4 * sum(map(test, others)) <= len(others)

        has_corner = not row[0] and len(below) > 1 or (misfits and self._kinds[0] != Kind.NUMBER)
        if (
            (stands_out(headings.are_years) and len(set(own)) == len(own))
            or (stands_out(is_even) and len(own) >= 4)
            or (is_whole and is_rounder and len(own) > 1 and list(own) == list(range(len(own))))
            or (is_whole and is_rounder and is_ordered and (has_names or len(own) >= 4))
            or (has_corner and (is_ordered or is_whole and self._kinds[0] != Kind.TEXT and misfits))
        ):
            return True
        is_sorted = stands_out(lambda x: (np.diff(x) > 0).all() or (np.diff(x) < 0).all())
        if (
            misfits
            or (is_whole and (is_rounder or has_corner) and len(set(own)) == len(own) >= 3)
            or (is_ordered and len(own) >= 4 and (is_rounder or has_names and is_whole))
            or (is_sorted and len(own) >= 7)
        ):
            return self._ask(f"row {i + 1} may be column names or data", [i + 1], [0]) != [0]
        return False

    def _ask(self, doubt: str, *answers: list[int]) -> list[int]:
        if self._earlier.header in answers:
            return list(self._earlier.header or ())
        options = (" ".join(["--header", *map(str, answer)]) for answer in answers)
        raise ValueError(f"{doubt}; pass {' or '.join(options)}")


def _filled_forward(row: list[str]) -> list[str]:
    """A merged cell is saved as its text and then empty cells."""
    return pd.Series(row).replace("", None).ffill().fillna("").tolist()


def _digits(values: np.ndarray) -> int:
    """How many decimals it takes to write the values."""
    return next((n for n in range(6) if np.array_equal(values, values.round(n))), 6)
