import dataclasses
import functools

import pytest
import torch

from fuzzyext import ops, reference
from fuzzyext.backend import HAS_KERNELS, use_twins
from tests.batches import (
    CASES,
    LARGE,
    TINY,
    TOLERANCE,
    Case,
    assert_close,
    value_and_gradients,
)
from tests.conftest import SIMULATED

loss = ops.hierarchical_contrastive_loss
twin = reference.hierarchical_contrastive_loss
MIXED = TINY["labels and lengths"]
needs_kernels = pytest.mark.skipif(not HAS_KERNELS, reason="the twin behaves otherwise")


def run(case, device, views=None, function=loss):
    views = views or case.views(device, torch.float32)
    return value_and_gradients(function, views, **case.batch(device), **case.options)


def assert_matches_twin(case, views):
    """The twin gets the very same values, in float64."""
    dtype, device = views[1].dtype, views[1].device
    exact = [
        None if z is None else z.detach().cpu().double().requires_grad_(z.requires_grad)
        for z in views
    ]
    actual, expected = run(case, device, views), run(case, "cpu", exact, twin)
    assert actual[0].dtype == torch.promote_types(dtype, torch.float32)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs, TOLERANCE[dtype])


def assert_equal(first, second):
    for a, b in zip(first, second, strict=True):
        assert torch.equal(a, b)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("case", CASES)
def test_matches_twin(case, dtype, target):
    assert_matches_twin(case, case.views(target, dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision(dtype, device):
    assert_matches_twin(MIXED, MIXED.views(device, dtype))


def test_ties_send_their_gradient_to_the_earlier_step(target):
    views = [z.detach().round().requires_grad_() for z in MIXED.views(target, torch.float32)]
    assert_matches_twin(MIXED, views)


@needs_kernels
def test_a_loss_near_zero_keeps_its_digits(target):
    case = Case((3, 1, 3), options={"mix": None})
    z = 4 * torch.eye(3, device=target).unsqueeze(1)
    assert_matches_twin(case, [z.clone().requires_grad_() for _ in "abc"])


def test_strided_views_and_only_some_gradients(device):
    a, b, c = MIXED.views(device, torch.float32)
    assert_matches_twin(MIXED, [a.mT.contiguous().mT, b.detach(), c.repeat(1, 1, 2)[..., 1::2]])


def test_value_without_gradients_is_the_same(target):
    with torch.no_grad():
        value = loss(*MIXED.views(target, torch.float32), **MIXED.batch(target))
    assert value == run(MIXED, target)[0]


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 0, 3), (2, 4, 0)])
def test_empty_views_give_zero(shape, device):
    assert_matches_twin(Case(shape), Case(shape).views(device))
    assert run(Case(shape), device)[0] == 0


@needs_kernels
def test_further_padding_and_label_names_change_nothing(target):
    views = MIXED.views(target, torch.float32)
    padded = [torch.nn.functional.pad(z, (0, 0, 0, 70), value=torch.inf) for z in views]
    renamed = dataclasses.replace(MIXED, labels=[{5: 0, 0: 9}.get(k, -3) for k in MIXED.labels])
    value, *gradients = run(renamed, target, padded)
    assert_equal([value, *(g[:, :7] for g in gradients)], run(MIXED, target))
    for gradient in gradients:
        assert not any(g[n:].any() for g, n in zip(gradient, MIXED.lengths, strict=True))


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("view", range(3))
@pytest.mark.parametrize("name", ["labels and lengths", "one of each", "one step"])
def test_a_real_step_that_is_not_finite_shows_in_the_loss(name, view, bad, target):
    views = [z.detach() for z in TINY[name].views(target, torch.float32)]
    views[view][0, -1, 0] = bad
    assert not loss(*views, **TINY[name].batch(target)).isfinite()


@pytest.mark.large
@needs_kernels
@pytest.mark.parametrize("name", LARGE)
def test_result_is_the_same_on_any_number_of_threads(name, device):
    before = torch.get_num_threads()
    results = []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(run(LARGE[name], device))
    finally:
        torch.set_num_threads(before)
    assert_equal(*results)


def test_seeds(device):
    seeded = functools.partial(loss, *TINY["plain"].views(device))
    assert seeded(seed=5) == seeded(seed=torch.tensor([5], dtype=torch.int32, device=device))
    assert seeded(seed=2**64 - 5) == seeded(seed=-5) != seeded(seed=5)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        first, second = seeded(), seeded()
        torch.manual_seed(0)
        seeded(seed=1), seeded(mix=None)  # neither draws
        assert seeded() == first != second


