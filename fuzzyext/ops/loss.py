"""FCACC's hierarchical contrastive loss. One kernel call gives the loss and its gradients."""

from typing import Any

import torch
from torch import Tensor

from fuzzyext.backend import HAS_KERNELS, with_twin
from fuzzyext.ops.guards import refuse_tangents, require_one_device
from fuzzyext.ops.scalars import register, scalar, variant
from fuzzyext.reference import loss as reference
from fuzzyext.reference.batch import as_int64, as_seed, check_loss, widen


@with_twin(reference.hierarchical_contrastive_loss)
def hierarchical_contrastive_loss(
    za: Tensor | None,
    zb: Tensor,
    zc: Tensor,
    labels: Tensor | None = None,
    *,
    lengths: Tensor | None = None,
    mix: float | None = 0.2,
    temperature: float = 1.0,
    cluster_pairs: bool = True,
    seed: int | Tensor | None = None,
) -> Tensor:
    """Contrast views b and c, and b and a, across steps and across series, at every scale.

    Memory is linear in L, and padding is skipped. There is no second derivative.

    Parameters
    ----------
    za, zb, zc : tensors of shape (B, L, D)
        Three views of B series over the same L steps. ``za=None`` drops the pair (b, a).
    labels : integer tensor of shape (B,), optional
        Core labels, with -1 for a series outside every core set. Series that share one are
        positives of each other.
    lengths : integer tensor of shape (B,), optional
        Real lengths, from 0 to L. Padding may hold NaN, and gets a zero gradient.
    mix : float or None, default=0.2
        As in :func:`mix_hard_negatives`. ``None`` drops the hard negatives.
    temperature : float, default=1.0
        Divides every dot product.
    cluster_pairs : bool, default=True
        If false, the labels only choose the partners of the hard negatives.
    seed : int or integer tensor, optional
        Level ``l`` has the partners that :func:`mix_hard_negatives` draws from ``seed + l``.
        By default it is drawn from torch's generator.

    Returns
    -------
    scalar tensor
        float64 for float64 views, and otherwise float32.

    Examples
    --------
    >>> za, zb, zc = torch.randn(3, 8, 50, 64, requires_grad=True)
    >>> hierarchical_contrastive_loss(za, zb, zc, seed=0).backward()
    """
    check_loss(mix, temperature)
    b, c, a = widen(zb, "zb"), widen(zc, "zc"), None if za is None else widen(za, "za")
    refuse_tangents(b, c, a, mix, temperature)
    with_gradients = torch.is_grad_enabled() and (
        b.requires_grad or c.requires_grad or (a is not None and a.requires_grad)
    )
    scalars = scalar(0.0 if mix is None else mix, "mix"), scalar(temperature, "temperature")
    op, *numbers = variant("contrastive_loss", *scalars)
    loss, _ = op(
        b,
        c,
        a,
        as_int64(labels, "labels", zb),
        as_int64(lengths, "lengths", zb),
        None if mix is None else as_seed(seed, zb),
        *numbers,
        bool(cluster_pairs),
        with_gradients,
    )
    return loss


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(output[1])


def _backward(ctx: Any, upstream: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    if torch.is_grad_enabled():
        raise RuntimeError(
            "hierarchical_contrastive_loss has no second derivative: for create_graph=True, "
            "use fuzzyext.reference.hierarchical_contrastive_loss"
        )
    (gradients,) = ctx.saved_tensors
    if len(gradients) == 0:
        raise RuntimeError("hierarchical_contrastive_loss was traced with gradients turned off")
    scaled = () if upstream is None else (gradients * upstream).unbind()
    return scaled + (None,) * (len(ctx.needs_input_grad) - len(scaled))


def _fake(zb: Tensor, zc: Tensor, za: Tensor | None, *rest: Any) -> tuple[Tensor, Tensor]:
    require_one_device(zb, zc, za, *rest)
    with_gradients = rest[-1]
    views = 2 if za is None else 3
    return zb.new_empty(()), zb.new_empty((views if with_gradients else 0, *zb.shape))


if HAS_KERNELS:
    register("contrastive_loss", _fake, _backward, _save)
