"""Turn a time column into numbers: seconds for dates and clock times, or its own plain numbers."""

import contextlib
import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from fuzzyext.readers.cells import CLOCK, MISSING, Kind, column_kind, kind_of, number
from fuzzyext.readers.options import CHOICES
from fuzzyext.readers.table import Text

DAY = 86_400.0
_THREE_NUMBERS = r"^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b,?"
_ZONE = r"(:\d\d(?:[.,]\d+)?) ?(Z|UTC|[-+]\d\d(?::?\d\d)?)$"
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


class TimeColumn:
    """Reads a column chunk by chunk in every way that fits it so far, and decides at the end.

    So one 13/01/2024 anywhere in a file settles the order of day and month for all of it.
    """

    def __init__(
        self, name: str, head: Sequence[str], date_order: str | None, wall_clock: bool
    ) -> None:
        kind = column_kind(head, MISSING)
        example = next((cell for cell in head if kind_of(cell) == kind), "")
        self.name = name
        self.dropped_zones: set[str] = set()
        self._example = example
        self._drop_zones = wall_clock and bool(re.search(_ZONE, example))
        self._ways = _ways_to_read(kind, example, date_order)
        self._chunks: dict[str, list[np.ndarray]] = {way: [] for way in self._ways}

    def add(self, column: Text, rows: np.ndarray) -> None:
        texts = column.distinct
        if self._drop_zones:
            self.dropped_zones.update(texts.str.extract(_ZONE)[1].dropna().unique())
            texts = texts.str.replace(_ZONE, r"\1", regex=True)
        failed_rows = []
        for way in list(self._chunks):
            times = self._ways[way](texts)[column.codes]
            if np.isfinite(times).all():
                self._chunks[way].append(times)
            else:
                failed_rows.append(np.argmin(np.isfinite(times)))
                del self._chunks[way]
        if not self._chunks:
            i = max(failed_rows)
            raise ValueError(
                f"row {rows[i]}, column `{self.name}`: {column.distinct[column.codes[i]]!r} is not "
                f"a time like {self._example!r}"
            )

    def finish(self) -> tuple[str, list[np.ndarray]]:
        """The way the column reads ("number", "clock", "date" or a date order), and its chunks."""
        way, chunks = next(iter(self._chunks.items()))
        orders = [order for order in self._chunks if order in CHOICES["date_order"]]
        for order in orders[1:]:
            if not all(map(np.array_equal, chunks, self._chunks[order])):
                raise ValueError(
                    f"dates such as {self._example!r} in column `{self.name}` are ambiguous; pass "
                    + " or ".join(f"--date-order {order}" for order in orders)
                )
        return ("date" if way == "unix" else way), chunks


def _ways_to_read(
    kind: Kind, example: str, date_order: str | None
) -> dict[str, Callable[[pd.Index], np.ndarray]]:
    if kind == Kind.NUMBER:
        return {"date": _compact_dates, "unix": _unix_times, "number": _numbers}
    if kind == Kind.CLOCK:
        return {"clock": _clock_times}
    parts = re.match(_THREE_NUMBERS, example)
    if not parts:
        return {"date": _dates}
    orders = ["dmy"] if parts[2] == "." else ["dmy", "mdy"]
    if parts[2] == "-" and len(parts[4]) == 2:
        orders.append("ymd")
    return {
        order: partial(_ordered_dates, order) for order in ([date_order] if date_order else orders)
    }


def _seconds(texts: pd.Index, form: str) -> np.ndarray:
    dates = pd.to_datetime(texts, format=form, utc=True, errors="coerce")
    return np.array((dates - _EPOCH).total_seconds(), dtype=float)


