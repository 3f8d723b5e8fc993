"""Inputs that break clustering libraries, each with its right result."""

import numpy as np
import pytest
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from fuzzyext import FuzzyCMeans
from tests.fcm.data import blobs

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def column(*values, dtype=np.float64):
    return np.array(values, dtype).reshape(-1, 1)


@pytest.mark.parametrize("seed", range(8))
def test_each_of_25_blobs_gets_a_centre(seed, device):
    X, y = blobs([20] * 25, 8, seed=seed)
    labels = FuzzyCMeans(25, device=device, random_state=seed).fit_predict(X)
    assert adjusted_rand_score(y, labels) == 1


@pytest.mark.parametrize("seed", range(2))
def test_each_of_200_groups_gets_a_centre(seed, device):
    X, y = blobs([10] * 200, 16, spread=6, seed=seed, dtype=np.float32)
    labels = FuzzyCMeans(200, device=device, random_state=seed).fit_predict(X)
    assert adjusted_rand_score(y, labels) == 1


@pytest.mark.parametrize(
    "sizes, spread", [([1900, 60, 20, 20], 5), ([19000, 600, 200, 200], 5), ([50000, 9, 3, 2], 300)]
)
@pytest.mark.parametrize("seed", range(2))
def test_rare_groups_are_found(sizes, spread, seed, device):
    X, y = blobs(sizes, 8, spread, seed, np.float32)
    labels = FuzzyCMeans(4, device=device, random_state=seed).fit_predict(X)
    assert adjusted_rand_score(y, labels) == 1


def test_near_copies_cluster_as_their_items_do():
    items, y = blobs([20, 20, 20])
    X = items.repeat(25, 0) + np.random.default_rng(0).normal(scale=1e-3, size=(1500, 4))
    assert adjusted_rand_score(y.repeat(25), FuzzyCMeans(3, random_state=0).fit_predict(X)) == 1


def test_wide_noise_needs_a_small_m(device):
    X, y = blobs([20, 20, 20], 2000, spread=0.5)
    model = FuzzyCMeans(3, device=device, random_state=0).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    with pytest.warns(ConvergenceWarning) as caught:
        model.set_params(m=2).fit(X)
    assert "centres merged at m=2" in str(caught[0].message)


def test_m_near_one_gives_nearly_hard_memberships(device):
    model = FuzzyCMeans(2, m=1.0001, device=device).fit(column(0, 0.1, 0.9, 1))
    np.testing.assert_allclose(np.sort(model.memberships_), [[0, 1]] * 4, atol=1e-9)


