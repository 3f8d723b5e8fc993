"""The parts of FCACC's step around its encoder and its contrastive loss. All take float32."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fuzzyext.backend import HAS_KERNELS, with_twin
from fuzzyext.ops.guards import refuse_second_derivative, refuse_tangents, require_one_device
from fuzzyext.reference import step as reference
from fuzzyext.reference.step import Projection, Views


@with_twin(reference.draw_views)
def draw_views(
    values: Tensor,
    bounds: Tensor,
    order: Tensor,
    seed: Tensor,
    core_sets: Sequence[Tensor] | None = None,
    *,
    batch_size: int,
    window: int,
    noise: float | None = None,
    excerpt: int = 0,
) -> Views:
    """Draw a batch of series, and overlapping views within a random window of each.

    View a is the overlap, b extends it to the left and c to the right. The batch shares one
    relative size of overlap, so that its series have steps in common. Half of the steps are masked.

    Parameters
    ----------
    values : Tensor [steps, C]
        n series, end to end.
    bounds : int64 Tensor [n + 1]
        Where each series starts, and where the last ends.
    order : int64 Tensor [n]
        A permutation. One series comes from each of ``batch_size`` equal shares of it.
    seed : int64 scalar tensor
        Its streams 0 to 2 are used.
    core_sets : four int64 Tensors [n], optional
        Each series' core label or -1; the series sorted by label; where each one's set starts
        among those; and its size. A core member in the first half of the batch then gets a partner
        from its set in the second, since in a small batch two would seldom meet.
    noise : float, optional
        The standard deviation of the noise on view a. None leaves that view out.
    excerpt : int
        If positive, an unmasked excerpt of at most this many steps follows for each series.
    """
    sets, views = core_sets or (None,) * 4, 2 if noise is None else 3
    op = torch.ops.fuzzyext.draw_views.default
    return Views(
        *op(values, bounds, order, seed, *sets, batch_size, views, window, excerpt, noise or 0.0)
    )


@with_twin(reference.crop_and_pool)
def crop_and_pool(z: Tensor, starts: Tensor, lengths: Tensor, window: int) -> tuple[Tensor, Tensor]:
    """Split series ``z`` [S, T, D] of these ``lengths`` [S] into crops and maxima over time.

    Returns
    -------
    crops : Tensor [R, window, D]
        The first R series from their ``starts`` [R] on, and zero past their ends.
    pooled : Tensor [S - R, D]
        The maximum of each of the others. A tie sends its gradient to the earliest step.
    """
    refuse_tangents(z)
    return torch.ops.fuzzyext.crop_and_pool.default(z, starts, lengths, window)[:2]


@with_twin(reference.clustering_loss)
def clustering_loss(
    x: Tensor, centers: Tensor, memberships: Tensor, projection: Projection | None = None
) -> Tensor:
    """For each row of ``x`` [B, F], the sum over k of ``memberships[k] |g(x) - centers[k]|^2``.

    With a ``projection`` (mean [F], axes [F, D], floor, limit) and ``o = (x - mean) @ axes``, g(x)
    is ``o / |o|.clamp(floor, limit)``. Without one it is x. Only ``x`` has a gradient.
    """
    constants = centers, memberships, *(projection or (None, None, 0.0, 0.0))
    refuse_tangents(x, *constants)
    if torch.is_grad_enabled() and any(getattr(c, "requires_grad", False) for c in constants):
        raise RuntimeError("clustering_loss has a gradient for x alone: use fuzzyext.reference")
    return torch.ops.fuzzyext.clustering_loss.default(x, *constants)[0]


def _save_crops(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.steps, ctx.shapes = inputs[0].shape[1], [x.shape for x in output[:2]]
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(output[2], *inputs[1:3])


def _crops_backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
    refuse_second_derivative("crop_and_pool")
    places, starts, lengths = ctx.saved_tensors
    given = (
        places.new_zeros(shape, dtype=torch.float32) if grad is None else grad
        for grad, shape in zip(grads, ctx.shapes, strict=False)
    )
    op = torch.ops.fuzzyext.crop_and_pool_backward.default
    return op(*given, places, starts, lengths, ctx.steps), None, None, None


def _save_gradients(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(output[1])


def _loss_backward(ctx: Any, upstream: Tensor, _: None) -> tuple[Tensor | None, ...]:
    refuse_second_derivative("clustering_loss")
    return ctx.saved_tensors[0] * upstream[:, None], *(None,) * 6


if HAS_KERNELS:
    register_autograd, register_fake = torch.library.register_autograd, torch.library.register_fake
    register_autograd("fuzzyext::crop_and_pool", _crops_backward, setup_context=_save_crops)
    register_autograd("fuzzyext::clustering_loss", _loss_backward, setup_context=_save_gradients)

    @register_fake("fuzzyext::draw_views")
    def _(values: Tensor, bounds: Tensor, *rest: Any) -> tuple[Tensor, ...]:
        require_one_device(values, bounds, *rest)
        batch, views, window, excerpt, _ = rest[-5:]
        series = (views + (excerpt > 0)) * batch
        x = values.new_empty(series, max(window, excerpt), values.shape[1] + 1)
        return x, *map(bounds.new_empty, (series, views * batch, batch, batch, batch))

    @register_fake("fuzzyext::crop_and_pool")
    def _(z: Tensor, starts: Tensor, lengths: Tensor, window: int) -> tuple[Tensor, ...]:
        require_one_device(z, starts, lengths)
        pooled = z.new_empty(z.shape[0] - starts.shape[0], z.shape[2])
        places = torch.empty_like(pooled, dtype=torch.int32)
        return z.new_empty(starts.shape[0], window, z.shape[2]), pooled, places

    @register_fake("fuzzyext::crop_and_pool_backward")
    def _(crops: Tensor, pooled: Tensor, *rest: Any) -> Tensor:
        return crops.new_empty(crops.shape[0] + pooled.shape[0], rest[-1], crops.shape[2])

    @register_fake("fuzzyext::clustering_loss")
    def _(x: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
        require_one_device(x, *rest)
        return x.new_empty(x.shape[0]), x.new_empty(x.shape)
