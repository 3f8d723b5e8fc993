import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fuzzyext.readers import read_series
from tests.readers.advice import follow_advice

SITES = ["north", "south", "east"]
VALUES = np.random.default_rng(0).normal(size=(3, 8)).round(2)
TIMES = pd.date_range("2024-01-28", periods=8)
NAN = np.nan


def long(times=TIMES, values=VALUES):
    rows = [
        (s, t, v)
        for s, own in zip(SITES, values, strict=True)
        for t, v in zip(times, own, strict=True)
    ]
    return pd.DataFrame(rows, columns=["site", "time", "load"])


def wide(times=TIMES):
    return pd.DataFrame(VALUES.T, columns=SITES).assign(when=times)


def in_rows(steps):
    return pd.DataFrame(VALUES, pd.Index(SITES, name="site"), steps).reset_index()


LAYOUTS = {
    "long": long(),
    "long, by time": long().sort_values("time", kind="stable", ascending=False),
    "long, with an index": long().reset_index(names=""),
    "long, with text": long().assign(note="fine", kind=np.repeat(["a", "b", "a"], 8)),
    "columns": wide(),
    "columns, with text": wide().assign(unit_of_measure="kWh"),
    "rows": in_rows([f"t{i}" for i in range(8)]),
    "rows, sorted as text": in_rows([f"t{i}" for i in range(5, 13)]).sort_index(axis=1),
    "rows of years": in_rows(range(2001, 2009)),
    "rows of dates": in_rows(TIMES.strftime("%d %b %Y")),
    "rows of hours": in_rows([f"{hour}:00" for hour in range(8)]),
    "rows of months": in_rows(["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_read_the_same(file, layout):
    samples = read_series(file(LAYOUTS[layout]))
    assert samples.ids == SITES
    assert_array_equal(samples.data[:, 0], VALUES)


CLOCKS = pd.date_range("2024-01-28 10:30", periods=8, freq="30min")
SPELLINGS = {
    **{
        form: TIMES.strftime(form)
        for form in ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y%m%d", "%b %d, %Y"]
    },
    **{
        form: CLOCKS.strftime(form)
        for form in ["%H:%M", "%I:%M %p", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%MZ"]
    },
    "summer time": pd.date_range("2024-03-31", periods=8, freq="h", tz="Europe/Oslo"),
    "month ends": pd.date_range("2023-11-30", periods=8, freq="ME"),
    "months": pd.period_range("2023-11", periods=8, freq="M").astype(str),
    "quarters": pd.period_range("2023Q3", periods=8, freq="Q").astype(str),
    "leap years": pd.date_range("2019", periods=8, freq="YS"),
    "unix": 1_700_000_000 + 60 * np.arange(8),
    "tenths": np.arange(8) * 0.1,
    "jitter": CLOCKS + pd.to_timedelta([0, 40, -35, 12, 50, -20, 5, -48], unit="s"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_absent_row_is_a_gap_that_shifts_nothing(file, spelling):
    samples = read_series(file(long(SPELLINGS[spelling]).drop([3, 8, 22, 23])))
    expected = VALUES.copy()
    expected[0, 3] = expected[1, 0] = NAN
    for found, wanted in zip(samples.data, [*expected[:2], expected[2, :6]], strict=True):
        assert_array_equal(found, [wanted])
    assert samples.summary.startswith("3 series, 6 to 8 steps, 1 channel, ids from `site`")


def test_any_order_gives_one_grid(file):
    random = np.random.default_rng(0)
    values = random.normal(size=(40, 2, 60)).round(3)
    meters, days = np.divmod(np.arange(40 * 60), 60)
    dates = pd.date_range("2024-01-01", periods=60).strftime("%d/%m/%Y")[days]
    frame = pd.DataFrame(
        {"id": meters, "date": dates, "a": values[meters, 0, days], "b": values[meters, 1, days]}
    )
    # The first rows cannot tell day from month.
    frame = frame.sample(frac=1, random_state=0).sort_values(
        "date", key=lambda d: d.str[:2], kind="stable"
    )
    samples = read_series(file(frame))
    assert samples.columns == ["a", "b"]
    assert_array_equal(samples.data, values[np.array(samples.ids, dtype=int)])


def test_parquet_with_real_timestamps(tmp_path):
    long(CLOCKS.tz_localize("Asia/Kolkata")).to_parquet(tmp_path / "data.parquet")
    assert_array_equal(read_series(tmp_path / "data.parquet").data[:, 0], VALUES)


def test_date_and_clock_in_two_columns(file):
    frame = long(pd.date_range("2024-01-28 21:00", periods=8, freq="h"))
    frame = frame.assign(date=frame["time"].dt.date, time=frame["time"].dt.time)
    assert_array_equal(read_series(file(frame)).data[:, 0], VALUES)


def test_ambiguous_dates(file):
    path = file(wide([f"0{day}/02/2024" for day in range(1, 9)]))
    with pytest.raises(ValueError, match="--date-order dmy or --date-order mdy"):
        read_series(path)
    assert "One step is 1 day." in read_series(path, date_order="dmy").notes
    assert "One step is 1 month." in read_series(path, date_order="mdy").notes


@pytest.mark.parametrize(("repeats", "value"), [("mean", 2), ("sum", 4), ("first", 1), ("last", 3)])
def test_repeated_timestamps(file, repeats, value):
    path = file("site,time,load\na,1,0.5\na,2,1\nb,1,7\nb,2,9\na,2,3\n")
    with pytest.raises(ValueError, match="`a` has 2 readings at 2; pass --repeats"):
        read_series(path)
    assert read_series(path, repeats=repeats).data[:, 0].tolist() == [[0.5, value], [7, 9]]


def test_irregular_times_need_a_step(file):
    path = file(
        long(
            pd.Timestamp("2024-01-01")
            + pd.to_timedelta([0, 7, 23, 31, 70, 81, 100, 171], unit="min")
        )
    )
    with pytest.raises(ValueError, match="irregular.*--step"):
        read_series(path)
    hourly = [VALUES[0, :4].mean(), VALUES[0, 4:7].mean(), VALUES[0, 7]]
    np.testing.assert_allclose(read_series(path, step="1h").data[0, 0], hourly)


def test_separate_recordings_start_on_their_own(file):
    frame = long(CLOCKS)
    frame["time"] += pd.to_timedelta(np.repeat([0, 3, 40], 8), unit="D")
    data = read_series(file(frame.drop(8))).data[:, 0]
    assert_array_equal(data[[0, 2]], VALUES[[0, 2]])
    assert_array_equal(data[1], [NAN, *VALUES[1, 1:]])


@pytest.mark.parametrize("layout", [long, wide])
def test_windows_begin_at_midnight(file, layout):
    path = file(layout(pd.date_range("2024-01-01 06:00", periods=8, freq="6h")))
    samples = read_series(path, window="1D")
    assert samples.ids[:4] == [
        "north 2024-01-01",
        "north 2024-01-02",
        "north 2024-01-03",
        "south 2024-01-01",
    ]
    assert_array_equal(samples.data[:3].ravel(), [NAN, *VALUES[0], NAN, NAN, NAN])
    assert_array_equal(read_series(path, like=samples.settings).data, samples.data)
    with pytest.raises(ValueError, match="whole number"):
        read_series(path, window="15h")


def test_windows_keep_to_the_local_clock(file):
    times = pd.date_range("2024-10-26", "2024-10-28 23:00", freq="h", tz="Europe/Oslo")
    samples = read_series(file(pd.DataFrame({"time": times, "load": times.hour**2})), window="1d")
    assert_array_equal(samples.data[:, 0], [np.arange(24) ** 2] * 3)


def test_a_zone_excuses_no_other_repeat(file):
    times = pd.date_range("2024-10-26", "2024-10-28 23:00", freq="h", tz="Europe/Oslo")
    frame = pd.DataFrame({"time": times.append(times[12:13]), "load": 1.5})
    with pytest.raises(ValueError, match="2 readings at 2024-10-26 12:00"):
        read_series(file(frame), window="1D")


def test_each_window_has_its_own_label(file):
    path = file(long().assign(shift=np.tile(np.repeat(["early", "late"], 4), 3)))
    assert read_series(path, label="shift", window=4).labels.tolist() == ["early", "late"] * 3
    with pytest.raises(ValueError, match="`north` has both the labels `early`, `late`"):
        read_series(path, label="shift")


def test_windows_of_so_many_steps(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    samples = read_series(tmp_path / "a.npy", window=5)
    assert samples.ids[:3] == ["1 0", "1 5", "2 0"]
    assert_array_equal(samples.data[1, 0], [*VALUES[0, 5:], NAN, NAN])


def test_sentinels_labels_and_series_with_no_values(file):
    values = VALUES.astype(object)
    values[0, 2], values[1], values[2, 1] = "-9999.0", "", "offline"
    frame = long(values=values).assign(grade=np.repeat([1, 2, 3], 8))
    samples = read_series(file(frame), na_values=[-9999, "offline"], label="grade")
    assert samples.skipped == [("south", "no values")] and samples.labels.tolist() == ["1", "3"]
    assert np.argwhere(np.isnan(samples.data[:, 0])).tolist() == [[0, 2], [1, 1]]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (long().assign(grade=np.repeat([1, 2, 1], 8)), "`grade` never changes.*--label"),
        (long().assign(n=np.tile(range(8), 3)), "`n` counts up.*--time"),
        (long().assign(sensor=np.repeat(list("xyz"), 8)), "`site`, `sensor`.*--id"),
        (long().assign(read_on=TIMES[0]), "`time`, `read_on`.*--time"),
        (long().assign(site=np.repeat([4, 9, 6], 8)).rename(columns={"site": "x"}), "--id"),
        (long(range(8)).rename(columns={"time": "k"}), "no time column.*--time"),
        (long().replace("south", ""), "row 10 has no id"),
        (long(TIMES.insert(0, pd.Timestamp("1924-01-27"))[:8]), "1924-01-27.*stray time"),
        (wide().assign(sky=["sun", "rain"] * 4), "--id sky.*--layout columns"),
        (wide().drop(columns="when"), "--layout rows.*--layout columns"),
        (in_rows(range(8)).assign(altitude=[3.5, 9.1, 4.2]), "`altitude`.*--ignore"),
    ],
)
def test_doubt_names_the_option(file, frame, message):
    with pytest.raises(ValueError, match=message):
        read_series(file(frame))


def test_a_later_file_gives_the_same_channels_and_step(file):
    first = read_series(file(long().assign(heat=VALUES.ravel() * 2)))
    later = long().assign(heat=NAN)[["heat", "load", "time", "site"]][:8:2]
    data = read_series(file(later), like=first.settings).data
    assert_array_equal(data[0, 0, ::2], VALUES[0, ::2])
    assert data.shape == (1, 2, 7) and np.isnan(data[0, 1]).all()


def test_rows_without_a_header(file):
    ragged = read_series(
        file("0.5,2.5,1.5\n1.5,0.1,7.2,0.3,4.4,2.2,9.1,3.3\n3.5,2.1,8.5,0.5,1,2,0.5\n")
    )
    assert ragged.summary.startswith("3 series, 3 to 8 steps")

    labelled = pd.DataFrame(np.column_stack([[1, 2] * 3, np.vstack([VALUES, -VALUES])]))
    for name in ("Toy_TRAIN.tsv", "toy.tsv"):
        samples = read_series(file(labelled.to_csv(sep="\t", index=False, header=False), name))
        assert_array_equal(samples.data[:3, 0], VALUES)
        assert samples.labels[:2].tolist() == ["1.0", "2.0"]
    with pytest.raises(ValueError, match="column `1`.*--label"):
        read_series(file(labelled.to_csv(index=False, header=False)))


def test_a_row_for_each_site_and_day(file):
    frame = in_rows([f"{hour}:00" for hour in range(8)])
    frame = pd.concat([frame.assign(date="2024-01-01"), frame.assign(date="2024-01-02")])
    assert read_series(file(frame)).ids[2:4] == ["east 2024-01-01", "north 2024-01-02"]


@pytest.mark.parametrize("index", ["", "Unnamed: 0", "index"])
@pytest.mark.parametrize("by_time", [False, True])
def test_row_numbers_are_no_ids(file, index, by_time):
    frame = long().rename(columns={"site": "Stock"})
    frame.insert(0, index, np.tile(range(8), 3))
    samples = read_series(file(frame.sort_values("time", kind="stable") if by_time else frame))
    assert samples.ids == SITES and (samples.data[:, 0] == VALUES).all()


@pytest.mark.parametrize("headings", [["Province/State", "Country/Region"], ["part", "country"]])
def test_ids_from_several_columns(file, headings):
    names = dict(zip(headings, [["", "North", "South"], ["Aland", "Dorne", "Dorne"]], strict=True))
    frame = pd.concat([pd.DataFrame(names), pd.DataFrame(VALUES, columns=TIMES.date)], axis=1)
    ids = ["Aland", "North Dorne", "South Dorne"]
    assert read_series(file(frame)).ids == ids
    frame = pd.concat([frame, frame[1:2].replace("Dorne", "Aland")])
    readings = frame.melt(headings, var_name="date")
    assert follow_advice(read_series, file(readings)).ids == [*ids, "North Aland"]


@pytest.mark.parametrize("wind", [list("NESWNESW"), list("NNNNSSSS")])
def test_a_remark_does_not_split_a_recording(file, wind):
    path = file(wide().assign(wind=wind))
    assert_array_equal(read_series(path, layout="long").data, VALUES[None])
    assert_array_equal(follow_advice(read_series, path).data[:, 0], VALUES)


@pytest.mark.parametrize("days_apart", [0, 9000])
def test_an_id_that_changes_after_the_first_rows(file, days_apart):
    times = pd.date_range("2001-01-01", periods=2100)
    frame = pd.DataFrame({"x": "a", "date": times, "v": np.sin(np.arange(2100))})
    other = frame.assign(x="b", date=times + pd.Timedelta(days=days_apart))
    assert read_series(file(pd.concat([frame, other]))).data.shape == (2, 1, 2100)


def test_a_step_of_text_is_not_dropped(file):
    frame = in_rows(range(2001, 2009))
    frame[2003] = ["2.2 e", "5 b", "about 7"]
    with pytest.raises(ValueError, match="column `2003`: '2.2 e'"):
        read_series(file(frame))


def test_a_flag_among_the_columns_asks(file):
    frame = pd.DataFrame({"time": range(48), "working": np.arange(48) // 24})
    frame["hires"] = np.random.default_rng(0).integers(0, 99, 48)
    with pytest.raises(ValueError, match="--label working"):
        read_series(file(frame), window=24)
