"""What a cell of text holds, and the numbers in a column of such cells."""

import enum
import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

MISSING = frozenset(
    ["", "-", "--", "?", ".", "NA", "na", "N/A", "n/a", "n.a.", "<NA>", "NaN", "nan", "NAN", "-nan"]
    + ["NaT", "NULL", "null", "None", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"]
)


class Kind(enum.Enum):
    EMPTY = enum.auto()
    NUMBER = enum.auto()
    DATE = enum.auto()
    CLOCK = enum.auto()
    TEXT = enum.auto()


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?|inf|infinity"
    unit = r" ?[$€£¥%]? ?"
    return re.compile(rf"(?i)[-+(]?{unit}-?(?P<digits>{digits}){unit}[-)]?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,3}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?"
CLOCK = re.compile(f"(?i){_CLOCK}")
DATE = re.compile(
    rf"(?i)(?:[a-z]{{3,9}},? )?(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}"
    rf"|(?:19|20)\d\d(?:[-/](?:0[1-9]|1[0-2])|-?Q[1-4])|(?:0?[1-9]|1[0-2])/(?:19|20)\d\d"
    rf"|(?:\d\d?[- ])?{_MONTH}[- ](?:\d\d?,? )?\d{{4}}|\d\d?[- ]{_MONTH}[- ]\d\d)"
    rf"(?:,?[ T]+{_CLOCK}.{{0,10}})?"
)


def tidy(text: str) -> str:
    """One spelling for text that looks the same: composed accents, plain and trimmed spaces."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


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


def kind_of(cell: str, missing: Collection[str] = MISSING) -> Kind:
    cell = _plain(cell)
    if cell in missing:
        return Kind.EMPTY
    if _NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell):
        return Kind.NUMBER
    if DATE.fullmatch(cell):
        return Kind.DATE
    return Kind.CLOCK if CLOCK.fullmatch(cell) else Kind.TEXT


def column_kind(cells: Iterable[str], missing: Collection[str]) -> Kind:
    """The kind of most distinct cells: "offline" many times over leaves a column numeric."""
    kinds = [kind_of(cell, missing) for cell in set(cells)]
    best = max((Kind.NUMBER, Kind.DATE, Kind.CLOCK, Kind.TEXT), key=kinds.count)
    return best if best in kinds else Kind.EMPTY


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most telling cells use. 12,5 and 0.125 tell; 12 and 1,234 do not."""
    votes = sum(
        bool(_NUMBER["."].fullmatch(cell)) - bool(_NUMBER[","].fullmatch(cell))
        for cell in map(_plain, cells)
    )
    return None if votes == 0 else "." if votes > 0 else ","


def to_numbers(column: pd.Series, decimal: str | None, missing: Collection[str]) -> np.ndarray:
    """Convert a column of text that is indexed by row number, or name the cell at fault."""
    codes, distinct = pd.factorize(column.astype(object).fillna("").astype(str))
    cells = ["" if _plain(cell) in missing else cell for cell in distinct]
    readings = {mark: [number(cell, mark) if cell else np.nan for cell in cells] for mark in ".,"}
    fitting = [mark for mark in ".," if None not in readings[mark]]

    def where(index: int) -> str:
        row = column.index[np.argmax(codes == index)]
        return f"row {row}, column `{column.name}`: {cells[index]!r}"

    if not fitting:
        closest = min(readings.values(), key=lambda values: values.count(None))
        raise ValueError(
            f"{where(closest.index(None))} is not a number; correct it, name it with "
            "--na-values if it means a missing value, or leave the column out with --ignore"
        )
    if len(fitting) == 2 and decimal is None:
        differing = np.flatnonzero(np.abs(np.subtract(*map(np.array, readings.values()))) > 0)
        if len(differing):
            raise ambiguous_number(where(differing[0]))
    return np.array(readings[decimal if decimal in fitting else fitting[0]], dtype=float)[codes]


def without_sentinels(values: np.ndarray, na_values: Iterable[str]) -> np.ndarray:
    """Put NaN for the numbers among `na_values`, however they are spelled; "inf" is both signs."""
    numbers = (number(text.replace(",", "."), ".") for text in na_values)
    sentinels = np.array([value for value in numbers if value is not None])
    if not len(sentinels):
        return values
    if np.isinf(sentinels).any():
        sentinels = np.append(sentinels, [np.inf, -np.inf])
    if values.dtype.kind == "f":
        sentinels = sentinels.astype(values.dtype)
    return np.where(np.isin(values, sentinels), np.nan, values)


def ambiguous_number(cell: str) -> ValueError:
    return ValueError(f"{cell} may be thousands or decimals; pass --decimal . or --decimal ,")
