import pytest
import torch

from fuzzyext.deep.learner import Plan
from fuzzyext.images.muon import RATE, Muon


@pytest.mark.parametrize("shape", [(4, 3, 2, 2), (12, 4)])
def test_a_step_goes_downhill_about_equally_in_every_direction(shape):
    generator = torch.Generator().manual_seed(0)
    weight, bias = torch.randn(shape, generator=generator), torch.zeros(3)
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=generator).flatten(1), False)
    grad = (left * torch.tensor([20.0, 10, 3, 1]) @ right).view(shape)
    before = weight * len(weight) ** 0.5 / weight.norm()
    optimizer = Muon([weight, bias], Plan(1, 0, 0, torch.ones(1)), [weight])
    optimizer.step((grad, torch.ones(3)), torch.tensor(0.01))
    step = (before - weight).flatten(1) / (0.01 * RATE)
    torch.testing.assert_close(left.T @ step @ right.T, torch.eye(4), atol=0.35, rtol=0)
    torch.testing.assert_close(bias, torch.full((3,), -0.01))
