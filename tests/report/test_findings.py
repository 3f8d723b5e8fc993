import numpy as np
import pytest

from fuzzyext.report import findings


def test_the_closest_calls_come_first():
    memberships = np.array([[0.9, 0.1, 0], [0.6, 0, 0.4], [0.1, 0.45, 0.45]])
    assert findings.between_clusters(memberships).tolist() == [2, 1]


def test_outliers_lie_far_below_the_rest():
    assert findings.outliers(np.array([-1, -1.2, -9, -0.9, -1.1, -1.3, -0.8])).tolist() == [2]
    assert findings.outliers(np.full(5, -1.0)).tolist() == []


def test_unknown_labels_are_not_scored():
    labels = np.array(["a", "a", "b", "", ""], dtype=object)
    assert findings.agreement(labels, np.array([1, 1, 0, 0, 1]))["NMI"] == pytest.approx(1)
