"""Made-up tables for the clustering tests."""

import numpy as np


def blobs(sizes, n_features=4, spread=10.0, seed=0, dtype=np.float64):
    """Return shuffled unit-variance groups of the given sizes, and their labels."""
    rng = np.random.default_rng(seed)
    means = rng.normal(scale=spread, size=(len(sizes), n_features))
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return (means[y] + rng.normal(size=(len(y), n_features))).astype(dtype), y


def assert_same_fit(first, second):
    """Two fitted models agree bit for bit."""
    np.testing.assert_array_equal(first.cluster_centers_, second.cluster_centers_)
    np.testing.assert_array_equal(first.memberships_, second.memberships_)
    assert (first.m_, first.history_) == (second.m_, second.history_)
