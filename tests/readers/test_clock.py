"""Times in every spelling, windows, and a later file on the clock of an earlier one."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fuzzyext.readers import read_series
from tests.readers.advice import follow_advice

VALUES = np.random.default_rng(0).normal(size=(2, 6)).round(2)


def long(**times):
    times = {name: list(values) * 2 for name, values in times.items()}
    return pd.DataFrame({"id": np.repeat(["a", "b"], 6), **times, "v": VALUES.ravel()})


MONTHS = pd.date_range("2020-10", periods=6, freq="MS")
WEEKS = pd.date_range("2020-12-14", periods=6, freq="7D")  # 2020 has 53 weeks
QUARTERS = [(2020 + (q + 2) // 4, (q + 2) % 4 + 1) for q in range(6)]
PERIODS = {
    **{f: MONTHS.strftime(f) for f in ["%b-%y", "%YM%m", "%Y-M%m", "%Y %b", "%B %Y", "%y-%b"]},
    **{f: WEEKS.strftime(f) for f in ["%G-W%V", "%GW%V", "W%V %G", "%G%V", "%G wk %V", "%G-%V"]},
    **{
        f: [f.format(y=y, q=q, s=y % 100) for y, q in QUARTERS]
        for f in ["{y} Q{q}", "Q{q} {y}", "{y}-q{q}", "Q{q}-{s}", "FY{y} Q{q}", "{q}Q{s}"]
    },
    "days of the month": pd.date_range("2023-01-29", periods=6).strftime("%d-%b"),
    "month names": MONTHS.strftime("%B"),
    "weekdays": pd.date_range("2024-01-05", periods=6).strftime("%a"),
    "numbered": [f"week {n}" for n in range(7, 13)],
    "hhmm": ["0030", "0040", "0050", "0100", "0110", "0120"],
    "hhmm overnight": ["2200", "2300", "0000", "0100", "0200", "0300"],
    "overnight": ["22:00", "23:00", "00:00", "01:00", "02:00", "03:00"],
    "am and pm": ["11:00 PM", "11:30 PM", "12:00 AM", "12:30 AM", "1:00 AM", "1:30 AM"],
    "padded counter": ["0000", "0050", "0100", "0150", "0200", "0250"],
    "milliseconds": [0, 50, 100, 150, 200, 250],
}


@pytest.mark.parametrize("spelling", PERIODS)
def test_periods_are_times(file, spelling):
    expected = VALUES.copy()
    expected[1, 3] = np.nan
    samples = read_series(file(long(time=PERIODS[spelling]).drop(9)))
    assert_array_equal(samples.data[:, 0], expected)
    heading = (
        "time"
        if spelling in ("milliseconds", "padded counter", "%G%V") or "hhmm" in spelling
        else "x"
    )
    wide = pd.DataFrame({heading: PERIODS[spelling], "a": VALUES[0], "b": VALUES[1]})
    assert_array_equal(read_series(file(wide)).data[:, 0], VALUES)


@pytest.mark.parametrize(
    "times",
    [
        [50, 51, 52, 1, 2, 3],
        [21, 22, 23, 0, 1, 2],
        [2450, 2451, 2452, 2501, 2502, 2503],
        [2020.2, 2020.3, 2020.4, 2021.1, 2021.2, 2021.3],
        ["005700", "005800", "005900", "010000", "010100", "010200"],
        ["00:00", "05:00", "10:00", "15:00", "20:00", "01:00"],
        pd.date_range("2020-01-11 23:00", periods=6, freq="h").strftime("%m/%d/%Y %H:%M"),
        [930, 940, 950, 1000, 1010, 1020],
        ["before", "start", "early", "middle", "late", "after"],
    ],
)
def test_doubtful_times_ask(file, times):
    assert_array_equal(follow_advice(read_series, file(long(time=times))).data[:, 0], VALUES)


@pytest.mark.parametrize("times", [PERIODS["am and pm"][2:] + ["2:00 AM", "2:30 AM"], range(6)])
@pytest.mark.parametrize("order", [[5, 4, 3, 2, 1, 0], [2, 0, 4, 1, 5, 3]])
def test_rows_out_of_order_are_sorted(file, times, order):
    frame = long(time=times).iloc[order + [6 + i for i in order]]
    assert_array_equal(read_series(file(frame)).data[:, 0], VALUES)


HOURS = pd.date_range("2024-02-29 21:00", periods=6, freq="h")
SPLIT = [
    {"year": MONTHS.year, "month": MONTHS.month},
    {"Year": MONTHS.year, "Month": MONTHS.strftime("%b")},
    {"yr": [y for y, _ in QUARTERS], "quarter": [f"Q{q}" for _, q in QUARTERS]},
    {"year": WEEKS.isocalendar().year, "week": WEEKS.isocalendar().week},
    {"date": HOURS.date, "hour": HOURS.hour},
    {"date": HOURS.date, "hr": HOURS.hour + 1},
    {"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": HOURS.hour},
    {"date": HOURS.date, "hhmm": HOURS.hour * 100},
    {"anno": [y for y, _ in QUARTERS], "trimestre": [q for _, q in QUARTERS]},
]


@pytest.mark.parametrize("parts", SPLIT, ids=" ".join)
def test_a_time_split_over_columns(file, parts):
    path = file(long(**parts))
    assert_array_equal(read_series(path, time=list(parts)).data[:, 0], VALUES)
    if not {"anno", "hhmm"} & set(parts):
        assert_array_equal(read_series(path).data[:, 0], VALUES)


def test_half_hours_of_a_date():
    frame = pd.DataFrame({"date": np.repeat(["2024-01-01", "2024-01-02"], 48)})
    frame = frame.assign(period=np.arange(96) % 48 + 1, v=np.sqrt(range(96)))
    assert_array_equal(read_series(frame, window="1D").data.ravel(), frame["v"])


def test_a_gap_in_plain_times_is_a_gap():
    assert read_series(long(time=[0, 2, 6, 12, 24, 48])).data.shape == (2, 1, 25)


def test_a_month_beside_a_date_is_no_part_of_it(file):
    samples = read_series(file(long(date=MONTHS, month=MONTHS.strftime("%b"))))
    assert samples.plan.time == ["date"]


def recording(start, periods, freq="h", name="a", **columns):
    times = pd.date_range(start, periods=periods, freq=freq)
    values = np.sqrt(np.arange(periods) + 2).round(3)
    return pd.DataFrame({"id": name, "time": times, "v": values, **columns})


@pytest.mark.parametrize(
    ("frame", "window", "starts", "lengths"),
    [
        (
            recording("2024-01-30", 40, "D"),
            "1M",
            ["2024-01-01", "2024-02-01", "2024-03-01"],
            [2, 29, 9],
        ),
        (recording("2024-01-31 22:00", 9), "1M", ["2024-01-01", "2024-02-01"], [2, 7]),
        (
            recording("2023-12-30", 370, "D"),
            "1Y",
            ["2023-01-01", "2024-01-01", "2025-01-01"],
            [2, 366, 2],
        ),
        (recording("2023-11-30", 9, "ME"), "1Y", ["2023-01-01", "2024-01-01"], [2, 7]),
        (recording("2024-03-30 23:00", 9, "D"), "1W", ["2024-03-25", "2024-04-01"], [2, 7]),
    ],
)
def test_calendar_windows(frame, window, starts, lengths):
    samples = read_series(frame, window=window)
    assert samples.ids == [f"a {start}" for start in starts] and samples.shared_clock
    assert list(samples.starts) == list(map(pd.Timestamp, starts))
    assert set(samples.sources) == {"a"} and samples.steps[0] == pd.Timedelta(0)
    present = ~np.isnan(samples.data[:, 0])
    assert present.sum(axis=1).tolist() == lengths and present[1:, 0].all()
    assert_array_equal(samples.data[:, 0][present], frame["v"])


def test_empty_windows_are_dropped():
    days = [recording(day, 24) for day in ("2024-01-01", "2024-01-03")]
    samples = read_series(pd.concat([*days, days[0].assign(id="b", v=np.nan)]), window="1D")
    assert samples.ids == ["a 2024-01-01", "a 2024-01-03"] and len(samples.starts) == 2
    assert samples.skipped == [("b", "no values")]


def test_one_recording_with_labels_and_remarks():
    frame = recording("2024-01-05", 48, kind=np.repeat(["work", "rest"], 24)).drop(columns="id")
    frame = frame.assign(wind=list("NNES") * 12, sky=np.repeat(["sun", "rain"], 24))
    samples = read_series(frame.drop(columns=["wind", "sky"]), window="1D", label="kind")
    assert samples.labels.tolist() == ["work", "rest"]
    samples = read_series(frame, window="1D", label="kind", layout="long")
    assert samples.data.shape == (2, 1, 24)
    assert samples.extra.to_dict("list") == {"sky": ["sun", "rain"]}
    assert not read_series(frame, window="6h", layout="long").shared_clock


def fleet(start, periods, freq="h"):
    return pd.concat(recording(start, periods, freq, name) for name in "abc")


OSLO = "Europe/Oslo"
LATER = {  # the fit, a later series, and the number of steps that it lacks at the start
    "the same day": (fleet("2024-01-01", 24), recording("2024-01-01 06:00", 18), 6),
    "a later day": (fleet("2024-01-01", 24), recording("2024-05-09 06:00", 18), 6),
    "an earlier evening": (fleet("2024-01-01", 24), recording("2023-05-09 20:00", 4), 20),
    "a whole later day": (fleet("2024-01-01", 24), recording("2024-05-09", 24), 0),
    "a day for each": (
        pd.concat(recording(f"2024-01-{day}", 24, name=day) for day in ("11", "15", "20")),
        recording("2024-05-09 17:00", 7),
        17,
    ),
    "summer time": (
        fleet(pd.Timestamp("2024-01-01", tz=OSLO), 24),
        recording(pd.Timestamp("2024-07-01 06:00", tz=OSLO), 18),
        6,
    ),
    "a later week": (fleet("2024-01-01", 168), recording("2024-02-07", 120), 48),
    "other whole days": (fleet("2024-01-01", 72), recording("2024-02-08", 72), 0),
    "a later month": (fleet("2024-01-01", 31, "D"), recording("2024-04-04", 27, "D"), 3),
    "a later year": (fleet("2023-01-01", 365, "D"), recording("2024-01-11", 356, "D"), 10),
    "months": (fleet("2023-01-01", 12, "MS"), recording("2026-03-01", 10, "MS"), 2),
    "a trial": (fleet("2024-01-01 10:30", 50, "s"), recording("2024-01-02 15:00", 50, "s"), 0),
    "plain numbers": (long(time=range(6)), long(time=range(6))[2:6], 2),
    "a night": (long(time=PERIODS["overnight"]), long(time=PERIODS["overnight"])[3:6], 3),
}


@pytest.mark.parametrize("case", LATER)
def test_a_later_series_keeps_the_clock(file, case):
    fitted, later, lead = LATER[case]
    settings = json.loads(json.dumps(read_series(file(fitted)).settings))
    expected = [np.nan] * lead + later["v"].tolist()
    assert_array_equal(read_series(file(later), like=settings).data[0][0], expected)
    together = read_series(file(pd.concat([later.assign(id="new"), fitted])), like=settings)
    assert_array_equal(together.data[0][0][: len(expected)], expected)
    assert read_series(file(later), like=settings, start="own").data[0][0][0] == expected[lead]


def test_readings_before_the_clock_are_listed():
    settings = read_series(fleet("2024-01-01 06:00", 12)).settings
    samples = read_series(later := recording("2024-02-01 04:00", 14), like=settings)
    assert_array_equal(samples.data[0, 0], later["v"][2:])
    assert samples.skipped[0][0] == "2 rows"


def test_windows_keep_their_places():
    first = read_series(recording("2024-01-01", 24 * 6), window="2D")
    later = read_series(recording("2024-01-04", 24), like=first.settings)
    assert later.ids == ["a 2024-01-03"] and np.isnan(later.data[0, 0, :24]).all()


def test_later_rows_keep_their_steps(file):
    first = read_series(file("id,2001,2002,2003,2004\na,1.5,2.5,0.5,4.5\nb,7.5,1.5,2.5,0.5\n"))
    later = read_series(file("id,2002,2004\nc,1.5,2.5\n"), like=first.settings)
    assert_array_equal(later.data[0, 0], [np.nan, 1.5, np.nan, 2.5])
    later = read_series(file("id,2005,2006,2007\nc,1.5,2.5,0.5\n"), like=first.settings)
    assert_array_equal(later.data[0, 0], [1.5, 2.5, 0.5])


@pytest.mark.parametrize(
    ("frame", "is_shared"),
    [
        (fleet("2024-01-01", 24), True),
        (fleet("2024-01-01", 200, "4ms"), False),
        (long(time=range(6)), False),
        (long(time=range(2001, 2007)), True),
        (long(hour=range(6)), True),
        (pd.DataFrame(VALUES).add_prefix("t"), False),
        (pd.DataFrame(VALUES).add_prefix("hour "), True),
        (pd.DataFrame(VALUES, columns=range(0, 60, 10), index=["a", "b"]).add_prefix("x_"), True),
    ],
)
def test_whether_there_is_a_shared_clock(frame, is_shared):
    samples = read_series(frame)
    assert samples.shared_clock is is_shared and len(samples.steps) == samples.data.shape[2]
