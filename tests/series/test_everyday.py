"""Kinds of data that break clustering libraries, with default settings but for short training."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from tests.series.samples import motifs, peaks, quick, templates, waves

pytestmark = pytest.mark.filterwarnings("error")


def agreement(X, y, **settings):
    return adjusted_rand_score(y, quick(y.max() + 1, **settings).fit_predict(X))


@pytest.mark.parametrize(("days", "noise"), [(1, 0.15), (7, 0.4)])
def test_curves_that_differ_in_the_hour_of_their_peak(days, noise):
    X, y = peaks(days=days, noise=noise)
    model = quick(4).fit(X)
    assert model.aligned_
    assert normalized_mutual_info_score(y, model.labels_) > 0.9


def test_peak_hours_in_recordings_of_unequal_length():
    X, y = peaks()
    lengths = np.random.default_rng(0).integers(120, 169, len(X))
    assert agreement([x[:length] for x, length in zip(X, lengths, strict=True)], y) > 0.95


def test_shapes_anywhere_in_the_series():
    X, y = motifs()
    model = quick(3).fit(X)
    assert not model.aligned_
    assert adjusted_rand_score(y, model.labels_) > 0.95


def test_aligned_says_whether_position_matters():
    X, y = peaks()
    assert agreement(X, y, aligned=True) > 0.95
    assert agreement(X, y, aligned=False) < 0.3


@pytest.mark.parametrize("wild", [-9999, 1e30])
def test_one_wild_value_leaves_the_other_series_alone(wild):
    X, y = waves()
    X[0, 10] = wild
    model = quick(3).fit(X)
    assert adjusted_rand_score(y[1:], model.labels_[1:]) == 1
    assert model.score_samples_.argmin() == 0


@pytest.mark.parametrize(("levels", "sizes"), [(30, 0), (0, 2)])
def test_level_or_size_that_hides_the_shapes(levels, sizes):
    X, y = waves((30, 30, 30))
    rng = np.random.default_rng(0)
    X = X * rng.lognormal(0, sizes, (90, 1)) + rng.normal(0, levels, (90, 1))
    assert agreement(X, y, scale="series") == 1
    with pytest.warns(UserWarning, match='level or size.*scale="series"'):
        quick(3).fit(X)


def test_no_warning_where_level_and_shape_agree():
    X, y = waves()
    assert agreement(X + 5 * y[:, None], y) == 1


def test_detrend_removes_slopes():
    X, y = waves()
    X = X + np.random.default_rng(0).normal(0, 3, (60, 1)) * np.arange(-32, 32)
    assert agreement(X, y, detrend=True) == 1


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_near_copies_cluster_as_their_originals(jitter):
    X, y = waves()
    X = X.repeat(25, 0) + np.random.default_rng(0).normal(0, jitter, (1500, 64))
    assert agreement(X, y.repeat(25)) > 0.95


@pytest.mark.parametrize(
    "sample", [templates([475, 15, 5, 5]), waves([950, 30, 10, 10]), templates([6] * 200)]
)
def test_rare_groups_and_many_groups(sample):
    assert agreement(*sample) > 0.98


def test_three_telling_channels_among_200():
    X, y = waves()
    channels = np.random.default_rng(0).normal(0, 1, (60, 200, 64))
    channels[:, [5, 50, 150]] = X[:, None] + 0.1 * channels[:, :3]
    assert agreement(channels, y) > 0.95


def test_constant_and_gappy_channels():
    X, y = waves()
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.5, np.nan, 1.0)
    gappy[:5] = np.nan
    assert agreement(np.stack([np.full_like(X, 7), gappy, X], 1), y) == 1


def test_gaps_and_unequal_lengths():
    X, y = waves(steps=120)
    rng = np.random.default_rng(0)
    X[rng.random(X.shape) < 0.1] = np.nan
    X[0, :5] = np.nan
    assert agreement([series[: rng.integers(50, 121)] for series in X], y) == 1


@pytest.mark.parametrize("lengths", [[30] * 9, [30] * 3, [3, 3, 2], [1, 1, 1], [1, 200]])
def test_tiny_data_trains_and_is_labelled(lengths):
    rng = np.random.default_rng(0)
    X = [rng.normal(size=length) for length in lengths]
    model = quick(2).fit(X)
    assert np.isfinite(model.history_["loss"]).all() and len(set(model.history_["loss"])) > 1
    assert set(model.labels_) == {0, 1}
    assert model.predict(X[:1]) == model.labels_[:1]


def test_equal_series_make_one_cluster():
    with pytest.warns(ConvergenceWarning, match="only 1 distinct cluster"):
        model = quick(3).fit(np.ones((12, 20)))
    np.testing.assert_allclose(model.memberships_.sum(1), 1, atol=1e-6)


def test_training_goes_on_without_core_sets():
    model = quick(3, core_ratio=0).fit(waves()[0])
    assert not np.any(model.history_["core_sizes"])
    assert np.isfinite(model.history_["loss"]).all()


@pytest.mark.parametrize("sample", [waves(), peaks(), waves((40, 40))])
def test_chooses_the_number_of_groups(sample):
    X, y = sample
    model = quick("auto").fit(X)
    assert model.n_clusters_ == y.max() + 1 == max(model.k_scores_, key=model.k_scores_.get)


def test_outliers_score_low():
    X, _ = waves()
    model = quick(3).fit(X)
    noise = np.random.default_rng(0).normal(0, 0.7, (3, 64))
    strange = model.score_samples(np.vstack([50 * X[:3], noise]))
    assert strange.max() < np.quantile(model.score_samples(waves(seed=1)[0]), 0.05)


@pytest.mark.filterwarnings("ignore:the data has no clear groups")
def test_copies_of_two_series_with_k_to_choose():
    X, y = waves((1, 1))
    assert adjusted_rand_score(y.repeat(7), quick(range(1, 5)).fit_predict(X.repeat(7, 0))) == 1
