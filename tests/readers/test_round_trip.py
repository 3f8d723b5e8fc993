"""A random table, saved in a random way, reads back as it was or is refused."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fuzzyext.cli.preview import as_options
from fuzzyext.readers import read_series
from tests.readers.advice import parsed

SPELLINGS = {
    "15min": ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%H:%M", "%H%M"],
    "h": ["%Y-%m-%dT%H:%MZ", "%d/%m/%y %H:%M", "%H:%M:%S", "%Y%m%d%H", "%H"],
    "D": ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%Y%m%d", "%b %d", "%j"],
    "W-MON": ["%G-W%V", "%G%V", "%V", "%Y/%m/%d"],
    "MS": ["%Y-%m", "%b-%y", "%YM%m", "%Y%m", "%B %Y", "%m/%Y"],
    "YS": ["%Y"],
}
WORDS = ["ash", "NA", "Béa", "o'clock", "St Ives", "x, y", "007a", "average", "may", "Overall"]


def random_table(random):
    """Give the text of a file, and the ids and values [N, T] that it holds."""

    def pick(*choices):
        return choices[random.integers(len(choices))]

    n_series, n_steps, step = random.integers(2, 9), random.integers(4, 20), pick(*SPELLINGS)
    start = pd.Timestamp("2019-01-01") + pd.Timedelta(hours=int(random.integers(20_000)))
    start = pick(start, pd.Timestamp("2020-12-25 20:00"))
    times = pd.date_range(start, periods=n_steps, freq=step).strftime(pick(*SPELLINGS[step]))
    values = random.normal(pick(0, 3000), pick(1, 900), (n_series, n_steps)).round(pick(0, 1, 3))
    values[random.random(values.shape) < pick(0, 0.1)] = np.nan
    values[:, [0, -1]] = np.nan_to_num(values[:, [0, -1]], nan=7)
    ids = pick(random.permutation(WORDS)[:n_series].tolist(), [f"m{i}" for i in range(n_series)])
    frame = pd.DataFrame(values, pd.Index(ids, name=pick("id", "site", "Baum")), times)
    frame = frame.rename_axis(columns=pick("time", "date", "Period"))
    layout = pick("rows", "columns", "long", "long by time")
    frame = frame if layout in ("rows", "long") else frame.T
    frame = frame.stack(future_stack=True).rename("value") if "long" in layout else frame
    separator = pick(",", ";", "\t", "|")
    style = {"decimal": pick(".", ","), "na_rep": pick("", "NA"), "quoting": pick(0, 0, 1)}
    text = frame.to_csv(sep=separator, float_format="%.10g", lineterminator="\n", **style)
    text = pick("", "", "Export\n\n") + text + pick("", "", "\nSource: us\n")
    return text.replace("\n", pick("\n", "\r\n")), ids, values


@pytest.mark.parametrize("seed", range(4))
def test_the_same_values_or_a_refusal(file, seed):
    random, n_read = np.random.default_rng(seed), 0
    for _ in range(40):
        text, ids, values = random_table(random)
        try:
            samples = read_series(path := file(text))
        except ValueError:
            continue
        n_read += 1
        assert samples.ids == ids, text
        assert_array_equal(samples.data[:, 0], values, text)
        settings = json.dumps(samples.settings)
        assert "m1" not in settings and "data.csv" not in settings
        for options in (parsed(as_options(samples.plan)), {"like": json.loads(settings)}):
            assert_array_equal(read_series(path, **options).data, samples.data, text)
    assert n_read >= 28
