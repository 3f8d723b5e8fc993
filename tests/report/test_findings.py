import numpy as np
import pytest
from sklearn import datasets

from fuzzyext import FuzzyCMeans
from fuzzyext.report import findings
from fuzzyext.report.structure import assess

RANDOM = np.random.default_rng(0)
CLOUDS = {
    "digits": (datasets.load_digits().data[:600], 10, True),
    "iris": (datasets.load_iris().data, 3, True),
    "a dozen": (datasets.make_blobs(12, 3, cluster_std=0.3, random_state=0)[0], 3, True),
    "rare groups": (datasets.make_blobs([570, 20, 10], 6, random_state=0)[0], 3, True),
    "uniform square": (RANDOM.uniform(size=(400, 2)), 4, False),
    "normal in 30 dimensions": (RANDOM.normal(size=(400, 30)), 3, False),
    "skewed": (RANDOM.lognormal(size=(400, 4)), 3, False),
    "noise and one wild row": (np.vstack([RANDOM.normal(size=(80, 3)), [[90] * 3]]), 2, False),
}


@pytest.mark.parametrize("name", CLOUDS)
def test_groups_are_told_from_slices(name):
    X, k, is_clear = CLOUDS[name]
    assert assess(FuzzyCMeans(k, random_state=0).fit(X), X).is_clear == is_clear


def test_the_closest_calls_come_first():
    memberships = np.array([[0.9, 0.1, 0], [0.6, 0, 0.4], [0.1, 0.45, 0.45]])
    assert findings.between_clusters(memberships).tolist() == [2, 1]


def test_outliers_lie_far_below_the_rest():
    assert findings.outliers(np.array([-1, -1.2, -9, -0.9, -1.1, -1.3, -0.8])).tolist() == [2]
    assert findings.outliers(np.full(5, -1.0)).tolist() == []


def test_unknown_labels_are_not_scored():
    labels = np.array(["a", "a", "b", "", ""], dtype=object)
    assert findings.agreement(labels, np.array([1, 1, 0, 0, 1]))["NMI"] == pytest.approx(1)
