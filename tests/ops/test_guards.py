import pytest
import torch
from torch.autograd import forward_ad

from fuzzyext import ops
from fuzzyext.backend import HAS_KERNELS

pytestmark = pytest.mark.skipif(not HAS_KERNELS, reason="the twins need no guards")

Z = torch.zeros(2, 3, 4)


@pytest.fixture(params=["mixing", "loss"])
def op(request):
    if request.param == "mixing":
        return lambda z, labels=None: ops.mix_hard_negatives(z, labels, level="instance")
    return lambda z, labels=None: ops.hierarchical_contrastive_loss(z, Z, Z, labels)


def test_forward_mode_raises(op):
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="no forward-mode"):
        op(forward_ad.make_dual(Z, Z + 1))


def test_a_tensor_on_another_device_raises(op):
    with pytest.raises(ValueError, match="one device"):
        op(Z, torch.zeros(2, dtype=torch.int64, device="meta"))


def test_an_array_raises(op):
    with pytest.raises(TypeError, match="must be a tensor, not ndarray"):
        op(Z.numpy())
