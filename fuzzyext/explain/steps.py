"""Names for the steps of series, as a person would say them."""

import re
from os.path import commonprefix
from typing import NamedTuple

import pandas as pd

from fuzzyext.readers import Samples

DAY = 86_400
UNITS = {"year": 365.25 * DAY, "day": DAY, "hour": 3_600, "minute": 60, "second": 1}
_ROUND_SECONDS = [n * unit for unit in (1, 60) for n in (1, 2, 5, 10, 15, 30)]
_ROUND_SECONDS += [n * 3_600 for n in (1, 2, 3, 6, 12)] + [n * DAY for n in (1, 2, 7, 14, 28, 91)]
MOST_TICKS = 7
_AXIS_LETTERS = 45  # that fit below a small picture


class Steps(NamedTuple):
    names: list[str]
    seconds: float | None = None  # from one step to the next
    are_named: bool = True  # rather than numbered

    def at(self, first: int, last: int) -> str:
        """Give "at 08:00" or "from step 3 to 9"."""
        start = "step " * (not self.are_named) + self.names[first]
        return f"at {start}" if first == last else f"from {start} to {self.names[last]}"

    def duration(self, n_steps: float) -> str:
        if not self.seconds:
            return f"{n_steps:.3g} steps"
        unit = _unit(n_steps * self.seconds / 2)
        return f"{n_steps * self.seconds / UNITS[unit]:.3g} {unit}s"

    def ticks(self) -> dict[int, str]:
        """A few steps at a round interval, with their names."""
        prefix = re.sub(r"[^\W_]*$", "", commonprefix(self.names))  # such as "cdc28_"
        skip = len(prefix) if not self.seconds and prefix[:1].isalpha() else 0
        strides = [n * 10**power for power in range(7) for n in (1, 2, 5)]
        if self.seconds and self.seconds <= DAY:
            strides[:0] = [round(s / self.seconds) for s in _ROUND_SECONDS if s % self.seconds == 0]
        elif self.seconds and 27 * DAY < self.seconds < 32 * DAY:
            strides = [1, 3, *(12 * stride for stride in strides)]
        for stride in (s for s in strides if len(self.names) <= MOST_TICKS * s):
            names = [name[skip:] for name in self.names[::stride]]
            if len(names) > 1 and len({name[-6:] for name in names}) == 1:
                names = [re.sub(r" \d\d:\d\d$", "", name) for name in names]
            if len(names) <= 2 or sum(len(name) + 3 for name in names) <= _AXIS_LETTERS:
                break
        return {stride * i: name for i, name in enumerate(names)}


def steps_of(samples: Samples, n_steps: int) -> Steps:
    steps = samples.steps
    if steps is None or len(steps) < n_steps:
        return Steps(list(map(str, range(n_steps))), are_named=False)
    steps = steps[:n_steps]
    if steps.dtype.kind not in "mM":
        names = [f"{step:.10g}" if steps.dtype.kind == "f" else str(step) for step in steps]
        is_count = steps.dtype.kind in "iuf" and not samples.shared_clock
        return Steps(names, are_named=not is_count)
    seconds = (steps[-1] - steps[0]).total_seconds() / (n_steps - 1) if n_steps > 1 else None
    if isinstance(steps, pd.DatetimeIndex):
        return Steps(_dates(steps), seconds)
    form = seconds and _shared_form(samples.starts, seconds, steps[-1].total_seconds())
    if form and samples.starts is not None:
        start = samples.starts[0].replace(month=1) if "day" in form else samples.starts[0]
        names = pd.Series((start + steps).strftime(form))  # a leap year has one day more
        return Steps(list(names.mask(names.duplicated(), names + ", next year")), seconds)
    unit = _unit(steps[-1].total_seconds() / 4)
    short = {"minute": "min"}.get(unit, unit[0])
    return Steps([f"+{s / UNITS[unit]:.6g} {short}" for s in steps.total_seconds()], seconds)


def _unit(seconds: float) -> str:
    return next((unit for unit, length in UNITS.items() if seconds >= length), "second")


def _dates(times: pd.DatetimeIndex) -> list[str]:
    """As short as keeps them apart."""
    for form in ("%Y", "%Y-%m", "%Y-%m-%d", "%Y-%m-%d %H:%M"):
        if times[:400].strftime(form).is_unique:
            is_one_day = times[0].date() == times[-1].date()
            return list(times.strftime("%H:%M" if is_one_day and "%H" in form else form))
    return list(times.astype(str))


def _shared_form(starts: pd.Index | None, seconds: float, span: float) -> str | None:
    """The format of the time of day, week, month or year, if all series start at the same one."""
    if not isinstance(starts, pd.DatetimeIndex) or starts[:2_000].strftime("%X").nunique() > 1:
        return None
    clock = "" if seconds >= DAY else " %H:%M" if seconds >= 60 else " %H:%M:%S"
    in_year = "%b" if seconds > 27 * DAY else "%d %b"
    for days, form in ((1, ""), (7, "%a"), (31, "day %d"), (366, in_year)):
        if (
            span < days * DAY
            and seconds >= 1
            and starts[:2_000].strftime(form + ".").nunique() == 1
        ):
            return (form + clock).strip()
    return None
