"""Decide the clock of a plan: the step, and the time from which the series are counted."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.readers.cells import Kind
from fuzzyext.readers.plan import Plan
from fuzzyext.readers.times import CYCLES, DAY, kind_of_format, to_months

MONTH = 30.436875 * DAY
_UNITS = {"year": 12 * MONTH, "month": MONTH, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
_SHORT = {"year": "Y", "month": "M", "day": "D", "minute": "min"}
_ROUND_STEPS = np.array(
    [unit * n for unit in (1, 60) for n in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [3600 * n for n in (1, 2, 3, 4, 6, 8, 12, 24, 168)]
    + [MONTH * n for n in (1, 3, 6, 12)]
)


@dataclass
class Readings:
    """The readings of some recordings, in the file's order."""

    names: pd.Index
    codes: np.ndarray  # [n], into names
    times: Any = None  # [n]: seconds, months or plain numbers; None for the order of the rows
    utc_offsets: pd.Series = field(default_factory=pd.Series)  # of the local clock, by time

    def extent(self) -> np.ndarray:
        """Each recording's first and last time, and its clock's offset from UTC at the first."""
        first, last, offset = found = np.full((3, len(self.names)), [[np.inf], [-np.inf], [0.0]])
        np.minimum.at(first, self.codes, self.times)
        np.maximum.at(last, self.codes, self.times)
        if len(self.utc_offsets):
            offset[:] = np.interp(first, self.utc_offsets.index, self.utc_offsets)
        return found


class Clock:
    """A plan's step as a number, in months where it is whole months."""

    def __init__(self, plan: Plan) -> None:
        self.kind, (self.seconds, has_unit) = kind_of_format(plan.time_format), duration(plan.step)
        if has_unit and self.kind == Kind.NUMBER:
            raise ValueError("the times are plain numbers, so --step must be one too")
        self.is_monthly = has_unit and self.seconds % MONTH == 0
        self.step = self.seconds / (MONTH if self.is_monthly else 1)
        self.is_subdaily = self.kind != Kind.NUMBER and self.seconds < DAY
        # A reading may come this long before its window opens.
        self.early = self.step * (1e-6 if plan.binned or self.seconds >= DAY else 0.25)

    def anchor(self, first: Any, window: Any) -> Any:
        """Windows begin at midnight, weeks on a Monday, and months with the year."""
        size, has_unit = duration(window, "--window")
        if self.is_monthly or self.kind == Kind.NUMBER:
            return (
                first if self.kind == Kind.NUMBER else first // 12 * 12 if has_unit else first // 1
            )
        day, span = (first + self.early) // DAY * DAY, size * (1 if has_unit else self.step)
        return day - (day - 4 * DAY) % (7 * DAY) if span % (7 * DAY) == 0 else day


