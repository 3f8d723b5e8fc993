"""What must hold of the fuzzy c-means ops on any input, and inputs that break naive ones."""

import pytest
import torch
from torch.testing import assert_close

from fuzzyext import ops, reference

both = pytest.mark.parametrize("module", [ops, reference], ids=["kernel", "twin"])
fuzzifiers = pytest.mark.parametrize("m", [1.0, 1.3, 2.0])


def normal(*shape, seed=0, device="cpu"):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(device)


def column(*values, device):
    return torch.tensor(values, dtype=torch.float32, device=device).unsqueeze(1)


def test_the_twin_follows_the_definition():
    x, centers, weight, m = (
        normal(7, 3).double(),
        normal(4, 3, seed=1).double(),
        normal(7) ** 2,
        1.6,
    )
    d = (x.unsqueeze(1) - centers).square().sum(-1)
    u = 1 / ((d.unsqueeze(2) / d.unsqueeze(1)) ** (1 / (m - 1))).sum(-1)
    pull = weight.unsqueeze(1) * u**m
    moved = pull.T @ x / pull.sum(0).unsqueeze(1)
    assert_close(reference.fcm_memberships(x, centers, m), u)
    assert_close(reference.fcm_centers(x, u, m, weight), moved)
    assert_close(reference.fcm_step(x, centers, m, weight), (moved, (pull * d).sum()))


@fuzzifiers
def test_memberships_sum_to_one_and_the_objective_never_rises(m, target):
    x = normal(120, 5, device=target)
    centers, objectives = x[:4], []
    for _ in range(6):
        assert_close(ops.fcm_memberships(x, centers, m).sum(1), torch.ones_like(x[:, 0]))
        centers, objective = ops.fcm_step(x, centers, m)
        objectives.append(objective)
    assert (torch.stack(objectives).diff() <= 1e-6 * objectives[0]).all()


@fuzzifiers
def test_shifting_scaling_and_reordering_change_nothing(m, target):
    x = (normal(90, 14, device=target) * 64).round() / 64  # so that the shift is exact
    centers = x[:5] + 0.5
    moved, objective = ops.fcm_step(x, centers, m)
    assert_close(ops.fcm_step(x.flip(0), centers.flip(0), m), (moved.flip(0), objective))
    assert_close(
        ops.fcm_step(x + 1024, centers + 1024, m), (moved + 1024, objective), rtol=2e-7, atol=0
    )
    for scale in (2.0**-30, 2.0**30):
        scaled, scaled_objective = ops.fcm_step(x * scale, centers * scale, m)
        assert_close((scaled / scale, scaled_objective / scale**2), (moved, objective))


@fuzzifiers
def test_sums_add_over_chunks_and_weights_count_as_copies(m, target):
    x, centers = normal(70, 14, device=target), normal(3, 14, seed=1, device=target)
    counts = torch.arange(70, device=target) % 3
    chunks = [ops.fcm_sums(chunk, centers, m) for chunk in x.repeat_interleave(counts, 0).split(40)]
    added = [sum(parts) for parts in zip(*chunks, strict=True)]
    assert_close(list(ops.fcm_sums(x, centers, m, counts)), added, rtol=1e-5, atol=1e-5)


@fuzzifiers
def test_a_row_does_not_depend_on_the_others(m, target):
    x, centers = normal(1024, 7, device=target), normal(4, 7, seed=1, device=target)
    x[0] = 1e12
    among = ops.fcm_memberships(x, centers, m)[701:706]
    assert torch.equal(ops.fcm_memberships(x[701:706], centers, m), among)


@pytest.mark.large
@fuzzifiers
def test_results_repeat_on_any_number_of_threads(m, target):
    x = normal(5000, 20, device=target)
    centers = normal(3, 7, 20, seed=1, device=target).requires_grad_()
    results, before = [], torch.get_num_threads()
    try:
        for threads in (1, 2, 3):
            torch.set_num_threads(threads)
            moved = ops.fcm_centers(x, ops.fcm_memberships(x, centers, m), m)
            gradient = torch.autograd.grad(moved.square().sum(), centers)
            results.append([moved, *gradient, *ops.fcm_sums(x, centers, m)])
    finally:
        torch.set_num_threads(before)
    assert_close(results[1:], [results[0]] * 2, rtol=0, atol=0)


