"""Cluster-aware hard negatives."""

from typing import Any

from torch import Tensor

from fuzzyext.backend import HAS_KERNELS, with_twin
from fuzzyext.ops.guards import refuse_tangents, require_one_device
from fuzzyext.ops.scalars import register, scalar, variant
from fuzzyext.reference import mixing as reference
from fuzzyext.reference.batch import Level, as_int64, as_seed, check_mixing, widen


@with_twin(reference.mix_hard_negatives)
def mix_hard_negatives(
    z: Tensor,
    labels: Tensor | None = None,
    *,
    level: Level,
    lengths: Tensor | None = None,
    mix: float = 0.2,
    seed: int | Tensor | None = None,
) -> Tensor:
    """Make a hard negative for each vector: a little of what is like it, and the rest unlike it.

    Parameters
    ----------
    z : tensor of shape (B, L, D)
        B series of L steps.
    labels : integer tensor of shape (B,), optional
        Core labels, with -1 for a series outside every core set.
    level : {"time", "instance"}
        ``"time"`` mixes each step with another of its series, one random shift away.
        ``"instance"`` mixes, at each step, a random series with the same core label (or the
        series itself) with a random one of the others.
    lengths : integer tensor of shape (B,), optional
        Real lengths, from 0 to L. Padding is never a partner.
    mix : float, default=0.2
        The share of the vector that is alike, in [0, 1].
    seed : int or integer tensor, optional
        Fixes the partners, on every device. By default it is drawn from torch's generator.

    Returns
    -------
    tensor of shape (B, L, D)
        In the dtype of ``z``. Padding, and any vector with no partner, is returned as it is.

    Examples
    --------
    >>> import torch
    >>> z = torch.tensor([[[0.0], [10.0]]])
    >>> mix_hard_negatives(z, level="time").flatten().tolist()
    [8.0, 2.0]
    """
    check_mixing(level, mix)
    refuse_tangents(z, mix)
    op, mix = variant("mix_hard_negatives", scalar(mix, "mix"))
    mixed = op(
        widen(z, "z"),
        as_int64(labels, "labels", z),
        as_int64(lengths, "lengths", z),
        as_seed(seed, z),
        mix,
        level == "instance",
        False,
    )
    return mixed.to(z.dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, labels, lengths, seed, ctx.mix, ctx.across_series, ctx.transpose = inputs
    ctx.save_for_backward(labels, lengths, seed)


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    """The op is linear, so its backward pass is its transpose, to any order."""
    op, mix = variant("mix_hard_negatives", ctx.mix)
    gradient = op(upstream, *ctx.saved_tensors, mix, ctx.across_series, not ctx.transpose)
    return gradient, None, None, None, None, None, None


def _fake(z: Tensor, *rest: Any) -> Tensor:
    require_one_device(z, *rest)
    return z.new_empty(z.shape)


if HAS_KERNELS:
    register("mix_hard_negatives", _fake, _backward, _save)
