import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness

from fuzzyext.explain import layouts, numbers, other_k
from fuzzyext.explain.contrasts import TELLING, Contrasts
from fuzzyext.explain.steps import steps_of
from fuzzyext.readers import Samples, read_series


@pytest.mark.parametrize(
    ("freq", "periods", "window", "second", "ticks"),
    [
        ("15min", 960, "1D", "00:15", ["00:00", "06:00", "12:00", "18:00"]),
        ("D", 70, "7D", "Tue", ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]),
        ("h", 1680, "7D", "Mon 01:00", ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]),
        ("MS", 60, "1Y", "Feb", ["Jan", "Apr", "Jul", "Oct"]),
        ("D", 1100, "1Y", "02 Jan", ["01 Jan", "01 Apr", "01 Jul", "30 Sep", "30 Dec"]),
        ("min", 900, "90min", "+1 min", ["+0 min", "+30 min", "+60 min"]),
        ("MS", 36, None, "2024-02", ["2024-01", "2025-01", "2026-01"]),
        ("YS", 4, None, "2025", ["2024", "2025", "2026", "2027"]),
    ],
)
def test_steps_are_named_by_the_clock(freq, periods, window, second, ticks):
    times = pd.date_range("2024-01-01", periods=periods, freq=freq)
    samples = read_series(pd.DataFrame({"time": times, "y": np.sin(range(periods))}), window=window)
    steps = steps_of(samples, samples.data.shape[2])
    assert steps.names[1] == second and list(steps.ticks().values()) == ticks
    assert len(set(steps.names)) == len(steps.names)


def test_ticks_drop_what_all_headings_share():
    steps = steps_of(Samples([], [], steps=pd.Index(["cdc28_0", "cdc28_10", "cdc28_20"])), 3)
    assert steps.ticks() == {0: "0", 1: "10", 2: "20"} and steps.at(1, 1) == "at cdc28_10"


def test_close_numbers_get_more_digits():
    assert numbers.against(1013.21, 1013.43) == "1,013.2 against 1,013.4"
    assert numbers.against(0.12345, 5432.1) == "0.123 against 5,432"


def test_quantiles_leave_out_nan():
    x = np.random.default_rng(0).normal(size=(30, 2, 5))
    x[x > 0.5] = np.nan
    np.testing.assert_allclose(numbers.quantiles(x, [0.1, 0.5]), np.nanquantile(x, [0.1, 0.5], 0))


def test_contrasts_find_the_middle_and_spare_ties_and_noise():
    labels = np.repeat([0, 1, 2], 100)
    noise = np.random.default_rng(0).normal(size=300)
    contrasts = Contrasts(np.column_stack([noise + 9 * labels, noise, noise > 2]), labels, 3)
    assert [contrasts.phrase(k, 0, "x").text[:3] for k in range(3)] == ["low", "mid", "hig"]
    assert (contrasts.strength[:, 0] > TELLING).all() and contrasts.strength[:, 1:].max() < 0.2


@pytest.mark.parametrize(
    ("others", "told"),
    [
        ([0] * 20 + [1] * 10, ["0 and 1 merge"]),
        ([0] * 5 + [3] * 5 + [1] * 10 + [2] * 10, ["0 splits in 2"]),
        ([0] * 15 + [1] * 15, ["1 dissolves"]),
        ([2] * 11 + [1] * 9 + [0] * 10, []),
    ],
)
def test_splits_and_merges_in_words(others, told):
    counts = other_k.overlap(np.repeat([0, 1, 2], 10), np.array(others), 3)
    assert list(other_k.changes(counts)) == told


def test_good_values_lie_on_both_sides():
    assert other_k.good_values({2: 0.1, 3: 0.2, 4: 1, 5: 0.9, 6: 0.5, 7: 0.8}, 4) == [3, 5, 7]


@pytest.mark.parametrize("exact_points", [100, 300])
def test_the_map_keeps_neighbours_together(monkeypatch, exact_points):
    monkeypatch.setattr(layouts, "EXACT_POINTS", exact_points)
    X = load_digits().data[:300]
    assert trustworthiness(X, layouts.cluster_map(X, np.ones((300, 1))).places) > 0.98
