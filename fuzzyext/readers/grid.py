"""Put readings on a regular time grid, and cut recordings into windows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fuzzyext.readers.options import Options
from fuzzyext.readers.table import Text
from fuzzyext.readers.times import DAY, duration, show_duration, show_time

_MONTH = 30.436875 * DAY
_ROUND_STEPS = np.array(
    [unit * n for unit in (1, 60) for n in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [3600 * n for n in (1, 2, 3, 4, 6, 8, 12, 24, 168)]
    + [_MONTH * n for n in (1, 3, 6, 12)]
)
_SAMPLED_READINGS = 500_000


@dataclass
class Readings:
    """Readings of some recordings, in chunks so that no step needs a second copy of them all."""

    names: list[str]
    way: str = "number"  # how the times were written; dates and clock times are in seconds
    codes: list[np.ndarray] = field(default_factory=list)  # each [n], into names
    times: list[np.ndarray] = field(default_factory=list)  # each [n]
    values: list[np.ndarray] = field(default_factory=list)  # each [n, C]
    labels: list[Text] = field(default_factory=list)  # each [n], if there are any
    clock_changes: bool = False  # the times are local, and summer time begins or ends among them

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return zip(self.codes, self.times, self.values, strict=True)


class Slots(NamedTuple):
    """The steps of all recordings, end to end: those of number i run from `bounds[i]`."""

    bounds: np.ndarray
    zeros: np.ndarray  # the time at which each recording's first step opens
    step: float

    def of(self, codes: np.ndarray, times: np.ndarray) -> np.ndarray:
        steps = np.floor((times - self.zeros[codes]) / self.step)
        return self.bounds[codes] + steps.astype(np.int64)

    def locate(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The recording that each slot belongs to, and the time of its middle."""
        codes = np.searchsorted(self.bounds, slots, side="right") - 1
        return codes, self.zeros[codes] + (slots - self.bounds[codes] + 0.5) * self.step


@dataclass
class Grid:
    values: np.ndarray  # [slots, C]
    slots: Slots
    starts: np.ndarray  # the time of each recording's first step
    window: int | None  # in steps; every recording is a whole number of windows
    start: str
    notes: list[str]


def to_grid(readings: Readings, options: Options) -> Grid:
    first, last = np.full((2, len(readings.names)), [[np.inf], [-np.inf]])
    for codes, times, _ in readings:
        np.minimum.at(first, codes, times)
        np.maximum.at(last, codes, times)
    step, is_binned = _choose_step(readings, options)
    window = None if options.window is None else window_steps(options.window, step, readings.way)
    start = options.start or ("shared" if _run_together(first, last) else "own")

    # A reading goes to slot floor((time - zero) / step). Readings that keep to the step sit in
    # the middle of their slots, so that a late or early one stays in its own.
    starts = _starts(first, last, step, window, start, readings.way)
    if is_binned:
        starts = np.floor(starts / step + 1e-6) * step if not window else starts
        zeros = starts - 1e-6 * step
    else:
        lead = np.floor((first - starts) / step + (0.25 if window else 0.5))
        zeros = first - (lead + 0.5) * step
    lengths = np.floor((last - zeros) / step) + 1
    if window:
        lengths = np.ceil(lengths / window) * window
    _check_size(readings, lengths, first, last)
    slots = Slots(np.concatenate([[0], np.cumsum(lengths.astype(np.int64))]), zeros, step)

    repeats = options.repeats or "mean"
    values, counts = _fill(readings, slots, repeats)
    notes = []
    if counts.max(initial=0) > 1:
        if options.repeats is None and not is_binned:
            _refuse_repeats(readings, slots, counts.max(axis=1))
        notes.append(f"Took the {repeats} of several readings in {(counts > 1).sum():,} places.")
    if not window and np.ptp(first) > step / 2:
        notes.append(
            "All series are on one clock, so a late start is missing values (see --start)."
            if start == "shared"
            else "The series cover different times, so each has its own start (see --start)."
        )
    return Grid(values, slots, starts, window, start, notes)


def _refuse_repeats(readings: Readings, slots: Slots, counts: np.ndarray) -> None:
    repeated = np.flatnonzero(counts > 1)
    codes, times = slots.locate(repeated)
    # When summer time ends, one hour of the night comes twice.
    is_night = (times + 3600) % DAY < 5 * 3600
    for i in np.flatnonzero(~(readings.clock_changes & is_night & (counts[repeated] == 2)))[:1]:
        name = readings.names[codes[i]]
        raise ValueError(
            f"{f'`{name}` has' if name else 'there are'} {counts[repeated[i]]} readings at "
            f"{show_time(times[i], readings.way)}; pass --repeats mean, sum, first or last to "
            "combine them, or --id COLUMN if they belong to different series"
        )


def _choose_step(readings: Readings, options: Options) -> tuple[float, bool]:
    """The step, and whether readings are gathered into steps rather than lying on them."""
    gaps = _sample_gaps(readings)
    natural = _natural_step(gaps, readings.way) if len(gaps) else None
    if options.step is not None:
        step, has_unit = duration(options.step, "--step")
        if has_unit and readings.way == "number":
            raise ValueError("the times are plain numbers, so --step must be one too")
        return step, len(gaps) > 0 and (natural is None or step > 1.5 * natural)
    if len(gaps) and natural is None:
        usual = np.median(gaps)
        shown = f"{usual:g}" if readings.way == "number" else show_duration(usual)
        raise ValueError(
            f"the readings come at irregular times, about {shown} apart; "
            "pass --step to average them over a regular grid"
        )
    return natural or 1.0, False


