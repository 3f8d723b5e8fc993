"""Wild values and heavy rows in tables."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from fuzzyext import FuzzyCMeans
from fuzzyext.fcm.ranks import Ranks
from fuzzyext.fcm.tables import check_table
from fuzzyext.fcm.wild import wild_rows
from tests.fcm.data import blobs


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_other_rows_cluster_as_without_the_wild_ones(seed, standardize):
    rng = np.random.default_rng(seed)
    X, _ = blobs(rng.integers(50, 300, 3), rng.integers(2, 6), spread=6, seed=seed)
    count, model = rng.integers(1, 4), FuzzyCMeans(3, standardize=standardize, random_state=0)
    expected = model.fit_predict(X[count:])
    X[np.arange(count), rng.integers(X.shape[1], size=count)] = rng.choice([999, -9999, 1e30])
    assert adjusted_rand_score(expected, model.fit_predict(X)[count:]) > 0.99
    assert set(model.score_samples_.argsort()[:count]) == set(range(count))


def test_long_tails_and_rare_groups_are_not_wild():
    rng = np.random.default_rng(0)
    rare = np.r_[rng.normal(size=(600, 2)), rng.normal(500, 1, (5, 2))]
    for X in (rng.lognormal(size=(2000, 3)), rare):
        assert wild_rows(check_table(X), Ranks(False)) is None


def test_a_heavy_row_scores_as_if_it_were_repeated():
    X, weights = np.array([[0.0], [1], [2], [3], [50]]), [100, 100, 100, 100, 400]
    weighted = FuzzyCMeans(2, random_state=0).fit(X, sample_weight=weights)
    repeated = FuzzyCMeans(2, random_state=0).fit(X.repeat(weights, 0))
    np.testing.assert_allclose(weighted.score_samples_, repeated.score_samples(X), atol=1e-2)
