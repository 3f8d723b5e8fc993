import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from fuzzyext import ops
from fuzzyext.backend import HAS_KERNELS

pytestmark = pytest.mark.skipif(not HAS_KERNELS, reason="the twins take any number")

Z = torch.randn(3, 5, 4, generator=torch.Generator().manual_seed(0))

# Each takes a number from 1 to 2.
CALLS = {
    "m of the memberships": lambda z, m: ops.fcm_memberships(z, Z[0, :2] + 1, m),
    "m of the centres": lambda z, m: ops.fcm_centers(z, Z.abs(), m),
    "mix": lambda z, m: ops.mix_hard_negatives(z, level="time", mix=m - 1, seed=0),
    "mix of the loss": lambda z, m: ops.hierarchical_contrastive_loss(z, Z, Z, mix=m - 1, seed=0),
    "temperature": lambda z, m: ops.hierarchical_contrastive_loss(z, Z, Z, temperature=m, seed=0),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_number_that_wants_a_gradient_raises(name):
    number = torch.tensor(1.5, requires_grad=True)
    with pytest.raises(RuntimeError, match=f"no gradient for {name.split()[0]}: use"):
        CALLS[name](Z, number)
    with torch.no_grad():
        assert torch.equal(CALLS[name](Z, number), CALLS[name](Z, 1.5))


def test_a_step_has_no_gradient_to_miss():
    moved, _ = ops.fcm_step(Z, Z[0], torch.tensor(1.5, requires_grad=True))
    assert torch.equal(moved, ops.fcm_step(Z, Z[0], 1.5)[0])


@pytest.mark.large
def test_changing_numbers_share_one_graph():
    def loss(z, m):
        steps = ops.fcm_step(z, Z[0], m)[1].sum() + ops.fcm_sums(z, Z[0], m)[2].sum()
        return steps + sum(call(z, m).square().sum() for call in CALLS.values())

    counter = CompileCounterWithBackend("aot_eager")
    compiled, z = torch.compile(loss, fullgraph=True, backend=counter), Z.clone().requires_grad_()
    for m in torch.linspace(1.1, 1.9, 9).tolist():
        found, expected = compiled(z, m), loss(z, m)
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(torch.autograd.grad(found, z), torch.autograd.grad(expected, z))
    assert counter.frame_count == 2  # the first takes the number as a constant
