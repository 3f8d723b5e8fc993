"""Properties that hold for any table, on seeded random problems."""

import numpy as np
import pytest

from fuzzyext import FuzzyCMeans, use_twins
from tests.fcm.data import blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(params=range(10))
def problem(request, device):
    """A table of random shape and precision, and a model for it."""
    rng = np.random.default_rng(request.param)
    k = int(rng.integers(1, 9))
    dtype = (np.float32, np.float64)[request.param % 2]
    X, _ = blobs(rng.integers(3, 60, k), int(rng.integers(1, 40)), 3, request.param, dtype)
    m = ("auto", 1.05, 1.5)[request.param % 3]
    return X, FuzzyCMeans(k, m=m, device=device, random_state=request.param)


def test_results_agree_with_each_other(problem):
    X, model = problem
    u = model.fit(X).memberships_
    assert u.min() >= 0 and u.dtype == X.dtype
    np.testing.assert_allclose(u.sum(1), 1, atol=1e-5)
    np.testing.assert_array_equal(model.labels_, u.argmax(1))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_array_equal(model.predict_proba(X), u)
    assert model.score(X) == pytest.approx(-model.objective_, rel=1e-6)
    assert model.history_["objective"][-1] == model.objective_


def test_the_objective_never_rises(problem):
    X, model = problem
    model.set_params(init=X[: model.n_clusters], tol=0, max_iter=20)
    history = np.array(model.fit(X).history_["objective"])
    assert len(history) == 20
    assert (np.diff(history) <= 100 * np.finfo(X.dtype).eps * history[0]).all()


@pytest.mark.parametrize("scale, shift", [(2.0**-80, 0), (2.0**80, 0), (-3, 0), (1, 1000)])
def test_units_and_origin_do_not_matter(problem, scale, shift):
    X, model = problem
    X = (X * 64).round() / 64  # so that the change is exact
    u, m = model.fit(X).memberships_, model.m_
    moved = model.fit(X * X.dtype.type(scale) + shift).memberships_
    assert model.m_ == m
    np.testing.assert_allclose(moved, u, atol=1e-3)


def test_the_order_of_rows_and_columns_does_not_matter(problem):
    X, model = problem
    rows = np.random.default_rng(0).permutation(len(X))
    init = model.fit(X).cluster_centers_ + 0.5
    u = model.set_params(init=init).fit(X).memberships_
    shuffled = model.set_params(init=init[:, ::-1]).fit(X[rows, ::-1]).memberships_
    np.testing.assert_allclose(shuffled, u[rows], atol=1e-4)


def test_the_twins_give_the_same_fit(problem):
    X, model = problem
    u = model.set_params(init=model.fit(X).cluster_centers_ + 0.5).fit(X).memberships_
    with use_twins():
        np.testing.assert_allclose(model.fit(X).memberships_, u, atol=1e-4)
