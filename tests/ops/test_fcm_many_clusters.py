"""The step at large K, where the CPU kernels round the light weights or leave them out."""

import pytest
import torch

from fuzzyext import ops, reference
from tests.conftest import SIMULATED

pytestmark = pytest.mark.skipif(SIMULATED, reason="the CUDA kernels have no such path")


def blobs(n=330, d=131, k=47, spread=1.0, noise=1.0):
    generator = torch.Generator().manual_seed(n)
    centers = spread * torch.randn(k, d, generator=generator)
    x = centers[torch.randint(k, (n,), generator=generator)]
    x = x + noise * torch.randn(n, d, generator=generator)
    return x, centers + 0.1 * noise * torch.randn(k, d, generator=generator)


def changed(rows=None, centers=None, **shape):
    x, c = blobs(**shape)
    return (rows or (lambda x: x))(x), (centers or (lambda c: c))(c)


def with_outlier(x):
    x[5] = 1e4
    return x


KINDS = {
    "overlapping": blobs,
    "far apart": lambda: blobs(spread=8),
    "tight": lambda: blobs(noise=1e-3),
    "no groups": lambda: blobs(spread=0.05),
    "few features": lambda: blobs(n=1_100, d=13, k=500, spread=2),
    "far from the origin": lambda: tuple(x + 1e3 for x in blobs()),
    "tiny": lambda: tuple(x * 1e-16 for x in blobs()),
    "huge": lambda: tuple(x * 1e15 for x in blobs()),
    "an outlier with its own centre": lambda: changed(with_outlier, with_outlier),
    "a centre with no rows": lambda: changed(centers=lambda c: torch.cat([c, 3 * c[:1]])),
    "rows on centres": lambda: (blobs()[0], blobs()[0][:50]),
    "copies of few rows": lambda: changed(lambda x: x[:3].repeat(110, 1)),
}


@pytest.mark.parametrize("m", [1.0, 1.125, 1.3, 2.0])
@pytest.mark.parametrize("kind", KINDS)
def test_every_center_matches_the_twin(target, kind, m):
    x, centers = KINDS[kind]()
    weight = torch.arange(len(x)) % 4 * 0.5
    moved, objective = ops.fcm_step(x.to(target), centers.to(target), m, weight.to(target))
    sums, totals, expected = reference.fcm_sums(x.double(), centers.double(), m, weight.double())
    # Against the spread of the rows, or with an outlier against that of the others.
    errors = (moved.cpu() - sums / totals[:, None]).norm(dim=1)
    spread = (x.double() - x.median(0).values).norm(dim=1).median().clamp(min=x.std(0).min())
    allowed = 2e-4 * spread + 2e-7 * moved.cpu().double().norm(dim=1)
    assert (errors <= allowed)[totals > 1e-20].all()
    assert objective.item() == pytest.approx(expected.item(), rel=1e-4, abs=0)


@pytest.mark.parametrize("m", [1.0, 1.5])
def test_nan_is_not_rounded_away(target, m):
    x, centers = (t.to(target) for t in blobs())
    x[70, 3] = torch.nan
    assert ops.fcm_step(x, centers, m)[1].isnan()


def test_equal_centres_share_their_rows(target):
    x, centers = (t.to(target) for t in blobs())
    whole = ops.fcm_sums(x, centers, 1.0)[1][0]
    totals = ops.fcm_sums(x, torch.cat([centers, centers[:1]]), 1.0)[1]
    assert totals[0] == totals[-1] == whole / 2 > 0


def test_restarts_match_single_runs(target):
    x, centers = (t.to(target) for t in blobs())
    moved, _ = ops.fcm_step(x, torch.stack([centers, x[:47]]), 1.25)
    torch.testing.assert_close(moved[1], ops.fcm_step(x, x[:47], 1.25)[0])
