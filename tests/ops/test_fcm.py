"""The fuzzy c-means kernels against their float64 twins, on one list of cases."""

import random
from typing import NamedTuple

import pytest
import torch

from fuzzyext import ops, reference

# Relative error in norm. The half types compute in float32, so theirs is the final rounding.
TOLERANCE = {torch.float64: 1e-11, torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 2e-2}


class Case(NamedTuple):
    n: int
    k: int
    d: int
    m: float = 2.0
    batch: tuple = ()  # of the centres
    x_batch: tuple = ()
    weight_batch: tuple | None = None
    dtype: torch.dtype = torch.float32
    offset: float = 0.0
    strided: bool = False

    def __str__(self):
        return "-".join(str(value).removeprefix("torch.").replace(" ", "") for value in self)


# Sizes lie on both sides of the vector widths (4, 8, 16), the tiles of rows (64, 128), the tiles of
# centres (4, 6, 8, 16) and the chunks of features (32, 64).
CASES = [
    Case(1, 1, 1),
    Case(5, 2, 1, weight_batch=()),
    Case(63, 5, 3, m=1.5),
    Case(65, 7, 4, m=1.0, weight_batch=()),
    Case(127, 8, 12, m=1.37),
    Case(129, 3, 13, m=3.0, weight_batch=()),
    Case(128, 16, 64, m=1.125),
    Case(70, 17, 65, m=1.0, weight_batch=()),
    Case(131, 25, 3, m=1.0),
    Case(33, 13, 131, m=1.25, offset=1e4),
    Case(2200, 2, 2, weight_batch=()),
    Case(9, 131, 17),
    Case(20, 40, 2, m=22.0),
    Case(17, 3, 5, batch=(18,)),
    Case(140, 6, 17, m=1.0, batch=(3,), weight_batch=(3,)),
    Case(37, 4, 16, batch=(2, 3), x_batch=(2, 1), weight_batch=(3,)),
    Case(31, 4, 7, x_batch=(2,), strided=True, weight_batch=()),
    Case(66, 9, 33, m=1.7, dtype=torch.float64, weight_batch=()),
    Case(130, 18, 5, m=1.0, dtype=torch.float64),
    Case(15, 5, 6, m=1.05, batch=(2,), dtype=torch.float64, strided=True),
    Case(40, 3, 8, dtype=torch.float16, weight_batch=()),
    Case(40, 3, 8, dtype=torch.bfloat16, weight_batch=()),
    Case(0, 3, 4, weight_batch=()),
    Case(6, 3, 0),
    Case(6, 3, 4, batch=(0,)),
]
LARGE = [
    Case(5000, 10, 64, weight_batch=()),
    Case(40_000, 8, 3, m=1.5),
    Case(3000, 12, 20, m=1.0, batch=(4,)),
    Case(300, 3, 2000, m=1.25),
    Case(150, 2000, 5),
    Case(100, 4, 8, batch=(256,), x_batch=(256,)),
]
every_case = pytest.mark.parametrize(
    "case", [*CASES, *(pytest.param(case, marks=pytest.mark.large) for case in LARGE)], ids=str
)


def draw(case, device="cpu", seed=0):
    """Return x, centres, memberships and sample weights."""
    generator = torch.Generator().manual_seed(seed)

    def tensor(sampler, *shape, offset=0.0):
        values = (sampler(shape, generator=generator) + offset).to(device, case.dtype)
        return torch.stack([values, values], -1)[..., 1] if case.strided else values

    x = tensor(torch.randn, *case.x_batch, case.n, case.d, offset=case.offset)
    centers = tensor(torch.randn, *case.batch, case.k, case.d, offset=case.offset)
    memberships = tensor(torch.rand, *case.batch, case.n, case.k)
    memberships[..., 1::3, 0] = 0
    if case.weight_batch is None:
        return x, centers, memberships, None
    weight = tensor(torch.rand, *case.weight_batch, case.n)
    weight[..., 2::4] = 0
    return x, centers, memberships, weight


def arguments(name, case, device="cpu", seed=0):
    x, centers, memberships, weight = draw(case, device, seed)
    return {
        "fcm_distances": (x, centers),
        "fcm_memberships": (x, centers, case.m),
        "fcm_centers": (x, memberships, case.m, weight),
        "fcm_step": (x, centers, case.m, weight),
        "fcm_sums": (x, centers, case.m, weight),
    }[name]


