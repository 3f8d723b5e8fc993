"""Settings that version 0.1.0 stored read a later file as that version read it."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from fuzzyext import readers

CASES = json.loads(Path(__file__).with_name("released_settings.json").read_text())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_later_file(file, case):
    samples = getattr(readers, f"read_{case['kind']}")(file(case["later"]), like=case["settings"])
    assert list(samples.ids) == case["ids"]
    assert_array_equal(samples.data, case["data"])


def test_times_are_read_as_the_model_knew_them(file):
    settings = {"start": "shared", "step": 1.0, "time": ["week"]}
    later = readers.read_series(file("week,a\n202451,1.5\n202452,2\n202501,3\n"), like=settings)
    assert later.data.shape == (1, 1, 51)
