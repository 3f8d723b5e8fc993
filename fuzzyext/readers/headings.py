"""What a heading says about its column or row."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from fuzzyext.readers.cells import MONTH, Kind, is_even, kind_of, loose_numbers

UNITS = {
    "year": "years?|yr|yyyy|jahr",
    "quarter": "quarter|qtr",
    "month": "months?|mo|mnth|monat",
    "week": "weeks?|wk",
    "day": "days?|doy|dd",
    "hour": "hours?|hrs?|hh",
    "minute": "minutes?|mins",
    "second": "seconds?|secs?",
}
_TIME_WORD = "|".join([*UNITS.values(), "time|time ?points?|period"])
# The first pattern that matches decides. A "maybe" role is also a common name for a measurement.
_ROLES = {
    "id": r"(.* )?(id|uuid|guid)|id .*|index|idx|unnamed \d+|index level \d+|identifier|key"
    r"|row( number| no)?|serial( number| no)?|nr|#|(file ?)?name|file|path",
    "time": r"(.* )?(time ?stamp|date ?time|date)( .*)?|datum|ds|ts|time ?step|unix ?time|epoch",
    "label": r"(.* )?(label|class|target)( name)?|labels|species|ground truth|y true",
    "total": r"(grand )?totals?",
    "maybe id": r"(site|station|sensor|meter|device|machine|series|subject|patient|participant"
    r"|customer|client|user|account|store|shop|item|product|sample|case|unit|household|building"
    r"|country|city|location|ticker|symbol|sku|run|trial|session|record|code|gene|probe)"
    r"( name| number| no| nr| code)?|no|number",
    "maybe time": rf"t|time .*|zeit|step|tick|frame|cycle|ms|hhmm|(year ?)?({_TIME_WORD})( no)?",
    "maybe label": r"cluster|group|category|type|kind|outcome|diagnosis|segment|variety|digit",
}
_COUNTED = r"(t|step|h|d|w|m|min|y|x|v|val|value|att|f|col|column|lag|p|reading)?[ _.-]?#"
TIME_POINT = re.compile(rf"({_TIME_WORD})[ _.-]?#|#(\.#)? ?({_TIME_WORD}|h|min|d)")
WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?)\.?"
_UNIT = re.compile(
    r"(?i)\(.*\)|\[.*\]|.*[%°µ$€£¥²³].*|\w{1,5}(/\w{1,5})+|[kmcnudgh]?(m|g|s|l|wh?|v|a|hz|pa|j|n"
    r"|mol|bar|b)[23]?|eur|usd|gbp|chf|jpy|[cfkht]|deg ?[cf]?|pp[mb]|rpm|lbs?|ft|in|mph|pcs|count"
    rf"|units?|min|{_TIME_WORD}|(kilo)?(met(re|er)|gram)s?|percent|dollars?|euros?|degrees?"
)


def words_of(heading: str) -> str:
    """Give "customer id" for `CustomerID` and `customer_id`."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))).lower()


def role_of(heading: str) -> str:
    """One of "id", "time", "label", "total", a "maybe" role, or ""."""
    words = words_of(heading)
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, words)), "")


def time_unit(heading: str) -> str | None:
    words = words_of(heading).removesuffix(" no")
    return next((unit for unit, pattern in UNITS.items() if re.fullmatch(pattern, words)), None)


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell))


def are_years(values: np.ndarray) -> bool:
    return len(values) > 1 and bool(((values >= 1800) & (values <= 2100) & (values % 1 == 0)).all())


def shape_of(heading: str) -> str:
    """What the headings of a run of columns share: `t7` and `t10` both give "t#"."""
    kind = kind_of(heading)
    if kind in (Kind.DATE, Kind.CLOCK):
        return kind.name
    if re.fullmatch(f"(?i){MONTH}|{WEEKDAY}|Q[1-4]", heading):
        return "CALENDAR"
    return "#" if kind == Kind.NUMBER else re.sub(r"\d+(\.\d+)?", "#", heading.casefold())


def common_shape(names: Sequence[str]) -> str:
    """The shape of most of these headings, or ""."""
    found = Counter(map(shape_of, names)).most_common(1)
    return next((shape for shape, count in found if count >= 3 and 2 * count > len(names)), "")


def names_times(shape: str) -> bool:
    return shape in ("DATE", "CLOCK", "CALENDAR") or bool(TIME_POINT.fullmatch(shape))


def names_steps(shape: str) -> bool:
    return names_times(shape) or bool(re.fullmatch(_COUNTED, shape))


def numbers_in(headings: Sequence[str]) -> np.ndarray:
    """The last number in each heading, or NaN."""
    found = (re.findall(r"(?:^-)?\d+(?:[.,]\d+)?", heading) or [""] for heading in headings)
    return loose_numbers(numbers[-1] for numbers in found)


def are_time_points(values: np.ndarray) -> bool:
    """Whether numbers read as years or the times of a course, rather than as a count of samples."""
    gaps = np.diff(values)
    is_course = 2 < len(values) <= 64 and (gaps >= 0).all() and np.median(gaps) > 1
    return are_years(values) or bool(is_course)


def true_order(titles: list[str]) -> np.ndarray | None:
    """The order of steps that are years, or a count that was sorted as text: t1, t10, t2."""
    values, shapes = numbers_in(titles), set(map(shape_of, titles))
    if len(shapes) > 1 or not names_steps(*shapes) or not is_even(np.sort(values), 3):
        return None
    return values.argsort() if are_years(values) or titles == sorted(titles) else None
