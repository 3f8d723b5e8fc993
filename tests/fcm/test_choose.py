"""The choice of K."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine, make_blobs

from fuzzyext import FuzzyCMeans
from fuzzyext.checks import candidates
from tests.fcm.data import blobs

pytestmark = pytest.mark.filterwarnings("error")
THREE = make_blobs(600, centers=[[0, 0], [8, 0], [4, 7]], random_state=0)[0]


def test_candidates():
    assert candidates(np.int64(3), 10, 99) == [3]
    assert candidates([5, 2, 5], 10, 99) == [2, 5]
    assert candidates(range(2, 9), 4, 99) == [2, 3, 4]
    assert candidates("auto", 3, 99) == [2]
    assert candidates("auto", 10**6, 99) == list(range(2, 31))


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


def test_an_iterator_is_refused():
    with pytest.raises(ValueError, match="iterator"):
        FuzzyCMeans(iter([2, 3])).fit(THREE)


@pytest.mark.parametrize("shape", [(500, 10), (300, 2), (100, 4), (400, 100)])
@pytest.mark.parametrize("kind", ["normal", "uniform", "lognormal"])
def test_data_without_groups_gets_the_smallest_k_and_a_warning(shape, kind):
    X = getattr(np.random.default_rng(0), kind)(size=shape)
    with pytest.warns(UserWarning, match="no clear groups"):
        model = FuzzyCMeans(range(2, 12), random_state=0).fit(X)
    assert model.n_clusters_ == 2 and (model.memberships_ > 0.9).any(1).mean() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_ties_and_near_copies_do_not_raise_k(seed):
    rng = np.random.default_rng(seed)
    copies = rng.permutation(THREE)[:60].repeat(rng.integers(5, 30), 0)
    for X in (THREE.round(), copies + rng.normal(0, 10 ** rng.uniform(-4, -2), copies.shape)):
        assert FuzzyCMeans("auto", random_state=0).fit(X).n_clusters_ == 3


def test_the_search_says_when_it_reaches_its_limit():
    with pytest.warns(UserWarning, match="reached its limit"):
        FuzzyCMeans("auto", random_state=0).fit(blobs([15] * 40, 8)[0])


def test_a_continuum_beside_a_flag_gets_few_clusters():
    """Customers: a yes or no, months, a monthly price, and the product of those two."""
    rng = np.random.default_rng(0)
    months = np.ceil(72 * rng.beta(0.6, 0.7, 3000))
    price = np.where(rng.random(3000) < 0.25, rng.normal(21, 2, 3000), rng.uniform(40, 115, 3000))
    X = np.c_[rng.random(3000) < 0.16, months, price, months * price]
    assert FuzzyCMeans("auto", standardize=True, random_state=0).fit(X).n_clusters_ <= 12
