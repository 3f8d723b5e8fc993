"""What the memberships and outlier scores of series mean."""

import numpy as np
import pytest

from fuzzyext.deep import estimator
from fuzzyext.report.findings import between_clusters
from tests.series.samples import days, fast, quick, sines


def mixes(share, count):
    morning, evening = days([8, 18], 1, noise=0)[0]
    return (
        (1 - share) * morning
        + share * evening
        + np.random.default_rng(1).normal(0, 0.3, (count, 96))
    )


@pytest.mark.parametrize("make", [fast, quick])
def test_memberships_rise_steadily_across_a_mix(make):
    model = make(2).fit(days([8, 18], 100)[0])
    found = [model.predict_proba(mixes(s, 100))[:, model.labels_[-1]] for s in np.r_[0.3:0.7:5j]]
    assert np.diff(np.mean(found, 1)).min() > 0.05
    assert (abs(found[2] - 0.5) > 0.4).mean() < 0.05
    assert model.memberships_.max(1).mean() > 0.85


@pytest.mark.parametrize("size", [60, 100, 300])
def test_mixes_inside_the_fit_are_the_ones_between_clusters(size):
    model = fast(2, aligned=True).fit(np.r_[mixes(0.5, 6), days([8, 18], size)[0]])
    listed = between_clusters(model.memberships_)
    assert len(listed) >= 5 and listed.max() < 6  # noise may tip one towards a side
    assert set(model.memberships_.max(1).argsort()[:6]) == set(range(6))


def test_confidence_is_steady_across_seeds_and_falls_when_steps_are_shuffled():
    rng = np.random.default_rng(0)
    X = np.sin(np.arange(17) / 1.5 + rng.integers(6, size=(600, 1))) + rng.normal(0, 0.5, (600, 17))

    def confidence(X, seed):
        return fast(6, scale="series", aligned=True, random_state=seed).fit(X).memberships_.max(1)

    found = np.array([confidence(X, seed) for seed in range(4)])
    assert np.ptp(found.mean(1)) < 0.05
    assert 5 * (confidence(rng.permuted(X, axis=1), 0) > 0.7).sum() < (found[0] > 0.7).sum()


@pytest.mark.parametrize(("kind", "groups"), [(sines, [10, 20, 40]), (days, [6, 12, 18])])
def test_new_series_score_like_the_training_series(kind, groups):
    model = fast(3).fit(kind(groups, 200)[0])
    scores = model.score_samples(kind(groups, 200, seed=1)[0])
    assert (scores < np.quantile(model.score_samples_, 0.05)).mean() < 0.1
    assert np.median(scores) == pytest.approx(np.median(model.score_samples_), rel=0.1)


def test_rows_outside_the_sample_score_like_those_inside(monkeypatch):
    monkeypatch.setattr(estimator, "SAMPLE_SIZE", 1200)
    model = fast(3).fit(sines([10, 20, 40], 800)[0])
    assert 0.35 < np.isin(model.score_samples_.argsort()[:200], model.embedding_rows_).mean() < 0.65
