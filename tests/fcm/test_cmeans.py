"""FuzzyCMeans as a scikit-learn estimator, and beside other libraries."""

import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fuzzyext import FuzzyCMeans
from tests.fcm.data import assert_same_fit, blobs

RANDOM_STARTS = "as in KMeans, repeating a row changes the random starts"
KMEANS_FAILS_TOO = {"check_sample_weight_equivalence_on_dense_data": RANDOM_STARTS}


@pytest.mark.filterwarnings("ignore:only . distinct")
@parametrize_with_checks([FuzzyCMeans()], expected_failed_checks=lambda _: KMEANS_FAILS_TOO)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_centres_match_scikit_fuzzy_on_iris(device):
    skfuzzy = pytest.importorskip("skfuzzy")
    X = load_iris().data
    start = np.random.default_rng(0).dirichlet(np.ones(3), len(X)).T
    centers, *_, history, _, _ = skfuzzy.cmeans(X.T, 3, 2.0, 1e-9, 1000, init=start)
    model = FuzzyCMeans(3, m=2, device=device, random_state=0).fit(X)
    ours = model.cluster_centers_[model.cluster_centers_[:, 0].argsort()]
    np.testing.assert_allclose(ours, centers[centers[:, 0].argsort()], atol=5e-4)
    assert model.objective_ == pytest.approx(history[-1], rel=1e-6)


@pytest.mark.parametrize("load, k, m", [(load_iris, 3, 2.0), (load_digits, 10, 1.25)])
def test_default_m_keeps_up_with_kmeans(load, k, m, device):
    X, y = load(return_X_y=True)
    model = FuzzyCMeans(k, device=device, random_state=0).fit(X)
    hard = KMeans(k, n_init=10, random_state=0).fit_predict(X)
    assert model.m_ == m
    nmi = normalized_mutual_info_score
    assert nmi(y, model.labels_) > nmi(y, hard) - 0.03


def test_one_iteration_follows_the_formulas():
    X, _ = blobs([20, 30], spread=2)
    w, start, m = np.linspace(0.5, 3, len(X)), X[:2] + 0.1, 1.7

    def memberships(centers):
        d = ((X[:, None] - centers) ** 2).sum(2)
        u = d ** (-1 / (m - 1))
        return u / u.sum(1, keepdims=True), d

    pull = w[:, None] * memberships(start)[0] ** m
    centers = pull.T @ X / pull.sum(0)[:, None]
    u, d = memberships(centers)
    model = FuzzyCMeans(2, m=m, init=start, max_iter=1).fit(X, sample_weight=w)
    assert model.n_iter_ == 1
    np.testing.assert_allclose(model.cluster_centers_, centers)
    np.testing.assert_allclose(model.memberships_, u)
    np.testing.assert_allclose(model.transform(X), np.sqrt(d))
    np.testing.assert_allclose(model.score_samples(X), -np.sqrt(d.min(1)))
    assert model.objective_ == pytest.approx((w[:, None] * u**m * d).sum())
    assert model.score(X, sample_weight=w) == pytest.approx(-model.objective_)


def test_a_weight_counts_as_repeats():
    X, _ = blobs([30, 30, 30], spread=3)
    w = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = FuzzyCMeans(3, init=X[:3]).fit(X, sample_weight=w)
    repeated = FuzzyCMeans(3, init=X[:3]).fit(X.repeat(w, 0))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-9)
    assert weighted.objective_ == pytest.approx(repeated.objective_)


@pytest.mark.parametrize("size", [50, 5000])
def test_rows_of_zero_weight_attract_no_centre(size):
    X, y = blobs([size] * 3, dtype=np.float32)
    X[y == 2] += 1000
    model = FuzzyCMeans(2, random_state=0).fit(X, sample_weight=1e40 * (y < 2))
    assert adjusted_rand_score(y[y < 2], model.labels_[y < 2]) == 1


def test_standardize_is_kept_in_the_model():
    X, y = blobs([40, 40, 40])
    X = np.c_[X * [1e-6, 1, 1e3, 1e7] + 1e4, np.full(len(X), 0.1)]
    model = FuzzyCMeans(3, standardize=True, random_state=0).fit(X)
    pipeline = make_pipeline(StandardScaler(), FuzzyCMeans(3, random_state=0)).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    np.testing.assert_allclose(model.predict_proba(X[:7]), pipeline.predict_proba(X[:7]), atol=1e-5)
    assert model.predict(model.cluster_centers_).tolist() == [0, 1, 2]


def test_column_names_are_kept_and_checked():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(blobs([20, 20], 3)[0], columns=["a", "b", "c"])
    model = FuzzyCMeans(2, random_state=0).set_output(transform="pandas").fit(table)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert model.transform(table).columns.tolist() == ["fuzzycmeans0", "fuzzycmeans1"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["c", "b", "a"]])
    assert not hasattr(model.fit(table.to_numpy()), "feature_names_in_")


FORMS = {
    "tensor": lambda X: torch.tensor(X, requires_grad=True),
    "bfloat16": lambda X: torch.tensor(X).bfloat16(),
    "transposed tensor": lambda X: torch.tensor(X.T.copy()).T,
    "fortran": np.asfortranarray,
    "negative strides": lambda X: X[::-1].copy()[::-1],
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "big-endian": lambda X: X.astype(">f4"),
    "float16": lambda X: X.astype(np.float16),
    "uint8": lambda X: X.astype(np.uint8),
    "uint16": lambda X: X.astype(np.uint16),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_one_result(form, device):
    X = (blobs([30, 30, 30])[0] + 100).round().astype(np.float32)
    fits = [FuzzyCMeans(3, device=device, random_state=0).fit(x) for x in (X, FORMS[form](X))]
    assert_same_fit(*fits)
    np.testing.assert_array_equal(fits[0].predict(FORMS[form](X)), fits[0].labels_)
    scaled = [FuzzyCMeans(3, standardize=True, random_state=0).fit(x) for x in (X, FORMS[form](X))]
    assert_same_fit(*scaled)


@pytest.mark.parametrize("n_outliers, k", [(5, 3), (1, 4)])
def test_outliers_score_lowest_even_with_a_centre_of_their_own(n_outliers, k):
    X, _ = blobs([300, 300, 300])
    X[:n_outliers] += np.random.default_rng(0).normal(scale=20 if k == 3 else 500, size=4)
    model = FuzzyCMeans(k, random_state=0).fit(X)
    assert set(model.score_samples_.argsort()[:n_outliers]) == set(range(n_outliers))
    np.testing.assert_array_equal(model.score_samples_, model.score_samples(X))


def test_confident_rows_are_right_more_often():
    X, y = load_digits(return_X_y=True)
    model = FuzzyCMeans(10, random_state=0).fit(X)
    majority = np.array([np.bincount(y[model.labels_ == k]).argmax() for k in range(10)])
    doubtful, sure = np.array_split(
        (majority[model.labels_] == y)[model.memberships_.max(1).argsort()], 2
    )
    assert sure.mean() > doubtful.mean() + 0.1


def test_verbose_writes_to_stderr_only(capsys):
    FuzzyCMeans(2, verbose=True).fit(blobs([10, 10])[0])
    output = capsys.readouterr()
    assert "FuzzyCMeans" in output.err and not output.out
