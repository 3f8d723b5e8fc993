"""Groups are found whatever their sizes, gaps, channels, units and wild values."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from fuzzyext import FCACC
from tests.series.samples import days, sines

pytestmark = pytest.mark.parametrize("seed", range(6))


def labels(X, y):
    return FCACC(y.max() + 1, preset="fast", random_state=0).fit_predict(X)


@pytest.mark.parametrize(("kind", "groups"), [(sines, [10, 20, 40]), (days, [6, 12, 18])])
def test_groups_of_unequal_size(kind, groups, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers([60, 12, 5], [200, 30, 9]) if seed else [80, 15, 5]
    X, y = kind(rng.permutation(groups), sizes, seed=seed)
    assert adjusted_rand_score(y, labels(X, y)) > 0.95


def test_gaps_do_not_make_groups(seed):
    rng = np.random.default_rng(seed)
    X, y = sines([20, 14], 40, 200, seed=seed)
    start = rng.integers(100) * (seed % 2)
    X[::2, start : start + rng.integers(50, 90)] = np.nan
    assert adjusted_rand_score(y, labels(X, y)) == 1


def test_a_spike_beside_channels_that_all_series_share(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(80) % 2
    X = rng.normal(0, 0.3, (80, rng.integers(2, 5), 100))
    X[:, 1:] += np.sin(np.arange(100) / rng.uniform(2, 8))
    X[np.arange(80), 0, rng.integers(10, 30) + 50 * y] += rng.uniform(4, 8)
    assert adjusted_rand_score(y, labels(X, y)) == 1


def test_units_and_wild_values(seed):
    rng = np.random.default_rng(seed)
    X, y = sines([10, 20, 40], 30, seed=seed)
    X[[0, 40], rng.integers(100, size=2)] = rng.choice([-1, 1]) * 10 ** rng.uniform(3, 30)
    found = labels(X * [1e200, 1e-200, 1][seed % 3], y)
    assert adjusted_rand_score(np.delete(y, [0, 40]), np.delete(found, [0, 40])) == 1