def plan_clock(readings: Readings, plan: Plan, notes: list[str]) -> tuple[Plan, np.ndarray]:
    """Put the readings' times on one axis. Gives the plan, and each recording's extent."""
    cycle = CYCLES.get(" ".join(plan.time_format or ()))
    if readings.times is None:
        readings.times = (
            pd.Series(readings.codes).groupby(readings.codes).cumcount().to_numpy(float)
        )
        notes.append("The rows are taken as successive steps.")
    rows = (np.arange(len(readings.names)) % (len(readings.codes) // 500_000 + 1) == 0)[
        readings.codes
    ]
    sample = pd.Series(readings.times[rows], readings.codes[rows])
    if (cycle and plan.order == "file") or (not plan.order and _comes_round(sample, cycle)):
        falls = pd.Series(readings.times).groupby(readings.codes).diff() < 0
        readings.times = readings.times + cycle * falls.groupby(readings.codes).cumsum().to_numpy()
        sample[:] = readings.times[rows]
        notes.append("The times come round again, so the order of the rows is kept (see --order).")
    plan = _plan_step(sample.sort_values().groupby(level=0).diff().to_numpy(), plan)
    clock = Clock(plan)
    readings.times = to_months(readings.times) if clock.is_monthly else readings.times
    first, last, offsets = extent = readings.extent()
    delays, spans, step = first - first.min(), last - first, clock.step
    if plan.origin is not None or plan.start == "own":
        return plan, extent
    run_together = np.median(delays) <= np.median(spans) / 4 and delays.max() <= spans.max()
    if plan.start == "shared" or (plan.start is None and run_together):  # as meters do
        origin = np.median(first - (delays / step).round() * step)
        origin = first.min() // step * step if plan.binned else origin
        origin = float(clock.anchor(first.min(), plan.window) if plan.window else origin)
        span, offset = float(last.max() + step - origin), float(offsets[first.argmin()])
        return replace(plan, start="shared", origin=origin, span=span, utc_offset=offset), extent
    hours = ((first // step * step if plan.binned else first + offsets) % DAY).round(6)
    origin, span = float(np.quantile(hours, 0.5, method="lower")), float(np.median(spans) + step)
    if clock.is_subdaily and not plan.window and np.mean(np.abs(hours - origin) < step / 2) > 0.5:
        return replace(plan, start="daily", origin=origin, span=span), extent
    return replace(plan, start="own"), extent


def _comes_round(times: pd.Series, cycle: float | None) -> bool:
    """Whether the rows are in order but for one turn of the clock, as from 23:00 to 00:00."""
    groups = times.groupby(level=0)
    falls = groups.diff()[lambda gaps: gaps < 0]
    is_one_turn = falls.index.is_unique and (groups.last() < groups.first())[falls.index].all()
    if not len(falls) or (cycle and (falls > -cycle / 2).any()):
        return False
    is_count = len(times) > 2 * len(groups) and times.min() < 1800 and times.max() <= 2400
    if (not is_one_turn and 3 * len(falls) < len(times)) if cycle else (is_one_turn and is_count):
        raise ValueError(
            "the times rise, and then begin again; pass --order file if the rows are in order, "
            "or --order time to sort them"
        )
    return bool(cycle and is_one_turn)


def _plan_step(gaps: np.ndarray, plan: Plan) -> Plan:
    gaps, is_plain = gaps[gaps > 0], kind_of_format(plan.time_format) == Kind.NUMBER
    natural = _natural_step(gaps, is_plain) if len(gaps) else duration(plan.step or 1)[0]
    if plan.step is not None:
        is_coarse = natural is None or duration(plan.step)[0] > 1.5 * natural
        return replace(plan, binned=bool(plan.binned or is_coarse))
    if natural is None:
        usual = min(_ROUND_STEPS[np.median(gaps) <= _ROUND_STEPS], default=12 * MONTH)
        step = f"{np.median(gaps):g}" if is_plain else spelled(usual)
        raise ValueError(
            f"the times are irregular; pass --step {step}, or another, to average the readings "
            "on a grid, or --order file to take each row as a step"
        )
    return replace(plan, step=natural if is_plain else spelled(natural), binned=False)


def _natural_step(gaps: np.ndarray, is_plain: bool) -> float | None:
    """The step of which nearly all gaps are multiples, allowing for absent rows and jitter."""
    short = gaps[gaps <= 1.5 * np.quantile(gaps, 0.1, method="lower")]
    multiples = np.maximum(np.round(gaps / (step := float(short.mean()))), 1)
    near = multiples <= 10  # over a longer gap, a small error in the step adds up
    if np.mean(np.abs(gaps / step - multiples)[near] < 0.35) < 0.95:
        return None
    if is_plain or (np.ptp(short) < 1e-3 * step and (step < 27 * DAY or step % (7 * DAY) == 0)):
        return float(f"{gaps[near].sum() / multiples[near].sum():.10g}")
    closest = _ROUND_STEPS[np.argmin(np.abs(np.log(_ROUND_STEPS / step)))]
    return float(
        closest if abs(closest / step - 1) < (0.09 if closest >= MONTH else 0.02) else step
    )


def spelled(seconds: float, in_words: bool = False) -> str:
    """Give "15min" or "15 minutes" for 900."""
    unit = next((unit for unit, size in _UNITS.items() if seconds % size == 0), "second")
    count = np.format_float_positional(seconds / _UNITS[unit], 9, trim="-")
    return (
        f"{count} {unit}{'s' * (count != '1')}" if in_words else count + _SHORT.get(unit, unit[0])
    )


def duration(text: Any, option: str = "--step") -> tuple[float, bool]:
    """Read "15min" as (900, True) and a plain "15" as (15, False)."""
    pattern = r"(\d*\.?\d+(?:e[-+]?\d+)?)? ?(?:(M|mo|months?)|([Qq]|quarters?)|([Yy]|years?))?"
    if (match := re.fullmatch(pattern, str(text))) and match.lastindex:
        size = float(match[1] or 1) * (1, MONTH, 3 * MONTH, 12 * MONTH)[match.lastindex - 1]
    else:
        words = re.sub(r"(?<![A-Za-z])[dwHS]$", lambda unit: unit[0].swapcase(), str(text))
        size = pd.to_timedelta(re.sub(r"^(?=\D)", "1", words), errors="coerce").total_seconds()
    if not 0 < size < np.inf:
        raise ValueError(f"{option} takes a number or a duration like 15min, 1D or 1M, not {text}")
    return size, not match or match.lastindex != 1
