"""The choice of K."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine, make_blobs

from fuzzyext import FuzzyCMeans
from fuzzyext.fcm.choose import candidates
from tests.fcm.data import blobs


def test_candidates():
    assert candidates(np.int64(3), 10) == [3]
    assert candidates([5, 2, 5], 10) == [2, 5]
    assert candidates(range(2, 9), 4) == [2, 3, 4]
    assert candidates("auto", 3) == [2]
    assert candidates("auto", 10**6) == list(range(2, 31))


@pytest.mark.parametrize("means", [[0, 10, 20], [0, 10, 100], [0, 12, 5000]])
def test_three_blobs_give_three_however_far_one_is(means, device):
    X, _ = make_blobs(300, centers=np.c_[means, [0, 0, 0]], random_state=0)
    model = FuzzyCMeans(range(2, 7), device=device, random_state=0).fit(X)
    assert model.n_clusters_ == 3 and model.memberships_.shape == (300, 3)
    assert list(model.k_scores_) == [2, 3, 4, 5, 6]
    assert max(model.k_scores_, key=model.k_scores_.get) == 3


@pytest.mark.parametrize("sizes", [[30] * 2, [15] * 12, [950, 30, 10, 10], [4000] * 3])
def test_the_number_of_groups_is_found(sizes):
    X, _ = blobs(sizes, 8, dtype=np.float32)
    options = "auto" if len(X) < 200 else range(1, 7)
    assert FuzzyCMeans(options, random_state=0).fit(X).n_clusters_ == len(sizes)


def test_real_tables():
    wine = FuzzyCMeans(range(2, 9), standardize=True, random_state=0).fit(load_wine().data)
    digits = FuzzyCMeans([2, 5, 10], random_state=0).fit(load_digits().data[:600])
    assert (wine.n_clusters_, digits.n_clusters_) == (3, 10)


def test_a_fixed_k_has_no_scores():
    assert FuzzyCMeans(2).fit(blobs([5, 5])[0]).k_scores_ == {}
