"""The solver and its starts, on tensors."""

import numpy as np
import pytest
import torch

from fuzzyext.fcm import solver
from fuzzyext.fcm.rows import Rows
from fuzzyext.fcm.sample import sample_size, summarize
from fuzzyext.fcm.starts import kmeans, kmeans_plusplus, lloyd
from fuzzyext.fcm.swaps import swap_centers
from tests.fcm.data import blobs


def test_kmeans_ends_on_the_means_of_its_clusters(device):
    x = torch.tensor(blobs([40, 50, 60])[0], device=device)
    centers, labels = kmeans(x, 3, seed=0)
    torch.testing.assert_close(centers, torch.stack([x[labels == k].mean(0) for k in range(3)]))


def test_m_starts_at_2_and_ends_at_its_floor(monkeypatch):
    rows = Rows(torch.tensor(blobs([40, 50, 60])[0]))

    def final_m():
        return solver.converge(rows, solver.start(rows, 3, "auto", None, 0), 300, 1e-4).m

    assert final_m() == 2
    monkeypatch.setattr(solver, "_collapsed", lambda *_: True)
    assert final_m() == 1 + 2**-7


def test_points_that_are_not_finite_raise():
    x = torch.tensor(blobs([40, 50, 60])[0])
    x[7, 1] = torch.nan
    with pytest.raises(ValueError, match="not finite"):
        solver.fuzzy_centers(x, 3, 2.0, seed=0)


def test_a_batch_of_restarts_returns_the_best_of_them(device):
    rows = Rows(torch.tensor(blobs([30] * 6, 2, spread=2)[0], device=device))
    seeds = kmeans_plusplus(rows, 9, 6, torch.Generator().manual_seed(0))
    alone = [float(rows.step(lloyd(rows, one[None]), 1.0).objective) for one in seeds]
    assert min(alone) < max(alone)
    assert float(rows.step(lloyd(rows, seeds), 1.0).objective) == pytest.approx(min(alone))


def test_a_swap_frees_a_centre_for_two_groups_that_share_one(device):
    rows = Rows(torch.tensor([-1.0, 1, 19, 21, 29, 31], device=device).unsqueeze(1))
    stuck = torch.tensor([[-1.0], [1], [25]], device=device)
    torch.testing.assert_close(lloyd(rows, stuck[None]), stuck)
    swapped = swap_centers(rows, stuck)
    assert sorted(swapped[:, 0].tolist()) == [0, 20, 30]
    assert swap_centers(rows, swapped) is None


def test_the_sample_is_bounded_and_stands_for_the_table():
    X, y = blobs([40000, 20000, 4], 2, spread=200)
    weight = torch.tensor(np.where(y == 1, 3.0, 1.0))
    sample = summarize(Rows(torch.tensor(X), weight), 3, torch.Generator().manual_seed(0))
    means = torch.tensor(np.array([X[y == k].mean(0) for k in range(3)]))
    assert len(sample) <= sample_size(3)
    assert sample.step(means, 1.0).weights.tolist() == pytest.approx([40000, 60000, 4], rel=0.1)
