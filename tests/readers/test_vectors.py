import numpy as np
import pandas as pd
import pytest

from fuzzyext.readers import read_vectors
from tests.readers.advice import follow_advice

N = 30
DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 2)).round(2), columns=["w", "h"])
CLASSES = np.arange(N) % 3
SCATTERED = np.random.default_rng(1).permutation(10_000)[:N]


def with_first(name, values):
    return pd.concat([pd.DataFrame({name: values}), DATA], axis=1)


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("id", SCATTERED, True),
        ("CustomerID", SCATTERED, True),
        ("patient", SCATTERED, True),
        ("", np.arange(N), True),
        ("anything", [f"item {i}" for i in range(N)], True),
        ("store_id", CLASSES, False),
        ("label", CLASSES, False),
        ("Species", CLASSES, False),
        ("timestamp", 1.7e9 + CLASSES, False),
        ("colour", np.array(["red", "green", "blue"])[CLASSES], False),
    ],
)
def test_ids_times_and_labels_stay_out(file, name, values, is_id):
    samples = read_vectors(file(with_first(name, values)))
    np.testing.assert_array_equal(samples.data, DATA)
    assert samples.labels is None
    if is_id:
        assert samples.ids == [str(value) for value in values]
    else:
        assert f"Not used as data: `{name}`." in samples.notes


@pytest.mark.parametrize(
    ("name", "values"),
    [("n", np.arange(N)), ("ref", SCATTERED), ("grade", CLASSES), ("time", SCATTERED / 7)],
)
def test_a_doubtful_column_stops_until_it_is_named(file, name, values):
    path = file(with_first(name, values))
    with pytest.raises(ValueError, match=f"`{name}`.*--id, --label or --ignore.*--keep"):
        read_vectors(path)
    for option in ("id", "label", "ignore"):
        assert read_vectors(path, **{option: name.upper()}).columns == ["w", "h"]
    assert read_vectors(path, keep=name).columns == [name, "w", "h"]
    assert read_vectors(path, columns=["h", name]).columns == ["h", name]


def test_a_label_among_unnamed_whole_numbers(file):
    pixels = np.random.default_rng(0).integers(0, 17, (200, 8)) * (np.arange(200) % 4 == 0)[:, None]
    text = pd.DataFrame(pixels).assign(digit=np.arange(200) % 10).to_csv(index=False, header=False)
    with pytest.raises(ValueError, match="column `9`.*--label"):
        read_vectors(file(text))


def test_ids_may_repeat_or_be_blank(file):
    samples = read_vectors(file("name,x\na,1.5\n,2.5\nb,0.5\nb,7.5\n"))
    assert samples.ids == ["a", "row 3", "b", "b"]


def test_ordinary_whole_numbers_are_data(file):
    random = np.random.default_rng(0)
    people = {
        name: random.integers(0, top, N) for name, top in [("age", 80), ("pay", 9999), ("pets", 3)]
    }
    assert read_vectors(file(pd.DataFrame(people))).columns == ["age", "pay", "pets"]


def test_numbered_columns_are_a_header_and_numbers_are_not(file):
    numbered = DATA.set_axis([0, 1], axis=1)
    np.testing.assert_array_equal(read_vectors(file(numbered)).data, DATA)
    np.testing.assert_array_equal(
        read_vectors(file(DATA.to_csv(index=False, header=False))).data, DATA
    )


def test_gaps(file):
    gappy = DATA.copy()
    gappy.loc[4, "h"] = -9999
    samples = read_vectors(file(gappy), na_values=-9999)
    assert len(samples) == N - 1 and samples.skipped[0][0] == "5" and samples.ids[4] == 6

    gappy.loc[:14, "h"] = np.nan
    with pytest.raises(ValueError, match="15 of 30 rows.*`h`.*--fill-missing"):
        read_vectors(file(gappy))
    filled = read_vectors(file(gappy), fill_missing=True)
    assert filled.data[0, 1] == DATA["h"][15:].median()
    later = read_vectors(file(gappy[:2]), like=filled.settings)
    np.testing.assert_array_equal(later.data, filled.data[:2])


def test_a_later_file_is_read_by_name(file):
    first = read_vectors(file(with_first("grade", CLASSES)), label="grade")
    assert first.labels.tolist() == CLASSES.astype(str).tolist()
    later = read_vectors(file(DATA[["h", "w"]].assign(extra=1.5)), like=first.settings)
    np.testing.assert_array_equal(later.data, DATA)
    with pytest.raises(ValueError, match="no column `w`"):
        read_vectors(file(DATA[["h"]]), like=first.settings)
    with pytest.raises(ValueError, match="no column `grde`"):
        read_vectors(file(DATA), label="grde")


def test_arrays(tmp_path):
    np.save(tmp_path / "a.npy", DATA)
    assert isinstance(read_vectors(tmp_path / "a.npy").data, np.memmap)
    np.savez(tmp_path / "a.npz", X=DATA, y=CLASSES)
    samples = read_vectors(tmp_path / "a.npz", label="y")
    assert samples.data.shape == (N, 2) and samples.labels[2] == "2"
    np.savez(tmp_path / "b.npz", train=DATA, test=DATA[:3])
    with pytest.raises(ValueError, match="--array"):
        read_vectors(tmp_path / "b.npz")
    assert len(read_vectors(tmp_path / "b.npz", array="test")) == 3
    np.save(tmp_path / "c.npy", np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="objects"):
        read_vectors(tmp_path / "c.npy")


@pytest.mark.parametrize("heading", ["sales target", "days since order date", "Index", "key"])
def test_a_heading_alone_drops_no_measurement(file, heading):
    assert read_vectors(file(with_first(heading, SCATTERED / 7))).columns == [heading, "w", "h"]
    with pytest.raises(ValueError, match=f"`{heading}`.*--keep"):
        read_vectors(file(with_first(heading, SCATTERED % 90)))


def test_numbers_that_a_heading_rules_out_are_listed(file):
    samples = read_vectors(file(with_first("class", CLASSES)))
    assert samples.skipped_columns == [("column `class`", "its heading says label (see --columns)")]


@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_an_id_with_a_repeat_asks(file, order):
    ratings = np.random.default_rng(0).integers(1, 11, (12, 4))
    ids = order(700_000 + SCATTERED[[0, *range(11)]])
    path = file(pd.DataFrame(ratings, ids).to_csv(header=False))
    np.testing.assert_array_equal(follow_advice(read_vectors, path).data, ratings)