def test_backward_twice_through_one_graph(device):
    views = MIXED.views(device)
    value = loss(*views, **MIXED.batch(device))
    assert_equal(*(torch.autograd.grad(3 * value, views, retain_graph=True) for _ in range(2)))


@needs_kernels
def test_second_derivative_raises(device):
    views = TINY["plain"].views(device)
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(loss(*views), views, create_graph=True)


@pytest.mark.large
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_trains_under_autocast_with_a_gradient_scaler(dtype, device):
    inputs = [z.detach() for z in TINY["plain"].views(device, torch.float32)]
    weight = torch.eye(5, device=device, requires_grad=True)
    optimiser = torch.optim.SGD([weight], lr=0.05)
    scaler = torch.amp.GradScaler(device.type, init_scale=1024.0)
    values = []
    for _ in range(5):
        with torch.autocast(device.type, dtype):
            value = loss(inputs[0], inputs[1] @ weight, inputs[2] @ weight, seed=0)
        optimiser.zero_grad()
        scaler.scale(value).backward()
        scaler.step(optimiser)
        scaler.update()
        values.append(value.item())
    assert value.dtype == torch.float32
    assert values == sorted(set(values), reverse=True)


@pytest.mark.large
@needs_kernels
@pytest.mark.parametrize("name", ["labels and lengths", "no view a"])
def test_opcheck(name, device):
    case = TINY[name]
    a, b, c = (z if z is None else z.detach().nan_to_num() for z in case.views(device))
    batch = case.batch(device)
    seed = torch.tensor(case.seed, device=device)
    tensors = (b.requires_grad_(), c, a, batch["labels"], batch.get("lengths"), seed)
    torch.library.opcheck(torch.ops.fuzzyext.contrastive_loss, (*tensors, 0.2, 1.0, True, True))


@pytest.mark.large
@needs_kernels
def test_compiles_as_one_graph(device):
    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_equal(run(MIXED, device, function=compiled), run(MIXED, device))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.graph
def test_replays_in_a_cuda_graph_with_new_lengths_and_seed():
    views = [z.detach().nan_to_num().requires_grad_() for z in MIXED.views("cuda", torch.float32)]
    batch = MIXED.batch("cuda") | {"seed": torch.tensor(0, device="cuda")}
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = value_and_gradients(loss, views, **batch)
    batch["seed"] += 1
    batch["lengths"] //= 2
    graph.replay()
    assert_equal(replayed, value_and_gradients(loss, views, **batch))


Z = torch.zeros(2, 3, 4)
MISTAKES = [
    ({"zb": Z[0]}, r"zb must have shape \[B, L, D\]"),
    ({"za": Z[:1]}, r"za must have shape \[2, 3, 4\]"),
    ({"zc": Z[..., :2]}, r"zc must have shape \[2, 3, 4\]"),
    ({"zb": Z.long()}, "zb must have a floating-point dtype"),
    ({"zc": Z.double()}, "zc must have dtype"),
    ({"labels": torch.zeros(2)}, "labels must have an integer dtype"),
    ({"labels": [0, 1, 2]}, r"labels must have shape \[2\]"),
    ({"lengths": [1]}, r"lengths must have shape \[2\]"),
    ({"seed": torch.tensor([1, 2])}, "seed must hold one value"),
    ({"mix": 1.5}, r"mix must be in \[0, 1\]"),
    ({"mix": torch.nan}, r"mix must be in \[0, 1\]"),
    ({"temperature": 0}, "temperature must be positive"),
]


@pytest.mark.parametrize("function", [loss, twin], ids=["kernel", "twin"])
@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_mistakes_are_named(function, mistake, message):
    with pytest.raises(ValueError, match=message):
        function(**{"za": Z, "zb": Z, "zc": Z} | mistake)


@pytest.mark.parametrize("length", [-1, 4, 2**32 + 1])
def test_a_length_out_of_range_raises_or_on_a_gpu_gives_nan(length, target):
    z = Z.to(target)
    if SIMULATED or target.type == "cuda":
        assert loss(z, z, z, lengths=[3, length]).isnan()
    else:
        with pytest.raises((ValueError, RuntimeError), match="lengths must be between 0 and"):
            loss(z, z, z, lengths=[3, length])


def test_the_switch_runs_the_twin():
    with use_twins():
        assert_equal(run(MIXED, "cpu"), run(MIXED, "cpu", function=twin))
