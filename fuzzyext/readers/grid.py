"""Put readings on the clock of a plan, and cut recordings into windows. Nothing is decided here."""

from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.readers.cells import Kind
from fuzzyext.readers.clock import MONTH, Clock, Readings, duration
from fuzzyext.readers.plan import Plan
from fuzzyext.readers.times import DAY, from_months, to_months


class Grid(Clock):
    """The steps of all samples, end to end. A sample is a recording, or a window of one."""

    def __init__(self, readings: Readings, extent: np.ndarray, plan: Plan) -> None:
        """This uses up the readings' times, to save memory."""
        super().__init__(plan)
        (first, last, _), step, self.plan = extent, self.step, plan
        self.owners, self.starts, ends = (
            self._windows(first, last) if plan.window else self._series(extent)
        )
        # A reading goes to slot floor((time - zero) / step). Readings that keep to the step sit in
        # the middle of their slots, so that a late or early one stays in its own.
        starts = self.starts[np.searchsorted(self.owners, np.arange(len(first)))]
        lead = np.floor((first - starts + (self.early if plan.window else step / 2)) / step)
        self._opens = starts if plan.binned else first - lead * step
        zeros = self._opens - (self.early if plan.binned else step / 2)
        lengths, cuts = np.floor((last - zeros) / step) + 1, 0
        if plan.window:
            cuts, stops = np.ceil(
                ([self.starts, ends] - self._opens[self.owners] - self.early) / step
            )
            np.maximum.at(lengths, self.owners, stops)
        if np.sum(last - first) / step > 50 * len(readings.codes) + 1000:
            since, until = self.shown(extent[:2, (i := np.argmax(lengths))])
            raise ValueError(
                f"the time grid would be nearly empty, as `{readings.names[i] or 'the file'}` runs "
                f"from {since} to {until}; correct a stray time, or pass a larger --step"
            )
        self._bounds = np.append(0, np.cumsum(lengths)).astype(np.int64)
        self.cuts = np.append(self._bounds[self.owners] + cuts, self._bounds[-1]).astype(np.int64)
        self.slots, readings.times = readings.times.view(np.int64), None  # -1 before the origin
        for part in (slice(i, i + 2**16) for i in range(0, len(self.slots), 2**16)):
            codes = readings.codes[part].astype(np.intp)
            steps = np.floor((self.slots[part].view(float) - zeros[codes]) / step)
            self.slots[part] = np.where(steps < 0, -1, self._bounds[codes] + steps)

    def fill(self, readings: Readings, values: np.ndarray, notes: list[str]) -> np.ndarray:
        """Give the values [slots, C], with NaN where there is no reading."""
        grid, is_used = (
            np.full((self.cuts[-1] + 1, values.shape[1]), np.nan),
            np.zeros(self.cuts[-1] + 1, bool),
        )
        grid[self.slots], is_used[self.slots] = values, True
        if is_used.sum() == len(values):
            return grid[:-1]
        groups, repeats = pd.DataFrame(values).groupby(self.slots), self.plan.repeats or "mean"
        counts = groups.count()
        grid[counts.index] = groups.agg(repeats).where(counts > 0)
        counts = counts.max(axis=1)[lambda counts: (counts > 1) & (counts.index >= 0)]
        codes = np.searchsorted(self._bounds, counts.index, side="right") - 1
        times = self._opens[codes] + (counts.index.to_numpy() - self._bounds[codes]) * self.step
        # When summer time ends, one hour of the night comes twice.
        is_excused = ((times + 3600) % DAY < 5 * 3600) & (counts == 2) & bool(self.plan.window)
        faults = np.flatnonzero(~(is_excused & (readings.utc_offsets.nunique() > 1)))
        for i in faults[: int(not self.plan.repeats and not self.plan.binned)]:
            raise ValueError(
                f"`{readings.names[codes[i]] or 'the file'}` has {counts.iloc[i]} readings at "
                f"{self.shown(times[i : i + 1])[0]}; pass --repeats mean, sum, first or last to "
                "combine them, or --id COLUMN if they belong to different series"
            )
        notes += [f"Took the {repeats} of several readings in {len(counts):,} places."][
            : len(counts)
        ]
        return grid[:-1]

    def as_times(self, times: np.ndarray) -> pd.Index:
        """Times on this clock as dates, times of day or plain numbers."""
        if self.kind == Kind.NUMBER:
            return pd.Index(times.round(12))
        micros = (1e6 * (from_months(times + 1e-6) if self.is_monthly else times)).round()
        return pd.Index(micros.astype("M8[us]" if self.kind == Kind.DATE else "m8[us]"))

    def shown(self, times: np.ndarray) -> pd.Index:
        codes, distinct = pd.factorize(self.as_times(times))
        texts = (f"{time:.12g}" if isinstance(time, float) else str(time) for time in distinct)
        return pd.Index([t.removeprefix("0 days ").removesuffix(" 00:00:00") for t in texts])[codes]

    def _series(self, extent: np.ndarray) -> tuple[Any, Any, Any]:
        """Where each series starts rests on the plan and on that series alone."""
        plan, step, origin, span = self.plan, self.step, self.plan.origin, self.plan.span or 0
        first, last = extent[:2] // step * step if plan.binned else extent[:2]
        shift = 0 if plan.binned else extent[2] - (plan.utc_offset or 0)
        local, is_shared = first + shift + step / 2, plan.start == "shared"

        def overlaps(start: np.ndarray) -> np.ndarray:
            common = np.minimum(last + step, start + span) - np.maximum(first, start)
            return 2 * common >= np.minimum(last + step - first, span) - step / 2

        def latest(cycle: float) -> np.ndarray:
            """The origin's point in the year, month, week or day, as it last came round."""
            if (months := round(cycle / MONTH)) == 0:
                return local - (local - origin) % cycle - shift
            rest = origin - from_months(to_months(origin) // months * months)
            return from_months(to_months(local - rest) // months * months) + rest - shift

        ways: list[Any] = [(overlaps(origin + 0 * first), origin)] if is_shared else []
        cycles = {12 * MONTH: DAY} | ({MONTH: 3 * DAY} if abs(span - MONTH) < 3 * DAY else {})
        cycles = {12: 0} if self.is_monthly else cycles | {7 * DAY: 3600}  # with their slack
        for cycle in cycles if is_shared and self.kind == Kind.DATE else ():
            ways.append((last - latest(cycle) < span + cycles[cycle] - step / 2, latest(cycle)))
        if self.is_subdaily and origin is not None:
            ways.append((overlaps(latest(DAY)) | (is_shared and span > DAY - step), latest(DAY)))
            ways.append((overlaps(latest(DAY) + DAY) & is_shared, latest(DAY) + DAY))
        return np.arange(len(first)), np.select(*zip(*ways, (True, first), strict=True)), None

    def _windows(self, first: np.ndarray, last: np.ndarray) -> tuple[Any, Any, Any]:
        """Each window's recording, and the times at which it begins and ends."""
        window, origin = self.plan.window, self.plan.origin
        size, has_unit = duration(window, "--window")
        if has_unit and self.kind == Kind.NUMBER:
            raise ValueError("there are no dates or clock times, so give --window in steps")
        is_calendar = has_unit and size % MONTH == 0 and not self.is_monthly
        steps = size / self.seconds if has_unit else size
        if steps < 2 or (abs(steps - round(steps)) > 1e-3 and not is_calendar):
            raise ValueError(
                f"--window {window} must be a whole number of 2 or more steps, not {steps:g}"
            )
        anchor = self.anchor(first, window) if origin is None else origin + 0 * first
        ends, span = np.array([first, last]) + self.early, round(steps) * self.step
        if is_calendar:
            ends, span, anchor = to_months(ends), size / MONTH, 0 * first
        low, high = np.floor((ends - anchor) / span).astype(np.int64)
        owners = np.repeat(np.arange(len(first)), np.minimum(high - low + 1, 2**24))
        numbers = low[owners] + np.arange(len(owners)) - np.searchsorted(owners, owners)
        edges = anchor[owners] + span * np.array([numbers, numbers + 1])
        starts, stops = from_months(edges) if is_calendar else edges
        return owners, starts, stops
