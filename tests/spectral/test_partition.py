"""The choice of K for an embedding, its partition and its landmarks."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import adjusted_rand_score

from fuzzyext.spectral.landmarks import landmarks
from fuzzyext.spectral.partition import Partitioner
from tests.spectral.points import blobs

CANDIDATES = list(range(2, 13))


@pytest.mark.parametrize("seed", range(8))
def test_k_and_the_groups_are_found(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(8, 120, rng.integers(2, 9)).tolist()
    points, labels = blobs(sizes, rng.uniform(0.1, 0.4), seed)
    partitioner = Partitioner(F.normalize(points), 0)
    choice = partitioner.choose(CANDIDATES)
    assert (choice.k, choice.warning) == (len(sizes), None)
    assert adjusted_rand_score(labels, partitioner.partition(choice.k).labels) > 0.98


@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_copies_do_not_raise_k(jitter):
    points = blobs([20] * 3, 0.3)[0].repeat_interleave(25, 0)
    points += jitter * torch.randn(points.shape, generator=torch.Generator().manual_seed(0))
    assert Partitioner(F.normalize(points), 0).choose(CANDIDATES).k == 3


def test_a_cloud_gets_the_smallest_k():
    choice = Partitioner(F.normalize(blobs([400], 30)[0]), 0).choose(CANDIDATES)
    assert choice.k == 2 and "no clear groups" in choice.warning


def test_landmarks_are_means_of_ten_or_more_members_of_one_cluster():
    points, labels = blobs([333, 20, 7], 0.3)
    found = landmarks(points, labels, F.one_hot(labels).float())
    assert found.sizes[found.labels < 2].min() >= 10 and found.sizes.max() < 20
    totals = torch.zeros(3, 16).index_add_(0, found.labels, found.points * found.sizes[:, None])
    torch.testing.assert_close(totals / labels.bincount()[:, None], found.centers)
    assert found.memberships(points, 1.3).argmax(1).equal(labels)


@pytest.mark.parametrize(("gap", "is_aside"), [(0.9, True), (1.5, False)])
def test_one_small_group_decides_k_only_if_it_is_plainly_apart(gap, is_aside):
    line = torch.linspace(0, 3, 200)  # its points are 1 apart on average
    beside = 3 + gap + torch.linspace(0, 0.01, 8)
    points = F.pad(torch.cat([line, beside])[:, None], (0, 15)) + blobs([208], 0.002)[0]
    assert Partitioner(points, 0)._judge(CANDIDATES)[2].is_separate != is_aside
