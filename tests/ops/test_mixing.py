import functools

import pytest
import torch

from fuzzyext import ops, reference
from fuzzyext.backend import HAS_KERNELS
from tests.batches import CASES, TINY, TOLERANCE, Case, assert_close
from tests.conftest import SIMULATED

MIXED = TINY["labels and lengths"]


@pytest.fixture(params=["time", "instance"])
def level(request):
    return request.param


def run(function, case, z, level):
    """The result, without the NaN that it copies from padding, and its gradient."""
    mix = case.options.get("mix", 0.2)
    mixed = function(z, level=level, mix=0.7 if mix is None else mix, **case.batch(z.device))
    assert mixed.dtype == z.dtype
    assert torch.equal(mixed.isnan(), z.isnan())
    upstream = torch.randint(-9, 10, z.shape, generator=torch.Generator().manual_seed(0))
    return mixed.nan_to_num(), *torch.autograd.grad(mixed, z, upstream.to(z))


def assert_matches_twin(case, z, level, function=ops.mix_hard_negatives):
    exact = z.detach().cpu().double().requires_grad_()
    expected = run(reference.mix_hard_negatives, case, exact, level)
    for ours, theirs in zip(run(function, case, z, level), expected, strict=True):
        assert_close(ours, theirs, TOLERANCE[z.dtype])


@pytest.mark.parametrize("case", CASES)
def test_matches_twin(case, level, target):
    for dtype in (torch.float32, torch.float64):
        assert_matches_twin(case, case.views(target, dtype)[1], level)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_under_autocast(dtype, level, device):
    with torch.autocast(device.type, dtype):
        assert_matches_twin(MIXED, MIXED.views(device, dtype)[1], level)


def test_strided(level, device):
    assert_matches_twin(MIXED, MIXED.views(device)[1].mT.contiguous().mT, level)


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 0, 3), (2, 4, 0)])
def test_empty(shape, level, device):
    assert_matches_twin(Case(shape), Case(shape).views(device)[1], level)


def test_second_derivative(level, device):
    case = Case((3, 3, 1), labels=[0, 1, 0])
    mix = functools.partial(ops.mix_hard_negatives, level=level, **case.batch(device))
    z = case.views(device)[1]
    assert torch.autograd.gradgradcheck(mix, z, torch.ones_like(z).requires_grad_())


@pytest.mark.large
@pytest.mark.skipif(not HAS_KERNELS, reason="there is no op to check")
def test_opcheck_and_compile(level, device):
    z = MIXED.views(device)[1]
    batch = MIXED.batch(device) | {"seed": torch.tensor(1, device=device)}
    finite = z.detach().nan_to_num().requires_grad_()
    arguments = (finite, *batch.values(), 0.2, level == "instance", False)
    torch.library.opcheck(torch.ops.fuzzyext.mix_hard_negatives, arguments)
    compiled = torch.compile(ops.mix_hard_negatives, fullgraph=True, backend="aot_eager")
    assert_matches_twin(MIXED, z, level, compiled)


@pytest.mark.parametrize("module", [ops, reference], ids=["kernel", "twin"])
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"z": torch.zeros(2, 3)}, r"z must have shape \[B, L, D\]"),
        ({"z": torch.zeros(2, 3, 4).int()}, "z must have a floating-point dtype"),
        ({"labels": [0]}, r"labels must have shape \[2\]"),
        ({"lengths": [1.0, 2.0]}, "lengths must have an integer dtype"),
        ({"level": "series"}, "level must be"),
        ({"mix": -0.1}, r"mix must be in \[0, 1\]"),
        ({"mix": None}, r"mix must be in \[0, 1\]"),
    ],
)
def test_mistakes_are_named(module, mistake, message):
    with pytest.raises(ValueError, match=message):
        module.mix_hard_negatives(**{"z": torch.zeros(2, 3, 4), "level": "time"} | mistake)


def test_a_length_out_of_range_raises_or_on_a_gpu_gives_nan(level, target):
    z = torch.zeros(2, 3, 4, device=target)
    if SIMULATED or target.type == "cuda":
        assert ops.mix_hard_negatives(z, level=level, lengths=[3, 4])[1].isnan().all()
    else:
        with pytest.raises((ValueError, RuntimeError), match="lengths must be between 0 and"):
            ops.mix_hard_negatives(z, level=level, lengths=[3, 4])
