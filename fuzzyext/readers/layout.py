"""Find the table in the first rows of a text file or a sheet: its separator, header and body."""

import csv
from collections.abc import Collection, Iterable
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from fuzzyext.readers import headings
from fuzzyext.readers.cells import Kind, column_kind, kind_of, number

_VALUES = (Kind.NUMBER, Kind.DATE, Kind.CLOCK)
_COLUMNS_EXAMINED = 200


class Layout(NamedTuple):
    header: int | None  # the row of column names, from 0
    body: int  # the first row of data


def split(lines: Iterable[str], separator: str) -> Iterable[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_separator(lines: list[str]) -> str:
    """Of the separators that split most lines, take the one that lays bare the most values."""
    lines = [line[:2000] for line in lines if line.strip()]

    def score(separator: str) -> int:
        rows = list(split(lines, separator))
        if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
            return -1
        return sum(len(cell) for row in rows for cell in row if kind_of(cell) in _VALUES)

    return max(",;\t| ", key=score)


def find_layout(rows: list[list[str]], missing: Collection[str], header: int | None) -> Layout:
    """Tell titles, column names and units from data by what the columns hold further down."""
    rows = [row[:_COLUMNS_EXAMINED] for row in rows]
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        raise ValueError("the file is empty")
    lower = [rows[i] for i in filled[len(filled) // 2 :]]
    kinds = [column_kind(column, missing) for column in zip_longest(*lower, fillvalue="")]
    n_value_columns = sum(kind in _VALUES for kind in kinds)
    if not n_value_columns:
        raise ValueError("found no rows of numbers")

    def compare(i: int) -> tuple[int, int]:
        """Count the cells of a row that fit their column of values, and those that do not."""
        pairs = zip(rows[i], kinds, strict=False)
        found = [(kind_of(cell, missing), kind) for cell, kind in pairs if kind in _VALUES]
        fits = sum(actual == kind for actual, kind in found)
        return fits, sum(actual != Kind.EMPTY for actual, _ in found) - fits

    def with_header(row: int) -> Layout:
        below = [i for i in filled if i > row]
        has_units = len(below) > 1 and compare(below[0])[0] == 0 and compare(below[0])[1] > 0
        return Layout(row, below[0] + 1 if has_units else row + 1)

    if header is not None:
        if not 0 <= header <= len(rows):
            raise ValueError(f"--header {header} is not one of the first {len(rows)} rows")
        if header:
            return with_header(header - 1)

    usual_fits = np.median([compare(i)[0] for i in filled[len(filled) // 2 :][:50]])

    def is_data(i: int) -> bool:
        fits, misfits = compare(i)
        return fits > misfits and bool(2 * fits > usual_fits)

    first = next((i for i in filled if is_data(i)), filled[-1])
    above = [i for i in filled if i < first]
    if header is None:
        named = [i for i in above if 2 * compare(i)[1] >= n_value_columns]
        best = max(named, key=lambda i: _worth_as_names(rows[i]), default=None)
        is_whole = best is not None and 2 * len(set(rows[best]) - {""}) > n_value_columns
        if best is not None and is_whole:
            return with_header(best)
        following = [rows[i] for i in filled if i > first][:20]
        if _numbers_are_names(rows[first], following, kinds, compare(first)[1], first):
            return with_header(first)
        if best is not None:
            return with_header(best)
    short_rows = [i for i in above if compare(i)[0] > compare(i)[1] == 0]
    return Layout(None, min([first, *short_rows]))


def _worth_as_names(row: list[str]) -> tuple[int, int]:
    """Names are many and distinct, where units and group names repeat or leave gaps."""
    names = {cell for cell in row if cell and not headings.is_unit(cell)}
    return len(names), sum(headings.role_of(name) is not None for name in names)


def _numbers_are_names(
    row: list[str], following: list[list[str]], kinds: list[Kind], misfits: int, index: int
) -> bool:
    """Decide whether a first row that is mostly numbers (hours, years, meters) is a header."""
    if any(headings.role_of(cell) for cell in row if cell):
        labelled = any(
            headings.role_of(cell) and all(other[j : j + 1] != [cell] for other in following)
            for j, cell in enumerate(row)
            if cell and not any(map(str.isdigit, cell))
        )
        if labelled:
            return True

    def gaps(cells: list[str]) -> np.ndarray:
        pairs = zip(cells, kinds, strict=False)
        numeric = [cell for cell, kind in pairs if kind == Kind.NUMBER]
        values = [number(cell.replace(",", "."), ".") for cell in numeric]
        return np.diff([value for value in values if value is not None and np.isfinite(value)])

    def is_ordered(cells: list[str]) -> bool:
        steps = gaps(cells)
        return len(steps) > 0 and bool((steps > 0).all() or (steps < 0).all())

    def is_even(cells: list[str]) -> bool:
        steps = gaps(cells)
        return is_ordered(cells) and bool(np.allclose(steps, steps[0], rtol=1e-3))

    # pandas numbers its columns from 0, and whole numbers stand out above fractions.
    n_numbers = len(gaps(row)) + 1
    if (
        n_numbers > 1
        and row[-n_numbers:] == list(map(str, range(n_numbers)))
        and any("." in cell for line in following for cell in line)
    ):
        return True
    stands_out = is_even(row) and 4 * sum(map(is_even, following)) <= len(following)
    if stands_out and (n_numbers >= 4 or misfits):
        return True
    ordered = is_ordered(row) and 2 * sum(map(is_ordered, following)) <= len(following)
    if ordered and (misfits or not row[0]):
        return True
    if misfits or (ordered and len(gaps(row)) >= 8):
        raise ValueError(
            f"row {index + 1} may be column names or data; pass --header {index + 1} or --header 0"
        )
    return False
