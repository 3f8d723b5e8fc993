import numpy as np
import torch
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.metrics import adjusted_rand_score

from fuzzyext import FuzzyCMeans
from fuzzyext.fcm import starts
from fuzzyext.ops import fcm_distances
from fuzzyext.validity.valleys import _spanning_tree
from tests.fcm.data import blobs


def test_groups_that_the_seeding_rows_miss_are_found(monkeypatch):
    monkeypatch.setattr(starts, "SEEDING_ROWS", 0)
    X, y = blobs([40] * 120 + [3] * 12, n_features=16, dtype=np.float32)
    X = np.concatenate([X, np.full((4_000, 16), 5, np.float32)])
    weight = np.arange(len(X)) < len(y)
    model = FuzzyCMeans(132, random_state=0).fit(X, sample_weight=weight.astype(float))
    assert adjusted_rand_score(y, model.labels_[weight]) == 1


def test_the_spanning_tree_is_the_minimum_one():
    points = torch.randn(50, 3, generator=torch.Generator().manual_seed(0))
    gaps = fcm_distances(points, points).numpy()
    expected = zip(*minimum_spanning_tree(gaps).nonzero(), strict=True)
    assert set(map(frozenset, _spanning_tree(gaps))) == set(map(frozenset, expected))