def _sample_gaps(readings: Readings) -> np.ndarray:
    """Times between successive readings, in a bounded sample of the recordings."""
    stride = sum(map(len, readings.codes)) // _SAMPLED_READINGS + 1
    chosen = [(c[c % stride == 0], t[c % stride == 0]) for c, t, _ in readings]
    codes, times = (np.concatenate(parts) for parts in zip(*chosen, strict=True))
    order = np.lexsort((times, codes))
    gaps = np.diff(times[order])[np.diff(codes[order]) == 0]
    return gaps[gaps > 0]


def _natural_step(gaps: np.ndarray, way: str) -> float | None:
    """The step of which nearly all gaps are multiples, allowing for absent rows and jitter."""
    short = gaps[gaps <= 1.5 * np.quantile(gaps, 0.1, method="lower")]
    step = float(short.mean())
    multiples = np.maximum(np.round(gaps / step), 1)
    near = multiples <= 10  # over a longer gap, a small error in the step adds up
    if np.mean(np.abs(gaps / step - multiples)[near] < 0.35) < 0.95:
        return None
    if np.ptp(short) < 1e-3 * step and step < 27 * DAY or way == "number":
        exact = gaps[near].sum() / multiples[near].sum()
        return float(f"{exact:.10g}")
    closest = _ROUND_STEPS[np.argmin(np.abs(np.log(_ROUND_STEPS / step)))]
    tolerance = 0.09 if closest >= _MONTH else 0.02
    return float(closest if abs(closest / step - 1) < tolerance else step)


def window_steps(window: str | int, step: float, way: str) -> int:
    size, has_unit = duration(window, "--window")
    if has_unit and way == "number":
        raise ValueError("there are no dates or clock times, so give --window as a number of steps")
    steps = size / step if has_unit else size
    if steps < 2 or abs(steps - round(steps)) > 1e-3:
        raise ValueError(
            f"--window {window} is {steps:g} steps, but must be a whole number of at "
            "least 2; change it or --step"
        )
    return round(steps)


def _run_together(first: np.ndarray, last: np.ndarray) -> bool:
    """Whether the recordings cover one period, as meters do and separate trials do not."""
    delays, spans = first - first.min(), last - first
    return bool(np.median(delays) <= np.median(spans) / 4 and delays.max() <= spans.max())


def _starts(
    first: np.ndarray, last: np.ndarray, step: float, window: int | None, start: str, way: str
) -> np.ndarray:
    if window:
        span = window * step
        anchor = first if start == "own" else first.min()
        if way != "number":  # windows begin at midnight, and weeks on a Monday
            anchor = np.floor((anchor + step / 4) / DAY) * DAY
            if span % (7 * DAY) == 0:
                anchor = anchor - (anchor - 4 * DAY) % (7 * DAY)
        return anchor + np.floor((first - anchor + 1e-6 * step) / span).clip(0) * span
    if start == "shared":
        return np.full_like(first, first.min())
    if way != "number" and step < DAY:
        # Where most begin at one time of day, a somewhat later one lacks its first readings.
        late = (first - np.median(first % DAY)) % DAY
        if np.mean(late < step / 2) > 0.5:
            return first - np.where(late <= np.median(last - first) / 2, late, 0)
    return first


def _check_size(
    readings: Readings, lengths: np.ndarray, first: np.ndarray, last: np.ndarray
) -> None:
    n_readings = sum(map(len, readings.codes))
    if lengths.sum() > 50 * n_readings + 1000:
        i = np.argmax(lengths)
        raise ValueError(
            f"the time grid would have {lengths.sum():,.0f} steps for {n_readings:,} readings, as "
            f"`{readings.names[i] or 'the file'}` runs from {show_time(first[i], readings.way)} to "
            f"{show_time(last[i], readings.way)}; correct a stray time, or pass a larger --step"
        )


def _fill(readings: Readings, slots: Slots, repeats: str) -> tuple[np.ndarray, np.ndarray]:
    n_channels = readings.values[0].shape[1]
    grid = np.zeros(slots.bounds[-1] * n_channels)
    counts = np.zeros(len(grid), dtype=np.int32)
    for codes, times, values in readings:
        present = ~np.isnan(values)
        places = (slots.of(codes, times)[:, None] * n_channels + np.arange(n_channels))[present]
        found = values[present]
        if repeats in ("first", "last"):
            order = slice(None, None, 1 if repeats == "first" else -1)
            distinct, index = np.unique(places[order], return_index=True)
            wanted = (counts[distinct] == 0) | (repeats == "last")
            grid[distinct[wanted]] = found[order][index[wanted]]
        else:
            np.add.at(grid, places, found)
        np.add.at(counts, places, np.int32(1))
    if repeats == "mean":
        np.divide(grid, counts, out=grid, where=counts > 1)
    grid[counts == 0] = np.nan
    return grid.reshape(-1, n_channels), counts.reshape(-1, n_channels)
