"""A .ts, .tsf or .arff file is read in full or refused with the cause."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fuzzyext.readers import read_series

EXPECTED = [[[-1.5, 2, np.nan, 4e-3], [5, 6, 7, 8]], [[1, 2, 3, 4], [0, -7, 0.5, 9]]]
BARE = ["-1.5,2,?,4e-3:5,6,7,8", "1,2,3,4:0,-7,0.5,9"]
LABELLED = [f"{BARE[0]}:Up", f"{BARE[1]}:Down"]


def timed(times):
    def pairs(channel):
        return ",".join(
            f"({t},{x})" for t, x in zip(times, channel.split(","), strict=True) if x != "?"
        )

    return [":".join(map(pairs, case.split(":"))) for case in BARE]


CLOCK = timed([f"2007-01-01 00:0{minute}:00" for minute in range(4)])
FILES = {
    "labels": ["@classLabel true Up Down", "@data", *LABELLED],
    "doubled spaces": [
        "@classLabel  true  Up  Down ",
        "@data ",
        *(c.replace(",", ",  ") + " " for c in LABELLED),
    ],
    "blank lines": ["", "# note", "@classLabel true Up Down", "", "@data", "", *LABELLED, "", ""],
    "no labels": ["@classLabel false", "@data", *BARE],
    "no label tag": ["@problemName toy", "@data", *BARE],
    "clock times": ["@timeStamps true", "@classLabel false", "@data", *CLOCK],
    "clock times and labels": [
        "@timeStamps  true",
        "@classLabel true Up Down",
        "@data",
        f"{CLOCK[0]}:Up",
        f"{CLOCK[1]}:Down",
    ],
    "numbered times": ["@timeStamps true", "@data", *timed([0.0, 0.5, 1.0, 1.5])],
}


@pytest.mark.parametrize("form", FILES)
def test_read_in_full(file, form):
    samples = read_series(file("\n".join(FILES[form]), "toy.ts"))
    assert_array_equal(samples.data, EXPECTED)
    has_labels = any("Down" in line for line in FILES[form])
    assert list(samples.labels) == ["Up", "Down"] if has_labels else samples.labels is None


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["@classLabel true a b", "@data", *BARE], "series 1 has none"),
        (["@data", *LABELLED], "'Up'"),
        (["@data", BARE[0], "1,2,3"], "number of dimensions"),
        (["@timeStamps true", "@data", *BARE], "pairs"),
        (["@data", *CLOCK], "no rows of data|not a number|could not convert|as numeric data"),
        (BARE, "@data"),
    ],
)
def test_refused(file, lines, message):
    with pytest.raises(ValueError, match=message):
        read_series(file("\n".join(lines), "toy.ts"))


def test_the_content_counts_and_not_the_ending(file):
    assert_array_equal(read_series(file("\n".join(FILES["labels"]), "toy.txt")).data, EXPECTED)
    assert len(read_series(file("@handle,t1,t2,t3\n@ash,1.5,0.5,2.5\n", "toy.txt"))) == 1


def test_an_arff_file_without_a_class(file):
    text = "@relation r\n@attribute 'a b' real\n@attribute c real\n@data\n1.5,?\n2.5,0.5\n"
    assert_array_equal(read_series(file(text, "a.arff")).data[:, 0], [[1.5, np.nan], [2.5, 0.5]])


@pytest.mark.parametrize(
    "name",
    ["JapaneseVowels/JapaneseVowels_TRAIN.ts", "UnitTest/UnitTest_Tsf_Loader.tsf"]
    + ["GunPoint/GunPoint_TRAIN.arff", "BasicMotions/BasicMotions_TRAIN.arff"],
)
def test_real_files_read_as_aeon_reads_them(name):
    datasets = pytest.importorskip("aeon.datasets")
    path = Path(datasets.__file__).parent / "data" / name
    series, labels = getattr(datasets, f"load_from_{path.suffix[1:]}_file")(str(path))
    samples = read_series(path)
    if path.suffix == ".tsf":
        assert samples.ids == series["series_name"].tolist()
        series = [np.array([values], dtype=float) for values in series["series_value"]]
    else:
        assert samples.labels.tolist() == labels.tolist()
    assert all(np.array_equal(a, b) for a, b in zip(samples.data, series, strict=True))


def test_a_later_file_may_be_a_table(file):
    settings = read_series(file("@data\n1.5,2,3\n4,0.5,1\n", "toy.ts")).settings
    assert read_series(file("2.5,1.5,7\n"), like=settings).data.tolist() == [[[2.5, 1.5, 7]]]
