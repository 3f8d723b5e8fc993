"""What a column's heading says about it."""

import re
from collections import Counter

from fuzzyext.readers.cells import Kind, kind_of

# The first pattern that matches decides. A "maybe" role is also a common name for a measurement.
_ROLES = {
    "id": r"(.* )?(id|uuid|guid)|id .*|index|idx|unnamed \d+|index level \d+|identifier|key"
    r"|row( number| no)?|serial( number| no)?|nr|#|(file ?)?name|file|path",
    "time": r"(.* )?(time ?stamp|date ?time|date)( .*)?|datum|ds|ts|time ?step|unix ?time|epoch",
    "label": r"(.* )?(label|class|target)( name)?|labels|species|ground truth|y true",
    "total": r"(grand )?totals?",
    "maybe id": r"(site|station|sensor|meter|device|machine|series|subject|patient|participant"
    r"|customer|client|user|account|store|shop|item|product|sample|case|unit|household|building"
    r"|country|city|location|ticker|symbol|sku|run|trial|session|record|code)"
    r"( name| number| no| nr| code)?|no|number",
    "maybe time": r"t|time( .*)?|zeit|step|tick|frame|cycle|period|year|month|week|day|hour"
    r"|minute|seconds?|secs?|ms",
    "maybe label": r"cluster|group|category|type|kind|outcome|diagnosis|segment|variety|digit",
}
_STEP_PREFIX = (
    r"(t|time|step|h|hh|hr|hour|d|day|w|wk|week|m|month|min|y|year|x|v|val|value|att|f|col|column"
    r"|lag|p|reading)?[ _.-]?#"
)
_CALENDAR = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_TOTAL_ROW = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|totaal|totale|average|mean):?")


def role_of(heading: str) -> str | None:
    """One of "id", "time", "label", "total", a "maybe" role, or None."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    words = " ".join(re.findall(r"[^\W_]+|#", spaced)).casefold()
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, words)), None)


def is_unit(cell: str) -> bool:
    return cell[0] + cell[-1] in ("()", "[]")


def is_total(cell: str) -> bool:
    return bool(_TOTAL_ROW.fullmatch(cell.strip()))


def shape_of(heading: str) -> str:
    """What the headings of a run of columns share: `t7` and `t10` both give "t#"."""
    kind = kind_of(heading)
    if kind in (Kind.DATE, Kind.CLOCK):
        return kind.name
    if re.fullmatch(_CALENDAR, heading.casefold()):
        return "CALENDAR"
    return "#" if kind == Kind.NUMBER else re.sub(r"\d+", "#", heading.casefold())


def common_shape(names: list[str]) -> str | None:
    """The shape of most of these headings, if there is one."""
    for shape, count in Counter(map(shape_of, names)).most_common(1):
        if count >= 3 and 2 * count > len(names):
            return shape
    return None


def names_steps(shape: str | None) -> bool:
    """Whether headings of this shape read as the steps of a series."""
    return shape in ("DATE", "CLOCK", "CALENDAR") or bool(re.fullmatch(_STEP_PREFIX, shape or ""))