def _dates(texts: pd.Index) -> np.ndarray:
    seconds = _seconds(texts, "ISO8601")
    # The general parser guesses at day and month, so it sees no date that is open to a guess.
    others = np.isnan(seconds) & ~texts.str.match(_THREE_NUMBERS) & texts.str.contains(r"\d\D+\d")
    others |= np.isnan(seconds) & texts.str.fullmatch(r"[A-Za-z.]+[- ]\d{4}")
    seconds[others] = _seconds(texts[others], "mixed")
    return seconds


def _ordered_dates(order: str, texts: pd.Index) -> np.ndarray:
    def year_first(match: re.Match[str]) -> str:
        part = dict(zip(order, map(int, match.group(1, 3, 4)), strict=True))
        century = 0 if part["y"] > 99 else 1900 if part["y"] >= 69 else 2000
        return f"{century + part['y']}-{part['m']:02}-{part['d']:02}" if part["m"] <= 12 else "?"

    rewritten = texts.str.replace(_THREE_NUMBERS, year_first, regex=True)
    return _dates(rewritten.where(~rewritten.str.startswith("?"), ""))


def _clock_times(texts: pd.Index) -> np.ndarray:
    def seconds(text: str) -> float:
        if not CLOCK.fullmatch(text):
            return np.nan
        half_day = text[-2:].lower()
        hours, *rest = map(float, text.lower().rstrip("apm ").replace(",", ".").split(":"))
        if half_day in ("am", "pm"):
            hours = hours % 12 + 12 * (half_day == "pm")
        return sum(part * unit for part, unit in zip([hours, *rest], (3600, 60, 1), strict=False))

    return np.array([seconds(text) for text in texts], dtype=float)


def _numbers(texts: pd.Index) -> np.ndarray:
    with contextlib.suppress(ValueError):
        return texts.astype(float).to_numpy()
    for mark in ",.":
        values = np.array([number(text, mark) for text in texts], dtype=float)
        if not np.isnan(values).any():
            break
    return values


def _compact_dates(texts: pd.Index) -> np.ndarray:
    """Dates such as 20240131, which as plain numbers would leave a gap after every month."""
    width = len(texts[0])
    if width not in _COMPACT or not texts.str.fullmatch(rf"(?:19|20)\d{{{width - 2}}}").all():
        return np.full(len(texts), np.nan)
    return _seconds(texts, _COMPACT[width])


def _unix_times(texts: pd.Index) -> np.ndarray:
    """Seconds or milliseconds since 1970, for the years 2001 to 2096."""
    values = _numbers(texts)
    seconds = np.where(values >= 1e12, values / 1000, values)
    return np.where((seconds >= 1e9) & (seconds < 4e9), seconds, np.nan)


def show_time(time: float, way: str) -> str:
    if way == "number":
        return f"{time:.12g}"
    text = str(pd.Timestamp(round(time * 1000), unit="ms"))
    if way == "clock":
        return text[11:]
    return text.removesuffix(" 00:00:00")


def show_duration(seconds: float) -> str:
    units = {
        "year": 365.2425 * DAY,
        "month": 30.436875 * DAY,
        "day": DAY,
        "hour": 3600,
        "minute": 60,
    }
    for name, size in units.items():
        count = round(float(seconds) / size, 6)
        if count >= 1 and count.is_integer():
            return f"{count:g} {name}" + "s" * (count > 1)
    return f"{seconds:g} s"


def duration(text: str | float, option: str) -> tuple[float, bool]:
    """Read "15min" as (900, True) and a plain "15" as (15, False)."""
    try:
        size, has_unit = float(text), False
    except ValueError:
        spelled = re.sub(r"^(?=[A-Za-z])", "1", str(text))
        spelled = re.sub(r"(?<![A-Za-z])[dwHS]$", lambda unit: unit[0].swapcase(), spelled)
        try:
            size, has_unit = pd.Timedelta(spelled).total_seconds(), True
        except ValueError:
            size, has_unit = np.nan, True
    if not 0 < size < np.inf:
        raise ValueError(
            f"{option} takes a number or a duration such as 15min, 1D or 7D, not {text}"
        )
    return size, has_unit