@both
@pytest.mark.parametrize("m", [1.0, 1.5, 2.0, 4.0])
def test_a_point_on_equal_centres_is_split_and_has_a_finite_gradient(module, m, target):
    centers = normal(8, 20, device=target)
    centers[7] = centers[0]
    x = centers[:2].clone().requires_grad_()
    u = module.fcm_memberships(x, centers.requires_grad_(), m)
    assert u.tolist() == [[0.5, 0, 0, 0, 0, 0, 0, 0.5], [0, 1, 0, 0, 0, 0, 0, 0]]
    moved = module.fcm_centers(x, u, m)
    assert not moved[2:7].any()
    assert all(g.isfinite().all() for g in torch.autograd.grad(moved.square().sum(), (x, centers)))
    assert_close(module.fcm_step(x, centers, m), (centers, x.new_zeros(())))


@both
def test_m_close_to_one_gives_nearly_hard_memberships(module, target):
    x, centers = column(0, 0.1, 0.9, 1, device=target), column(0.05, 0.95, device=target)
    assert module.fcm_memberships(x, centers, 1.0001).tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]


@both
def test_rows_far_from_the_origin_keep_their_digits(module, target):
    x, centers = column(0, 0, 1, 1, device=target), column(0.25, 0.875, device=target)
    far = centers + 10_000
    assert_close(
        module.fcm_memberships(x + 10_000, far, 2.0), module.fcm_memberships(x, centers, 2.0)
    )
    for _ in range(5):
        far, _ = module.fcm_step(x + 10_000, far, 2.0)
    assert far.flatten().tolist() == [10_000, 10_001]


@both
def test_a_distant_centre_stays_and_disturbs_no_other(module, target):
    x, centers = column(0, 1, 2, 3, device=target), column(0, 3, 1e6, device=target)
    assert_close(module.fcm_step(x, centers, 1.01)[0], column(0.5, 2.5, 1e6, device=target))


@pytest.mark.parametrize("outlier", [-1e9, 1e9])
@pytest.mark.parametrize("m", [1.0, 2.0])
def test_an_outlier_with_its_own_centre_costs_the_other_no_digits(outlier, m, target):
    x = column(outlier, 0.1, 0.2, 0.6, device=target)
    for centers in (x[:2], x[:2].flip(0)):
        expected = torch.where(centers == outlier, centers, 0.3)
        assert_close(ops.fcm_step(x, centers, m)[0], expected)
        assert_close(ops.fcm_centers(x, ops.fcm_memberships(x, centers, m), m), expected)


def test_tight_distant_blobs_keep_their_gradients(target):
    centers = 1000 * normal(5, 8, device=target)
    x = centers.repeat(6, 1) + 0.01 * normal(30, 8, seed=1, device=target)
    upstream = normal(30, 5, seed=2, device=target)
    (found,) = torch.autograd.grad(
        ops.fcm_memberships(x.requires_grad_(), centers, 2.0), x, upstream
    )
    twin = reference.fcm_memberships(x.double(), centers.double(), 2.0)
    (expected,) = torch.autograd.grad(twin, x, upstream.double())
    assert (found - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.large
@both
@pytest.mark.parametrize("m", [1.0, 2.0])
def test_four_million_rows_add_up(module, m, target):
    x = column(-0.3, 0.3, device=target).repeat(2_000_000, 1)
    center, objective = module.fcm_step(x, x.new_zeros(1, 1), m)
    assert objective.item() == pytest.approx(360_000, rel=1e-6)
    assert center.abs().item() < 1e-6


@pytest.mark.large
@both
def test_a_mean_of_a_million_rows_keeps_its_digits(module, device):
    x = normal(1_000_000, 3, device=device) + torch.tensor([0, 3, 100], device=device)
    mean = x.double().mean(0).float().expand(2, 3)
    assert_close(module.fcm_step(x, x.new_ones(2, 3), 2.0)[0], mean)
    assert_close(module.fcm_centers(x, x.new_full((len(x), 2), 0.5), 2.0), mean)


@fuzzifiers
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_row_that_is_not_finite_shows_in_the_result(m, value, target):
    x, centers = normal(20, 16, device=target), normal(3, 16, seed=1, device=target)
    x[4, 2] = value
    assert ops.fcm_memberships(x, centers, m).isnan().any(1).nonzero().tolist() == [[4]]
    moved, objective = ops.fcm_step(x, centers, m)
    assert moved.isnan().all() and objective.isnan()