@pytest.mark.parametrize(
    "settings, cause",
    [
        *[({"m": m}, "m must be") for m in (1, 0.8, np.nan, np.inf, "soft", None)],
        *[({"n_clusters": k}, "n_clusters must be") for k in (0, -1, 2.5, True, "many", [])],
        ({"n_clusters": 14}, "n_samples=4 .* n_clusters=14"),
        ({"n_clusters": range(5, 9)}, "n_samples=4 .* n_clusters=5"),
        ({"n_init": 0}, "n_init"),
        ({"max_iter": 0}, "max_iter"),
        ({"tol": -1}, "tol"),
        ({"init": "random"}, "init must be"),
        ({"init": [[0.0], [np.nan]]}, "init contains NaN"),
        ({"init": [[0.0, 1.0]]}, r"shape \(1, 2\).*n_clusters=2"),
        ({"device": "tpu"}, "device must be"),
        ({"device": "cuda:99"}, "no such CUDA GPU"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        FuzzyCMeans(2).set_params(**settings).fit(column(0, 1, 2, 3))


@pytest.mark.parametrize(
    "X, cause",
    [
        (np.empty((0, 2)), "0 sample"),
        (torch.empty(0, 2), "empty"),
        (np.arange(4.0), "2D"),
        (np.zeros((4, 2, 2)), "dim 3"),
        (column(0, np.inf, 2), "infinite.*row 1, column 0"),
        (torch.tensor(column(0, 1, np.nan)), "NaN in row 2"),
        ([[0], [None], [2]], "NaN in row 1"),
        (np.ma.masked_equal(column(0, 1, -9999), -9999), "masked"),
        (column(0, 1, 1e200), "too large"),
        (column(0, 1e-200, 2e-200), "too small"),
        ([["a"], ["b"]], "strings"),
        (column(1, 2, dtype="datetime64[D]"), "must hold numbers"),
    ],
)
def test_bad_tables_are_named(X, cause):
    with pytest.raises(ValueError, match=cause):
        FuzzyCMeans(2).fit(X)


@pytest.mark.parametrize("weights", [[1, 1], [1, -1, 1], [1, np.nan, 1], [0, 0, 0]])
def test_bad_weights_are_named(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        FuzzyCMeans(2).fit(column(0, 1, 2), sample_weight=weights)


def test_k_above_the_limit_is_refused():
    with pytest.raises(ValueError, match="4097 is above the limit of 4096"):
        FuzzyCMeans(4097).fit(np.zeros((5000, 1)))


@pytest.mark.parametrize("rows, found", [((0, 0, 0, 5, 5, 5), 2), ((0.1,) * 6, 1)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("copies", [1, 2000])
def test_too_few_distinct_rows_warn(rows, found, dtype, copies, device):
    with pytest.warns(ConvergenceWarning, match=f"only {found} distinct"):
        model = FuzzyCMeans(3, device=device).fit(column(*rows * copies, dtype=dtype))
    np.testing.assert_allclose(model.memberships_.sum(1), 1, atol=1e-6)


def test_float32_far_from_the_origin_keeps_its_digits(device):
    X = column(10000, 10000, 10001, 10001, dtype=np.float32)
    model = FuzzyCMeans(2, device=device, random_state=0)
    assert sorted(model.fit(X).cluster_centers_[:, 0]) == [10000, 10001]
    X = blobs([50, 50], spread=1, dtype=np.float32)[0] + 1e5
    np.testing.assert_allclose(
        model.fit(X).memberships_, model.fit(X - 1e5).memberships_, atol=1e-4
    )


def test_a_long_float32_sum_stays_accurate(device):
    X = np.tile(column(-0.3, 0.3, dtype=np.float32), (2_000_000, 1))
    model = FuzzyCMeans(1, device=device).fit(X)
    assert model.objective_ == pytest.approx(360_000, rel=1e-6)
    assert model.m_ == 2


def test_a_row_does_not_depend_on_its_company(device):
    X, _ = blobs([512, 512], spread=1, dtype=np.float32)
    model = FuzzyCMeans(3, device=device, random_state=0).fit(X)
    alone = model.predict_proba(X[:5])
    np.testing.assert_allclose(alone, model.memberships_[:5], atol=1e-5)
    X[-1] = 1e30
    np.testing.assert_allclose(alone, model.predict_proba(X)[:5], atol=1e-5)


def test_an_unused_centre_is_reported_or_moved(device):
    X, init = column(0, 1, 2, 3), column(0, 3, 1e6)
    with pytest.warns(ConvergenceWarning, match="only 2 distinct"):
        model = FuzzyCMeans(3, m=1.01, init=init, device=device).fit(X)
    assert np.isfinite(model.cluster_centers_).all()
    assert model.set_params(m="auto").fit(X).cluster_centers_.max() < 3.1


@pytest.mark.parametrize("second", [0, 1e30])
def test_a_given_centre_that_is_repeated_or_remote_is_put_to_use(second, device):
    model = FuzzyCMeans(2, init=column(0, second), device=device)
    assert model.fit(column(0, 1, 9, 10, dtype=np.float32)).cluster_sizes_.tolist() == [2, 2]


@pytest.mark.parametrize("m", ["auto", 2.0])
def test_given_centres_keep_their_order_and_their_values(m, device):
    X, init = column(0, 1, 9, 10), column(10, 0)
    model = FuzzyCMeans(2, m=m, init=init, device=device).fit(X)
    assert model.labels_.tolist() == [1, 1, 0, 0]
    assert X[:, 0].tolist() == [0, 1, 9, 10] and init[:, 0].tolist() == [10, 0]


def test_predicting_on_other_columns_names_both_counts():
    model = FuzzyCMeans(2).fit(blobs([5, 5], 4)[0])
    with pytest.raises(ValueError, match="3 features.*4 features"):
        model.predict(np.zeros((1, 3)))
