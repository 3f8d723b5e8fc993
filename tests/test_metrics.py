import itertools

import numpy as np
import pytest
import torch
from sklearn.metrics import silhouette_samples

from fuzzyext import metrics

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3)) + 1e6
U = RNG.dirichlet(np.ones(4), len(X))
CENTERS = RNG.normal(size=(4, 3)) + 1e6


def test_partition_indices_follow_their_formulas():
    assert metrics.partition_coefficient(U) == pytest.approx((U**2).sum(1).mean())
    assert metrics.partition_entropy(torch.tensor(U)) == pytest.approx(-(U * np.log(U)).sum() / 60)
    assert metrics.partition_entropy(np.eye(3)) == 0


@pytest.mark.parametrize("m", [1.5, 2.0])
def test_xie_beni_follows_its_formula(m):
    objective = (U**m * ((X[:, None] - CENTERS) ** 2).sum(2)).sum()
    gap = min(((a - b) ** 2).sum() for a, b in itertools.combinations(CENTERS, 2))
    assert metrics.xie_beni(X, U, CENTERS, m) == pytest.approx(objective / len(X) / gap)
    assert metrics.xie_beni(X, U, CENTERS[[0, 0, 1, 2]], m) == np.inf


@pytest.mark.parametrize("alpha", [0, 1, 2])
def test_fuzzy_silhouette_weights_scikit_learns_values(alpha):
    top = np.sort(U)
    weights = (top[:, -1] - top[:, -2]) ** alpha
    expected = np.average(silhouette_samples(X - 1e6, U.argmax(1)), weights=weights)
    assert metrics.fuzzy_silhouette(X, U, alpha=alpha) == pytest.approx(expected, abs=1e-7)


def test_fuzzy_silhouette_of_long_or_degenerate_data():
    y = np.arange(200_000) // 100_000
    points = (y * 100 + np.random.default_rng(0).normal(size=len(y)))[:, None]
    assert metrics.fuzzy_silhouette(points, np.eye(2)[y]) == pytest.approx(0.989, abs=2e-3)
    assert metrics.fuzzy_silhouette(X, np.full((60, 2), 0.5)) == 0
    assert metrics.fuzzy_silhouette(X, np.tile([0.9, 0.1], (60, 1))) == 0


def test_accuracy_is_that_of_the_best_permutation():
    true, found = np.random.default_rng(0).integers(0, 4, (2, 50))
    best = max((np.array(p)[found] == true).mean() for p in itertools.permutations(range(4)))
    assert metrics.clustering_accuracy(true, torch.tensor(found)) == pytest.approx(best)
    assert metrics.clustering_accuracy([0, 0, 0, 0], [0, 0, 1, 2]) == 0.5


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: metrics.partition_coefficient(U.T), "sum to 1"),
        (lambda: metrics.partition_entropy([[np.nan, 1]]), "NaN"),
        (lambda: metrics.fuzzy_silhouette(X[:9], U), "60 rows, but X has 9"),
        (lambda: metrics.fuzzy_silhouette(X, np.ones((60, 1))), "2 clusters"),
        (lambda: metrics.xie_beni(X, U, CENTERS[:3]), r"\(3, 3\)"),
        (lambda: metrics.clustering_accuracy([0, 1], [0]), "shape"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
