"""Turn time columns into numbers: seconds for dates and clock times, or their own plain numbers."""

import contextlib
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.readers import cells, headings
from fuzzyext.readers.cells import MONTH, Kind
from fuzzyext.readers.plan import CHOICES, Plan

DAY = 86_400.0
CYCLES = {"clock": DAY, "hhmm": DAY, "month-day": 365 * DAY, "month": 12, "weekday": 7}
# The parts of a time that is split over columns: their range, and the months and seconds in one.
_PARTS = {"year": (1, 9999, 12, 0), "quarter": (1, 4, 3, 0), "month": (1, 12, 1, 0)}
_PARTS |= {"week": (1, 53, 0, 604_800), "day": (1, 366, 0, 86_400), "hour": (0, 24, 0, 3600)}
_PARTS |= {"hour-ending": (1, 24, 0, 3600), "half-hour": (1, 48, 0, 1800)}
_PARTS |= {"minute": (0, 59, 0, 60), "second": (0, 60, 0, 1)}
_NAMES = {"month": "janfebmaraprmayjunjulaugsepoctnovdec", "weekday": "montuewedthufrisatsun"}
_THREE_NUMBERS = r"^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b,?"
_ZONE = r"(:\d\d(?:[.,]\d+)?) ?(Z|UTC|[-+]\d\d(?::?\d\d)?)$"


def read_times(frame: pd.DataFrame, plan: Plan, earlier: Plan) -> tuple[list[str], Any, pd.Series]:
    """Each column's format, each row's time, and the local clock's lead on UTC at each time."""
    name, codes = frame.columns[0], [column.cat.codes.to_numpy() for _, column in frame.items()]
    texts, *rest = (column.cat.categories for _, column in frame.items())
    if plan.time_format and len(plan.time_format) != len(codes):
        raise ValueError("--time-format takes one format for each time column")
    known = plan.time_format or earlier.time_format or []
    known = known if len(known) == len(codes) and (plan.time_format or not plan.date_order) else []
    forms = [*known[:1], *([] if plan.time_format else _formats(name, texts, plan, bool(rest)))]
    found = {form: _parse(form, texts) for form in dict.fromkeys(forms)}
    forms = [_choose(found, name, texts, bool(known))]
    parts, offsets = [found[forms[0]]], pd.Series(dtype=float)
    if re.search(_ZONE, texts[0]):
        local = _parse(forms[0], texts.str.replace(_ZONE, r"\1", regex=True))
        offsets = pd.Series(local - parts[0], parts[0]).sort_index()
        parts = [local] if plan.window else parts  # windows follow the local clock
    for j, part in enumerate(rest, 1):
        is_known = known[:1] == forms[:1]
        forms.append(known[j] if is_known else _smaller_unit(forms[-1], frame.columns[j], part))
        parts.append(_parse(forms[-1], part))
    times = _joined(forms, [part[rows] for part, rows in zip(parts, codes, strict=True)])
    for row in frame.index[np.flatnonzero(~np.isfinite(times))[:1]]:
        raise ValueError(
            f"row {row}, column `{' '.join(frame)}`: {' '.join(frame.loc[row])!r} is not a time; "
            "correct it, give the --time-format, or pass --order file if the rows are in order"
        )
    return forms, times, offsets


def kind_of_format(forms: Sequence[str] | None) -> Kind:
    """Whether times in these formats are dates, seconds on a clock, or plain numbers."""
    first, *rest = forms or ["number"]
    if first in ("clock", "hhmm") or (rest and first in _PARTS and first != "year"):
        return Kind.CLOCK
    return Kind.NUMBER if first in ("number", "weekday", *_PARTS) and not rest else Kind.DATE


def _formats(heading: str, texts: pd.Index, plan: Plan, has_parts: bool) -> list[str]:
    """The formats that a column may be in, the likeliest first."""
    kind = cells.column_kind(texts[:100])
    example = next((text for text in texts[:100] if cells.kind_of(text) == kind), "")
    if kind == Kind.NUMBER and has_parts and len(example) < 8:
        return [headings.time_unit(heading) or "year"]
    if kind == Kind.NUMBER and re.fullmatch(r"(19|20)(\d\d){2,6}", example):
        return ["%Y%m%d%H%M%S"[: len(example) - 2], "year-week", "unix", "number"]
    if parts := re.match(_THREE_NUMBERS, example):
        orders = ["dmy", "mdy", "ymd"][: {".": 1, "/": 2, "-": 2 + (len(parts[4]) == 2)}[parts[2]]]
        return [plan.date_order] if plan.date_order else orders
    if re.fullmatch(rf"(?i){MONTH}[- ]\d\d?|\d\d?[- ]{MONTH}", example):
        return ["month-year", "month-day"]
    if re.fullmatch(r"\d{4}[-/]\d\d", example):
        return ["date", "year-week"]
    others = {Kind.NUMBER: ["unix", "number", "hhmm"], Kind.CLOCK: ["clock"], Kind.DATE: ["date"]}
    return others.get(kind, ["month", "weekday", "number"])


