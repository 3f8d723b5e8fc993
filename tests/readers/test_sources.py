"""DataFrames, lists in cells, compressed files and arrays."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fuzzyext.readers import read_series, read_vectors
from fuzzyext.series.data import Series
from tests.readers.advice import follow_advice

VALUES = np.random.default_rng(0).normal(size=(4, 5)).round(3)
NAMES = ["ash", "elm", "fir", "oak"]
FRAME = pd.DataFrame(VALUES, pd.Index(NAMES, name="tree"), list("abcde"))


@pytest.mark.parametrize("ending", ["data", "csv.gz", "CSV.GZ", "zip", "tsv.bz2", "xz", "2024"])
def test_any_ending(tmp_path, ending):
    FRAME.to_csv(tmp_path / f"a.{ending}")
    assert_array_equal(read_vectors(tmp_path / f"a.{ending}").data, VALUES)


@pytest.mark.parametrize("ending", ["gz", "xz", "zip", "bz2"])
def test_a_damaged_archive_is_named(tmp_path, ending):
    FRAME.to_csv(path := tmp_path / f"a.{ending}")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=f"a.{ending}: "):
        read_vectors(path)


def test_json_is_no_table(file):
    with pytest.raises(ValueError, match="DataFrame"):
        read_vectors(file(FRAME.to_json(orient="records", lines=True), "a.jsonl"))


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.reset_index(),
        FRAME.rename_axis(None),
        FRAME.convert_dtypes(),
        FRAME.astype(str),
        FRAME.reset_index().astype({"tree": pd.CategoricalDtype(["yew", *NAMES[::-1]])}),
        FRAME.assign(flag=True, more=[{"x": 1}] * 4),
    ],
)
@pytest.mark.parametrize("reader", [read_vectors, read_series])
def test_frames(frame, reader):
    before = frame.copy()
    samples = reader(frame)
    assert samples.ids == NAMES and (samples.data.reshape(4, 5) == VALUES).all()
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-30", periods=5, tz="Europe/Oslo"),
        pd.period_range("2020Q3", periods=5, freq="Q"),
        pd.period_range("2020-12-20", periods=5, freq="W"),
        pd.timedelta_range("22h", periods=5, freq="h"),
    ],
)
def test_frames_indexed_by_time(index):
    wide = pd.DataFrame(VALUES.T, index, NAMES)
    for frame in (wide, wide.T, wide.stack().swaplevel().rename("size")):
        samples = read_series(frame)
        assert samples.ids == NAMES and (samples.data[:, 0] == VALUES).all()


def test_the_unused_columns_are_kept():
    frame = FRAME.assign(soil=["clay", "sand", None, "clay"], age=[3, 9, 4, 1])
    frame.loc["elm", "a"] = frame.loc["elm", list("bcde")] = np.nan
    extra = read_vectors(frame, ignore="age").extra
    assert extra["age"].tolist() == [3, 4, 1] and extra["soil"].isna().tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "spell",
    [None, lambda x: str(x.tolist()), str, lambda x: "{" + ",".join(map(str, x)) + "}"]
    + [lambda x: " ".join(map(str, x)), lambda x: ";".join(map(str, x))],
)
def test_lists_in_a_cell(tmp_path, spell):
    frame = pd.DataFrame({"id": NAMES, "n": [35, 21, 20, 9], "embedding": list(VALUES)})
    if spell:
        frame["embedding"] = frame["embedding"].map(spell)
    path = tmp_path / ("a.csv" if spell else "a.parquet")
    (frame.to_csv if spell else frame.to_parquet)(path, index=False)
    samples = read_vectors(path)
    assert_array_equal(samples.data, VALUES)
    assert samples.skipped_columns[0][0] == "column `n`"
    assert_array_equal(read_vectors(path, like=samples.settings).data, VALUES)
    assert_array_equal(read_series(path).data[:, 0], VALUES)


def test_lists_of_other_lengths_or_of_words():
    frame = pd.DataFrame({"id": NAMES, "x": [row[: 5 - i] for i, row in enumerate(VALUES)]})
    assert read_series(frame).summary.startswith("4 series, 2 to 5 steps")
    with pytest.raises(ValueError, match="`elm`"):
        read_vectors(frame)
    assert_array_equal(read_vectors(FRAME.assign(tags=[["old", "tall"]] * 4)).data, VALUES)


def test_an_array_with_its_channels_last(tmp_path):
    X, path = np.random.default_rng(0).normal(size=(6, 40, 3)), tmp_path / "a.npy"
    np.save(path, X[..., :1])
    assert_array_equal(read_series(path).data, X[..., :1].swapaxes(1, 2))
    np.save(path, X)
    samples = follow_advice(read_series, path)
    assert_array_equal(samples.data, X.swapaxes(1, 2))
    for later in (X, X.swapaxes(1, 2)):
        np.save(path, later)
        assert_array_equal(read_series(path, like=samples.settings).data, X.swapaxes(1, 2))
    np.save(path, X)
    assert Series(read_series(path, channel_axis="first").data).n_channels == 40


def test_options_that_would_do_nothing(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    dated = FRAME.set_axis(pd.date_range("2024-01-01", periods=5), axis=1)
    for reader, source, option in [
        (read_series, FRAME, {"repeats": "sum"}),
        (read_series, dated, {"repeats": "sum"}),
        (read_vectors, FRAME, {"window": 2}),
        (read_vectors, tmp_path / "a.npy", {"ignore": 1}),
    ]:
        with pytest.raises(ValueError, match=f"--{next(iter(option))} does not apply"):
            reader(source, **option)
