import pytest
import torch

from fuzzyext import ops, selftest
from fuzzyext.backend import HAS_KERNELS

pytestmark = pytest.mark.skipif(not HAS_KERNELS, reason="needs the kernels")

CPU = torch.device("cpu")


def test_sound_kernels_pass(target):
    assert selftest.find_fault(target) is None


def test_every_family_is_tried():
    assert {trial.op for trial in selftest.trials()} | {"fcm_distances", "fcm_sums"} == {
        *ops.__all__
    }


@pytest.mark.large
def test_the_callers_modes_neither_matter_nor_change():
    state = torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            assert selftest.find_fault(CPU) is None
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(torch.get_rng_state(), state)


def off_by(factor):
    return lambda result: result * factor


def with_wrong_gradient(result):
    return 2 * result - result.detach()


def failed_launch(_):
    raise RuntimeError("fuzzyext: CUDA error: driver too old\nand a stack trace")


@pytest.mark.large
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (off_by(1.01), "differs from its twin by a relative 2.0e-02"),
        (off_by(torch.nan), "differs from its twin by a relative inf"),
        (with_wrong_gradient, "differs from its twin by a relative 1.0e+00"),
        (failed_launch, "failed: fuzzyext: CUDA error: driver too old"),
    ],
)
def test_names_a_planted_fault(monkeypatch, spoil, cause):
    sound = ops.fcm_centers
    monkeypatch.setattr(ops, "fcm_centers", lambda *inputs: spoil(sound(*inputs)))
    assert selftest.find_fault(CPU) == f"fcm_centers {cause}"
