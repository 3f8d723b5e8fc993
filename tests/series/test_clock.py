"""When series are compared step by step."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import fuzzyext
from fuzzyext import FCACC
from fuzzyext.readers import read_series
from tests.series.samples import motifs, waves

pytestmark = pytest.mark.filterwarnings("ignore:the level or size")


def fit(X, n_clusters=2, **settings):
    return FCACC(n_clusters, preset="fast", random_state=0, **settings).fit(X)


def days(steps=96, size=60):
    """Days whose peak is an hour apart, under noise and a season that hides it."""
    rng, y = np.random.default_rng(0), np.arange(2 * size) % 2
    away = np.arange(steps) * 24 / steps - 12 - 1.2 * y[:, None]
    curves = 0.5 + np.exp(-((away / 2) ** 2)) + rng.normal(0, 0.2, away.shape)
    return curves * rng.uniform(1, 3, (len(y), 1)), y


def recording(X, step):
    times = pd.date_range("2024-01-01", periods=X.size, freq=step)
    return pd.DataFrame({"time": times, "load": X.ravel()})


def test_windows_of_a_day_are_compared_on_their_clock(tmp_path):
    X, y = days()
    samples = read_series(recording(X, "15min"), window="1D")
    model, bare = fit(samples), fit(X)
    assert model.aligned_ and "share a clock" in model.alignment_
    assert not bare.aligned_ and "no shared clock" in bare.alignment_
    assert adjusted_rand_score(y, model.labels_) > 0.9 > 0.3 > adjusted_rand_score(y, bare.labels_)
    np.testing.assert_array_equal(fit(X, aligned="clock").memberships_, model.memberships_)
    model.save(tmp_path / "model")
    loaded = fuzzyext.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(samples), model.labels_)
    assert loaded.recluster(X, 3).alignment_ == model.alignment_


@pytest.mark.parametrize(
    ("columns", "has_clock"),
    [
        (pd.timedelta_range(0, periods=96, freq="15min"), True),
        (pd.period_range("2000", periods=96, freq="M"), True),
        (range(1920, 2016), True),
        (pd.RangeIndex(96, name="hour"), True),
        (pd.date_range("2024", periods=96, freq="10ms"), False),
        (range(96), False),
        ([f"t{i}" for i in range(96)], False),
    ],
)
def test_the_headings_of_a_frame_may_show_a_clock(columns, has_clock):
    assert fit(pd.DataFrame(days(size=20)[0], columns=columns)).aligned_ == has_clock


def test_short_series_share_a_clock_unless_they_are_other_windows_or_motions():
    X, _ = days(48)
    assert "short series" in fit(X).alignment_
    assert not fit(np.stack([X, X], 1)).aligned_
    assert not fit(read_series(recording(X, "1s"), window=48)).aligned_


@pytest.mark.parametrize("sample", [waves((80, 15, 5), 96), waves(steps=24), motifs(steps=96)])
def test_groups_with_no_fixed_timing_are_found_on_a_clock(sample):
    X, y = sample
    model = fit(read_series(recording(X, pd.Timedelta("1D") / X.shape[1]), window="1D"), 3)
    assert "no fixed timing" in model.alignment_
    assert adjusted_rand_score(y, model.labels_) > 0.95


def test_a_few_odd_days_leave_the_clock_on():
    X, _ = days(48)
    X[:6] = np.random.default_rng(0).normal(2, 0.01, (6, 48))
    assert fit(X, "auto").aligned_


def test_mixes_do_not_hide_groups_that_lie_far_apart():
    rng = np.random.default_rng(0)
    peaks = 2 * np.exp(-(((np.arange(96) / 4 - np.array([[8], [18]])) / 2) ** 2))
    shares = np.r_[np.zeros(100), np.ones(100), np.full(6, 0.5)][:, None]
    X = shares * peaks[0] + (1 - shares) * peaks[1] + rng.normal(0, 0.3, (206, 96))
    model = fit(X)
    assert "mainly step by step" in model.alignment_
    assert set(model.memberships_.max(1).argsort()[:6]) == set(range(200, 206))


def test_a_table_with_ids_is_sent_to_the_reader():
    with pytest.raises(ValueError, match="column `time`.*read_series"):
        fit(recording(np.zeros(9), "1h"))