def exact(values):
    return [v.detach().cpu().double() if torch.is_tensor(v) else v for v in values]


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def assert_near(found, expected, dtype):
    for ours, twin in zip(as_tuple(found), as_tuple(expected), strict=True):
        assert ours.shape == twin.shape
        error = (ours.detach().cpu().double() - twin).norm()
        assert error <= TOLERANCE[dtype] * twin.norm()


def check_values(name, case, device, seed=0):
    inputs = arguments(name, case, device, seed)
    found = getattr(ops, name)(*inputs)
    assert_near(found, getattr(reference, name)(*exact(inputs)), case.dtype)
    dtypes = [twin.dtype for twin in as_tuple(getattr(reference, name)(*inputs))]
    assert [ours.dtype for ours in as_tuple(found)] == dtypes


def gradients(function, inputs, wanted, dtype):
    """The gradients of inputs[wanted] under a random upstream gradient that `dtype` holds."""
    leaves = [inputs[i].requires_grad_() for i in wanted]
    result = function(*inputs)
    upstream = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    return torch.autograd.grad(result, leaves, upstream.to(dtype).to(result))


def check_gradients(name, case, device, wanted=None, seed=0):
    inputs = arguments(name, case, device, seed)
    wanted = wanted or [i for i, value in enumerate(inputs) if torch.is_tensor(value)]
    found = gradients(getattr(ops, name), inputs, wanted, case.dtype)
    expected = gradients(getattr(reference, name), exact(inputs), wanted, case.dtype)
    for ours, twin in zip(found, expected, strict=True):
        if twin.norm() < 1e-12:  # zero but for the twin's rounding
            assert ours.shape == twin.shape and ours.norm() < 1e-6
        else:
            assert_near(ours, twin, case.dtype)


NAMES = ["fcm_distances", "fcm_memberships", "fcm_centers", "fcm_step", "fcm_sums"]
DIFFERENTIABLE = ["fcm_memberships", "fcm_centers"]


@every_case
def test_values_match_the_twin(case, target):
    for name in NAMES:
        check_values(name, case, target)


@every_case
def test_gradients_match_the_twin(case, target):
    for name in DIFFERENTIABLE:
        check_gradients(name, case, target)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [("fcm_memberships", 0), ("fcm_memberships", 1), *(("fcm_centers", i) for i in (0, 1, 3))],
)
def test_one_gradient_alone(name, wanted, target):
    check_gradients(name, Case(70, 9, 18, batch=(2,), weight_batch=()), target, [wanted])


@pytest.mark.large
@pytest.mark.parametrize("seed", range(25))
def test_any_shape_matches_the_twin(seed, target):
    pick = random.Random(seed)
    batch = pick.choice([(), (2,), (5,)])
    case = Case(
        *(round(2 ** pick.uniform(low, high)) for low, high in [(3, 9), (0, 6), (0, 7)]),
        m=pick.choice([1.0, 1.25, 2.0, pick.uniform(1.2, 4)]),
        batch=batch,
        x_batch=pick.choice([(), batch]),
        weight_batch=pick.choice([None, (), batch]),
        dtype=pick.choice([torch.float32, torch.float64]),
    )
    for name in NAMES:
        check_values(name, case, target, seed)
    for name in DIFFERENTIABLE:
        check_gradients(name, case, target, seed=seed)


@pytest.mark.large
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("case", [CASES[15], CASES[16], CASES[20], CASES[22], CASES[2]], ids=str)
def test_opcheck(name, case, device):
    inputs = arguments(name, case, device)
    if name in DIFFERENTIABLE:
        inputs = tuple(v.requires_grad_() if torch.is_tensor(v) else v for v in inputs)
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    if case is CASES[15]:  # tracing is slow
        checks.append("test_aot_dispatch_dynamic")
    torch.library.opcheck(getattr(torch.ops.fuzzyext, name).default, inputs, test_utils=checks)


@pytest.mark.large
def test_the_twin_of_the_step_compiles_into_one_graph(device):
    inputs = arguments("fcm_step", Case(30, 3, 4, batch=(2,)), device)
    compiled = torch.compile(reference.fcm_step, fullgraph=True, backend="eager")
    assert_near(compiled(*inputs), reference.fcm_step(*exact(inputs)), torch.float32)


