"""Stability, the verdict on structure, and memberships where there is none."""

import numpy as np
import pytest

from fuzzyext import FuzzyCMeans
from tests.fcm.data import blobs
from tests.series.samples import fast, sines


def estimators(n_clusters, seed=0):
    return [FuzzyCMeans(n_clusters, random_state=seed), fast(n_clusters, random_state=seed)]


@pytest.mark.parametrize(
    ("shape", "k"), [((300, 48), 3), ((60, 24), 2), ((300, 200), 8), ((1000, 100), 20)]
)
def test_noise_has_no_sure_members_and_no_structure(shape, k):
    X = np.random.default_rng(k).normal(size=shape)
    for model in estimators(k):
        assert (model.fit(X).memberships_ > 0.9).any(1).mean() < 0.02
        assert not model.structure(X).is_clear


def test_series_of_noise_get_the_smallest_k():
    with pytest.warns(UserWarning, match="no clear groups"):
        assert fast("auto").fit(np.random.default_rng(0).normal(size=(300, 48))).n_clusters_ == 2


@pytest.mark.parametrize("seed", range(3))
def test_thirty_waves_are_clear_whatever_the_seed(seed):
    X, _ = sines([10, 20, 40], 10, seed=seed)
    verdict = fast(3, random_state=seed).fit(X).structure(X)
    assert verdict.is_clear and verdict.stability.min() > 0.9


def test_a_true_group_is_stable_and_the_parts_of_one_are_not():
    X, y = blobs([600, 100], 10)
    model = FuzzyCMeans(5, random_state=0).fit(X)
    stability, whole = model.stability(X), model.labels_[y == 1][0]
    assert stability[whole] > 0.95 and np.delete(stability, whole).mean() < 0.7
    assert not model.structure(X).is_clear
    assert FuzzyCMeans(2, random_state=0).fit(X).structure(X).is_clear


def test_the_tail_of_a_skewed_cloud_is_stable_but_no_group():
    X = np.random.default_rng(0).exponential(size=(1000, 1))
    verdict = FuzzyCMeans(2, random_state=0).fit(X).structure(X)
    assert verdict.mean_stability > 0.9 and not verdict.is_clear
