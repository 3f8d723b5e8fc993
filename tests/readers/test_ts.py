"""A .ts file is read in full or refused with the cause."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fuzzyext.readers import read_series

datasets = pytest.importorskip("aeon.datasets")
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
        (["@data", *LABELLED], "'up'"),
        (["@data", BARE[0], "1,2,3"], "number of dimensions"),
        (["@timeStamps true", "@data", *BARE], "pairs"),
        (["@data", *CLOCK], "could not convert"),
        (BARE, "@data"),
    ],
)
def test_refused(file, lines, message):
    with pytest.raises(ValueError, match=message):
        read_series(file("\n".join(lines), "toy.ts"))


def test_a_real_file_of_unequal_series():
    path = Path(datasets.__file__).parent / "data/JapaneseVowels/JapaneseVowels_TRAIN.ts"
    series, labels = datasets.load_from_ts_file(str(path))
    samples = read_series(path)
    assert samples.labels.tolist() == labels.tolist()
    assert all(np.array_equal(a, b) for a, b in zip(samples.data, series, strict=True))