@pytest.mark.large
def test_compiles_into_one_graph(device):
    def loss(x, centers):
        centers = ops.fcm_step(x, centers, 2.0)[0]
        return ops.fcm_centers(x, ops.fcm_memberships(x, centers, 2.0), 2.0).square()

    inputs = draw(Case(30, 3, 4), device)[:2]
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    found = gradients(compiled, inputs, [0], torch.float32)
    torch.testing.assert_close(found, gradients(loss, inputs, [0], torch.float32))


@pytest.mark.large
@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("weight_batch", [None, ()])
def test_second_derivative(name, weight_batch, device):
    case = Case(5, 3, 2, m=3.0, weight_batch=weight_batch, dtype=torch.float64)
    inputs = [
        v.requires_grad_() if torch.is_tensor(v) else v for v in arguments(name, case, device)
    ]
    assert torch.autograd.gradgradcheck(getattr(ops, name), inputs)


@pytest.mark.parametrize("module", [ops, reference])
def test_autocast_computes_in_float32(module, device):
    x, centers, _, _ = draw(Case(40, 3, 8), device)
    x = x.bfloat16().requires_grad_()
    with torch.autocast(device.type, torch.bfloat16):
        memberships = module.fcm_memberships(x, centers, 2.0)
        moved = module.fcm_centers(x, memberships, 2.0)
        stepped, _ = module.fcm_step(x, centers, 2.0)
    expected = reference.fcm_step(*exact([x, centers]), 2.0)[0]
    assert_near((moved, stepped), (expected, expected), torch.float32)
    assert torch.autograd.grad(moved.sum(), x)[0].dtype == torch.bfloat16


@pytest.mark.parametrize("name", ["fcm_distances", "fcm_step", "fcm_sums"])
def test_steps_record_no_gradient(name, device):
    x, *rest = arguments(name, Case(9, 2, 3, dtype=torch.float16, strided=True), device)
    assert not any(v.requires_grad for v in as_tuple(getattr(ops, name)(x.requires_grad_(), *rest)))


X, CENTERS = torch.zeros(5, 3), torch.zeros(2, 3)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((X[0], CENTERS, 2.0), r"x must have shape \[..., N, D\], not \[3\]"),
        ((X, CENTERS[0], 2.0), r"centers must have shape \[..., K, D\]"),
        ((X, CENTERS[:, :2], 2.0), r"centers must have shape \[2, 3\], not \[2, 2\]"),
        ((X, CENTERS[:0], 2.0), "number of clusters .* not 0"),
        ((X.long(), CENTERS.long(), 2.0), "x must have a floating-point dtype, not Long"),
        ((X, CENTERS.to("meta"), 2.0), "one device"),
        ((X, CENTERS.double(), 2.0), "centers must have dtype Float, not Double"),
        ((X, CENTERS, 2.0, torch.ones(4)), r"sample_weight must have shape \[5\], not \[4\]"),
        ((X.expand(3, 5, 3), CENTERS.expand(2, 2, 3), 2.0), r"centers has batch shape \[2\]"),
    ],
)
def test_bad_arguments_are_named(inputs, message):
    with pytest.raises(ValueError, match=message):
        ops.fcm_step(*inputs)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_forward_mode_raises(name):
    x, *rest = arguments(name, Case(5, 2, 3))
    with pytest.raises(RuntimeError, match="forward-mode"):
        torch.func.jvp(lambda x: getattr(ops, name)(x, *rest), (x,), (x,))


@pytest.mark.parametrize("module", [ops, reference])
@pytest.mark.parametrize("m", [0.8, float("nan"), float("inf")])
def test_m_must_be_finite_and_at_least_one(module, m):
    for name in NAMES[1:]:
        with pytest.raises(ValueError, match=f"m must be .* not {m}"):
            getattr(module, name)(*arguments(name, Case(5, 2, 3, m)))


def test_memberships_must_have_a_row_for_each_sample():
    with pytest.raises(ValueError, match=r"memberships must have shape \[5, 2\], not \[4, 2\]"):
        ops.fcm_centers(X, torch.ones(4, 2), 2.0)
