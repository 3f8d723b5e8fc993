"""What torch must know of the fuzzy c-means ops: output shapes, gradients and autocast."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fuzzyext.ops import scalars
from fuzzyext.ops.guards import require_one_device
from fuzzyext.reference import fcm as reference

Gradients = tuple[Tensor | None, ...]

_library = torch.library.Library("fuzzyext", "IMPL")


def register() -> None:
    """Attach the rules to the compiled ops."""
    fakes: dict[str, Callable[..., Any]] = {
        "fcm_distances": _fake_distances,
        "fcm_memberships": _fake_memberships,
        "fcm_memberships_backward": _fake_memberships_backward,
        "fcm_sums": _fake_sums,
        "fcm_step": _fake_step,
        "fcm_centers": _fake_centers,
        "fcm_centers_backward": _fake_centers_backward,
    }
    gradients = {
        "fcm_memberships": (_memberships_backward, _save_for_memberships),
        "fcm_centers": (_centers_backward, _save_for_centers),
    }
    for name, fake in fakes.items():
        for full_name in scalars.register(name, fake, *gradients.get(name, ())):
            if name.endswith("backward"):
                continue
            for device in ("cpu", "cuda"):
                torch.library.register_autocast(full_name, device, torch.float32)
            if name not in gradients:  # falling through says so at no cost to a call
                _library.impl(full_name, torch.library.fallthrough_kernel, "Autograd")


def _batch(x: Tensor, other: Tensor, sample_weight: Tensor | None = None) -> torch.Size:
    require_one_device(x, other, sample_weight)
    weighted = () if sample_weight is None else sample_weight.shape[:-1]
    return torch.broadcast_shapes(x.shape[:-2], other.shape[:-2], weighted)


def _fake_memberships(x: Tensor, centers: Tensor, m: float) -> Tensor:
    return x.new_empty(*_batch(x, centers), x.shape[-2], centers.shape[-2])


def _fake_distances(x: Tensor, centers: Tensor) -> Tensor:
    return _fake_memberships(x, centers, 1).to(torch.promote_types(x.dtype, torch.float32))


def _fake_memberships_backward(
    grad: Tensor, x: Tensor, centers: Tensor, m: float, for_x: bool, for_centers: bool
) -> tuple[Tensor, ...]:
    return _fake_gradients(
        x, grad.shape[:-2], [x.shape[-2:], centers.shape[-2:]], [for_x, for_centers]
    )


def _fake_sums(
    x: Tensor, centers: Tensor, m: float, sample_weight: Tensor | None = None
) -> tuple[Tensor, ...]:
    shape = (*_batch(x, centers, sample_weight), *centers.shape[-2:])
    return tuple(x.new_empty(part, dtype=torch.float64) for part in (shape, shape[:-1], shape[:-2]))


def _fake_step(
    x: Tensor, centers: Tensor, m: float, sample_weight: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    sums, _, objective = _fake_sums(x, centers, m, sample_weight)
    return x.new_empty(sums.shape), objective.to(torch.promote_types(x.dtype, torch.float32))


def _fake_centers(
    x: Tensor, memberships: Tensor, m: float, sample_weight: Tensor | None = None
) -> tuple[Tensor, ...]:
    centers = x.new_empty(
        *_batch(x, memberships, sample_weight), memberships.shape[-1], x.shape[-1]
    )
    return centers, *_fake_sums(x, centers, m)[:2]


def _fake_centers_backward(
    pull: Tensor,
    offset: Tensor,
    centers: Tensor,
    x: Tensor,
    memberships: Tensor,
    m: float,
    sample_weight: Tensor | None,
    *wanted: bool,
) -> tuple[Tensor, ...]:
    tails = [x.shape[-2:], memberships.shape[-2:], x.shape[-2:-1]]
    return _fake_gradients(x, pull.shape[:-2], tails, wanted)


def _fake_gradients(
    x: Tensor, batch: torch.Size, tails: Sequence[torch.Size], wanted: Sequence[bool]
) -> tuple[Tensor, ...]:
    shapes = [(*batch, *tail) if want else (0,) for tail, want in zip(tails, wanted, strict=True)]
    return tuple(x.new_empty(shape) for shape in shapes)


def _save_for_memberships(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, centers, ctx.m = inputs
    ctx.save_for_backward(x, centers)


def _memberships_backward(ctx: Any, grad: Tensor) -> Gradients:
    x, centers = ctx.saved_tensors
    if torch.is_grad_enabled():  # a second derivative may follow, which only the twin can give
        twin_backward = torch.func.vjp(
            lambda x, c: reference.fcm_memberships(x, c, ctx.m), x, centers
        )[1]
        return *twin_backward(grad), None
    wanted = ctx.needs_input_grad[:2]
    op, m = scalars.variant("fcm_memberships_backward", ctx.m)
    gradients = op(grad, x, centers, m, *wanted)
    return *_summed_to(gradients, (x, centers), wanted), None


def _save_for_centers(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, memberships, ctx.m, sample_weight = inputs
    _, sums, totals = output
    ctx.mark_non_differentiable(sums, totals)
    ctx.save_for_backward(x, memberships, sample_weight, sums, totals)


def _centers_backward(ctx: Any, grad: Tensor, *_: Tensor) -> Gradients:
    x, memberships, weight, sums, totals = ctx.saved_tensors
    # The dispatcher drops a trailing argument that has its default value.
    wanted = (*ctx.needs_input_grad[:2], any(ctx.needs_input_grad[3:]))
    gradients: Sequence[Tensor | None]
    if torch.is_grad_enabled():  # as for the memberships
        inputs = (x, memberships, weight) if wanted[2] else (x, memberships)
        twin_backward = torch.func.vjp(
            lambda x, u, w=weight: reference.fcm_centers(x, u, ctx.m, w), *inputs
        )[1]
        gradients = (*twin_backward(grad), None)
    else:
        totals = totals.masked_fill(totals == 0, torch.inf).unsqueeze(-1)
        pull, exact = grad / totals, sums / totals
        centers = exact.to(x.dtype)
        offset = torch.linalg.vecdot(exact - centers, pull)
        op, m = scalars.variant("fcm_centers_backward", ctx.m)
        per_problem = op(pull, offset, centers, x, memberships, m, weight, *wanted)
        gradients = _summed_to(per_problem, (x, memberships, weight), wanted)
    return gradients[0], gradients[1], None, gradients[2]


def _summed_to(
    gradients: Sequence[Tensor], inputs: Sequence[Tensor], wanted: Sequence[bool]
) -> Gradients:
    """Add up the gradients of the problems that shared an input."""
    return tuple(
        gradient.sum_to_size(tensor.shape) if want else None
        for gradient, tensor, want in zip(gradients, inputs, wanted, strict=True)
    )
