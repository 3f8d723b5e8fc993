"""What a cell of text holds, and the numbers in a column of such cells."""

import enum
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

MISSING = frozenset(
    ["", "-", "--", "?", ".", "NA", "na", "N/A", "n/a", "n.a.", "<NA>", "NaN", "nan", "NAN", "-nan"]
    + ["NaT", "NULL", "null", "None", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"]
)
Kind = enum.Enum("Kind", "NUMBER DATE CLOCK LIST TEXT EMPTY")
VALUES = (Kind.NUMBER, Kind.DATE, Kind.CLOCK, Kind.LIST)


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?|inf|infinity"
    unit = r" ?[$€£¥%]? ?"
    return re.compile(rf"(?i)[-+(]?{unit}-?(?P<digits>{digits}){unit}[-)]?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
_YEAR = r"(?:1[89]|2[01])\d\d"
PERIOD = re.compile(  # a quarter, half, month or week of a year, either way round
    rf"(?i)(?:FY ?)?(?P<y>{_YEAR})[-/ _.:]?(?P<unit>[QHSMW]|wk|week) ?(?P<n>\d\d?)"
    rf"|(?P<unit2>[QHW]|wk|week) ?(?P<n2>\d\d?)[-/ ,']+(?:FY ?)?(?P<y2>{_YEAR}|\d\d)"
    rf"|(?P<n3>[1-4])(?P<unit3>Q)[- ']?(?P<y3>{_YEAR}|\d\d)"
)
CLOCK = re.compile(r"(?i)(?:(\d+) days?,? )?(\d{1,3}):(\d\d)(?::(\d\d[.,]?\d*))?(?: ?([ap])m)?")
DATE = re.compile(
    rf"(?i)(?:[a-z]{{3,9}},? )?(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?(?:/[-\d]{{10}})?"
    rf"|\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}|{_YEAR}(?:[-/]\d\d?|[- ]{MONTH})"
    rf"|(?:0?[1-9]|1[0-2])[-/]{_YEAR}|(?:\d\d?[- ]?)?{MONTH}[- ]?(?:\d\d?,? )?\d{{4}}"
    rf"|\d\d?[- ]{MONTH}(?:[- ]\d\d)?|{MONTH}[- ]\d\d?)"
    r"(?:,?[ T]+\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[a-z]{1,4})?(?: ?[-+][\d:]{2,5})?)?"
)
_LIST = re.compile(
    r"(?i)[\[{(]\s*[-+.\dena?]+[\s,;]+[-+.\dn?]|(-?\d+\.[-+\de]+[,; ]+){2,}-?[.\d]*$"
)
_ITEMS = re.compile(r"\s*[,;]\s*|\s+")
_FLAGGED = re.compile(r"[<>~≤≥] ?[-\d.,]+|-?\d+[.,]\d+ ?[a-z*]{1,2}")  # as in <0.5 or 2.2 e


def tidy(text: str) -> str:
    """One spelling for text that looks the same: composed accents, plain and trimmed spaces."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def as_cell(value: Any) -> str:
    """A cell of any type as text. Of a list, the start is enough to tell what it is."""
    if isinstance(value, str):
        return value.strip() if value.isascii() else tidy(value)
    if isinstance(value, list | tuple | np.ndarray):
        return f"[{', '.join(map(str, value[:3]))}]"
    return "" if pd.isna(value) else str(value)


def as_text(column: pd.Series) -> pd.Categorical:
    """A column as text, with "" for an empty cell, and categories in the order that they come."""
    column = (column.map(as_cell) if column.dtype == object else column).astype("category").array
    used, cells = pd.unique(column.codes), [*column.categories.tolist(), ""]
    merged = np.zeros(len(cells), np.promote_types(column.codes.dtype, np.int16))
    merged[used], texts = pd.factorize(pd.Index([as_cell(cells[code]) for code in used]))
    codes = column.codes if (merged[used] == used).all() else merged[column.codes]
    return pd.Categorical.from_codes(codes, texts, validate=False)


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("−", "-").strip()


def number(cell: str, decimal: str) -> float | None:
    """The value of a cell under one decimal mark, or None if it is no number that way."""
    cell = _plain(cell)
    match = _NUMBER[decimal].fullmatch(cell)
    if not match or cell.startswith("(") != cell.endswith(")"):
        return None
    digits = re.sub("[, '’]" if decimal == "." else "[. '’]", "", match["digits"])
    negative = "-" in cell[: match.start("digits")] or cell[-1] in "-)"
    return float(digits.replace(",", ".")) * (-1 if negative else 1)


def loose_numbers(cells: Iterable[str], decimal: str | None = None) -> np.ndarray:
    """The cells under either mark, and NaN for the rest: to judge a column by, not to cluster."""
    first, second = ",." if decimal == "," else ".,"
    found = (number(c, second) if (x := number(c, first)) is None else x for c in cells)
    return np.array(list(found), dtype=float)


def numbers_among(cells: Iterable[str], decimal: str | None = None) -> np.ndarray:
    return (values := loose_numbers(cells, decimal))[np.isfinite(values)]


def is_even(values: np.ndarray, fewest: int = 2) -> bool:
    """Whether the values rise in equal steps."""
    gaps = np.diff(values)
    return len(values) >= fewest and gaps[0] > 0 and np.allclose(gaps, gaps[0], rtol=1e-3)


@lru_cache(2**17)
def kind_of(cell: str, missing: frozenset[str] = MISSING) -> Kind:
    cell = _plain(cell)
    if cell in missing:
        return Kind.EMPTY
    if _NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell):
        return Kind.NUMBER
    if DATE.fullmatch(cell) or PERIOD.fullmatch(cell):
        return Kind.DATE
    return Kind.CLOCK if CLOCK.fullmatch(cell) else Kind.LIST if _LIST.match(cell) else Kind.TEXT


def column_kind(cells: Iterable[str], missing: frozenset[str] = MISSING) -> Kind:
    """The kind of most cells, or of most distinct ones: "offline" many times over is one fault."""
    cells = Counter(cells)
    kinds = {cell: kind_of(cell, missing) for cell in cells}
    if Kind.NUMBER in kinds.values():
        kinds |= {cell: Kind.NUMBER for cell in cells if _FLAGGED.fullmatch(cell)}
    votes: Counter[Kind] = Counter(kind for kind in kinds.values() if kind != Kind.EMPTY)
    best = max(Kind, key=lambda kind: votes[kind]) if votes else Kind.EMPTY
    n_numbers = sum(count for cell, count in cells.items() if kinds[cell] == Kind.NUMBER)
    return Kind.NUMBER if 2 * n_numbers > cells.total() else best


def decimal_mark(cells: Iterable[Any], separator: str | None, earlier: str | None) -> str | None:
    """The mark that most telling cells use. 12,5 and 0.125 tell; 12 and 1,234 do not."""
    marked = [_plain(c) for c in cells if isinstance(c, str) and ("." in c or "," in c)]
    fits = [(cell, [mark for mark in ".," if _NUMBER[mark].fullmatch(cell)]) for cell in marked]
    if votes := Counter(marks[0] for _, marks in fits if len(marks) == 1):
        return votes.most_common(1)[0][0]
    for cell in (cell for cell, marks in fits if marks):
        if "," not in cell and separator != ";":  # where semicolons are used, 1.234 is thousands
            return "."
        if earlier is None:
            marks = ",." if separator == ";" else ".,"
            raise ValueError(
                f"{cell!r} may be thousands or decimals; "
                "pass --decimal {} or --decimal {}".format(*marks)
            )
        return earlier
    return None


def to_numbers(column: pd.Series, decimal: str, missing: Collection[str]) -> np.ndarray:
    """Convert a column that is indexed by row number, or name the cell at fault."""
    codes, distinct = pd.factorize(column.astype(object).fillna(""))
    values = np.full(len(distinct), np.nan)
    for i, cell in enumerate(distinct):
        if (text := _plain(str(cell))) in missing:
            continue
        if (value := number(text, decimal if isinstance(cell, str) else ".")) is None:
            where = f"row {column.index[np.argmax(codes == i)]}, column `{column.name}`: {text!r}"
            if kind_of(text) == Kind.NUMBER:
                raise ValueError(f"{where} does not fit the decimal mark `{decimal}`; correct it")
            raise ValueError(
                f"{where} is not a number; correct it, name it with --na-values if it means a "
                "missing value, or leave the column out with --ignore"
            )
        values[i] = value
    return values[codes]


def to_lists(column: pd.Series, missing: Collection[str], na_values: Any) -> pd.Series:
    """Convert a column whose cells hold lists of numbers, or such lists written as text."""
    lists = column.astype(object).fillna("").to_dict()
    for row, cell in lists.items():
        items = _ITEMS.split(cell.strip("[]{}() ")) if isinstance(cell, str) else cell
        if isinstance(items, list):
            items = [np.nan if isinstance(x, str) and x in missing else x for x in items]
        try:
            lists[row] = without_sentinels(np.array(items, float).reshape(len(items)), na_values)
        except (ValueError, TypeError) as error:
            raise ValueError(f"row {row}, column `{column.name}`: {error}") from error
    return pd.Series(lists, dtype=object)


def without_sentinels(values: np.ndarray, na_values: Iterable[str] | None) -> np.ndarray:
    """Put NaN for the numbers among `na_values`, however they are spelled; "inf" is both signs."""
    sentinels = loose_numbers(text.replace(",", ".") for text in na_values or ())
    if np.isnan(sentinels).all():
        return values
    if np.isinf(sentinels).any():
        sentinels = np.append(sentinels, [np.inf, -np.inf])
    if values.dtype.kind == "f":
        sentinels = sentinels.astype(values.dtype)
    return np.where(np.isin(values, sentinels), np.nan, values)