def _choose(found: dict[str, np.ndarray], name: str, texts: pd.Index, is_known: bool) -> str:
    """All of a column counts, so one 13/01/2024 anywhere settles the order of day and month."""
    best = max(found, key=lambda form: np.isfinite(found[form]).sum())
    gaps = {f: np.diff(np.unique(times)) for f, times in found.items() if np.isfinite(times).all()}
    if best not in gaps or (is_known and best == next(iter(found))):
        return best
    doubt = f"times such as {texts[-1]!r} in column `{name}` are ambiguous; pass "
    if best in CHOICES["date_order"] and any((found[form] != found[best]).any() for form in gaps):
        unevenness = {form: g.max() // g.min() if len(g) else 0 for form, g in gaps.items()}
        orders = sorted(gaps, key=unevenness.__getitem__)
        raise ValueError(doubt + " or ".join(f"--date-order {order}" for order in orders))
    if best == "month-year" and len(
        gaps.get("month-day", ())
    ):  # Jan-21 is a day if Jan-22 comes next
        return "month-day" if np.median(np.abs(np.diff(found["month-day"]))) < 20 * DAY else best
    if "hhmm" in gaps and (is_long := gaps["number"] > gaps["number"].min(initial=np.inf)).any():
        if texts.str.fullmatch(r"0\d\d\d").any():
            return "hhmm"
        if (gaps["hhmm"][is_long] == gaps["hhmm"].min()).any():
            raise ValueError(doubt + "--time-format hhmm or --time-format number")
    if best == "number" and _skips_to_round_number(np.unique(found[best])):
        raise ValueError(doubt + "--order file if each row is a step, or --time-format number")
    return best


def _skips_to_round_number(times: np.ndarray) -> bool:
    """As numbers that hold two units do: 2452 to 2501 for weeks, or 2020.4 to 2021.1."""
    gaps = np.diff(times)
    if len(gaps) < 3 or headings.are_years(times) or gaps.max() < 4 * np.median(gaps):
        return False
    base = 10 ** np.ceil(np.log10(gaps.max()))
    return gaps.max() > 0.4 * base and times[gaps.argmax() + 1] % base < 1.01 * np.median(gaps)


def _smaller_unit(larger: str, heading: str, texts: pd.Index) -> str:
    """What a further column of a time counts, by its cells, its heading, or its place."""
    if cells.column_kind(texts[:100]) == Kind.CLOCK:
        return "clock"
    values = np.nan_to_num(_parse("month", texts), nan=1)
    following = {"month": "day", "week": "day", "hour": "minute", "minute": "second"}
    following["year"] = (
        "quarter" if values.max() <= 4 else "month" if values.max() <= 12 else "week"
    )
    unit = headings.time_unit(heading) or following.get(larger, "hour")
    if unit == "hour" and values.max() >= 24:
        ending = "half-hour" if values.max() > 25 else "hour-ending"
        return "hhmm" if values.max() > 99 else ending if values.min() else unit
    return unit


def _joined(forms: Sequence[str], parts: Any) -> np.ndarray:
    if len(parts) == 1:
        return parts[0]
    months, seconds = -1969.0 * 12 * (forms[0] == "year"), 0.0
    for form, part in zip(forms, parts, strict=True):
        low, high, n_months, n_seconds = _PARTS.get(form, (-np.inf, np.inf, 0, 1))
        counts = np.where((part >= low) & (part <= high), part - max(low, 0), np.nan)
        months, seconds = months + n_months * counts, seconds + n_seconds * counts
    start = from_months(np.nan_to_num(months))
    if list(forms[:2]) == ["year", "week"]:  # week 1 begins on the Monday on or before 4 January
        start = start + 3 * DAY - (start - DAY) % (7 * DAY)
    return start + seconds


def from_months(months: Any) -> np.ndarray:
    """The seconds since 1970 at which these months since 1970 begin."""
    return np.floor(months).astype(np.int64).astype("M8[M]").astype("M8[s]").astype(float)


def to_months(seconds: Any) -> np.ndarray:
    """Months since 1970, with their fractions."""
    whole = np.floor(seconds).astype(np.int64).astype("M8[s]").astype("M8[M]").astype(float)
    return whole + (seconds - from_months(whole)) / (from_months(whole + 1) - from_months(whole))


def _parse(form: str, texts: pd.Index) -> np.ndarray:
    """Each text in one format, or NaN."""
    rewrite = partial(texts.str.replace, regex=True)
    if form in ("date", *CHOICES["date_order"]):
        return _dates(texts if form == "date" else rewrite(_THREE_NUMBERS, partial(_iso, form)))
    if form in ("month-year", "month-day"):
        texts = rewrite(r"^(\d*)[- ]?(\D{3})\D*(\d*)$", r"2001 \2 \1\3")
        return _seconds(texts.str[5:], "%b %y") if "year" in form else _seconds(texts, "%Y %b %d")
    if form in ("clock", "hhmm"):
        clocks = texts.str.zfill(4).str.replace(r"^([012]\d)([0-5]\d)$", r"\1:\2", regex=True)
        return np.array(list(map(_clock_time, texts if form == "clock" else clocks)))
    if form == "year-week":
        return _joined(["year", "week"], np.divmod(_numbers(rewrite("[-/]", "")), 100))
    if form == "unix":  # seconds or milliseconds, for the years 2001 to 2096
        seconds = np.where((values := _numbers(texts)) >= 1e12, values / 1000, values)
        return np.where((seconds >= 1e9) & (seconds < 4e9), seconds, np.nan)
    if (
        form in _NAMES
        and headings.common_shape([*texts[:3]] * 3) == "CALENDAR"
        and texts[0][0] != "Q"
    ):
        places = np.array([_NAMES[form].find(text[:3].lower() or "?") for text in texts])
        return np.where(places % 3 == 0, places // 3 + 1, np.nan)
    if form in ("number", "weekday", *_PARTS):
        return _numbers(texts)
    if "%" not in form:
        raise ValueError(f"unknown --time-format {form}; a pattern looks like %d.%m.%Y")
    return _seconds(texts, form)


def _seconds(texts: pd.Index, form: str) -> np.ndarray:
    dates = pd.to_datetime(texts, format=form, utc=True, errors="coerce")
    return np.array((dates - pd.Timestamp(0, unit="s", tz="UTC")).total_seconds(), dtype=float)


def _dates(texts: pd.Index) -> np.ndarray:
    seconds = _seconds(texts, "ISO8601")
    texts = texts[others := np.isnan(seconds)].str.replace(cells.PERIOD, _period, regex=True)
    texts = texts.str.replace(r"/\d{4}-.*", "", regex=True)  # the end of a span of days
    # The general parser guesses at day and month, so it sees no date that is open to a guess.
    is_sure = ~texts.str.match(_THREE_NUMBERS) & texts.str.contains(r"\d{4}|\d\D+\d")
    seconds[others] = _seconds(texts.where(is_sure, ""), "mixed")
    return seconds


def _period(match: re.Match[str]) -> str:
    year, unit, n = (match[x] or match[x + "2"] or match[x + "3"] for x in ("y", "unit", "n"))
    form = {"Q": "quarter", "W": "week"}.get(unit[0].upper(), "month")
    parts = np.array([_full_year(int(year)), 6 * int(n) - 5 if unit in "HShs" else int(n)])
    return str(pd.Timestamp(float(_joined(["year", form], parts)), unit="s"))


def _full_year(year: int) -> int:
    return year + (0 if year > 99 else 1900 if year >= 69 else 2000)


def _iso(order: str, match: re.Match[str]) -> str:
    part = dict(zip(order, map(int, match.group(1, 3, 4)), strict=True))
    return f"{_full_year(part['y'])}-{part['m']:02}-{part['d']:02}" if part["m"] <= 12 else "?"


def _clock_time(text: str) -> float:
    if not (match := cells.CLOCK.fullmatch(text.lower())):
        return np.nan
    days, hours, minutes, seconds = (
        float((x or "0").replace(",", ".")) for x in match.groups()[:4]
    )
    hours = hours % 12 + 12 * (match[5] == "p") if match[5] else hours
    return days * DAY + hours * 3600 + minutes * 60 + seconds


def _numbers(texts: pd.Index) -> np.ndarray:
    with contextlib.suppress(ValueError):
        return texts.astype(float).to_numpy()
    if cells.column_kind(texts) == Kind.TEXT and len(set(map(headings.shape_of, texts))) == 1:
        return headings.numbers_in(texts)  # as in "week 3"
    return cells.loose_numbers(texts, cells.decimal_mark(texts, None, "."))
