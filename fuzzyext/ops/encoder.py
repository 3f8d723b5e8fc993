"""The encoder's residual blocks, fused."""

from typing import Any

import torch
from torch import Tensor

from fuzzyext.backend import HAS_KERNELS, with_twin
from fuzzyext.ops.guards import refuse_second_derivative, refuse_tangents, require_one_device
from fuzzyext.reference import encoder as reference


@with_twin(reference.dilated_blocks)
def dilated_blocks(
    h: Tensor,
    weight: Tensor,
    bias: Tensor,
    lengths: Tensor | None = None,
    *,
    first_block: int = 0,
    fast: bool = False,
) -> tuple[Tensor, Tensor]:
    """Residual blocks ``h + conv(gelu(conv(gelu(h))))`` with 3 taps and doubling dilation.

    Parameters
    ----------
    h : Tensor [S, T, 64]
        Steps past a series' length are ignored and may hold NaN. Float64 runs on the twin.
    weight : Tensor [2 * blocks, 3, 64, 64]
        By layer, tap, input channel and output channel.
    bias : Tensor [2 * blocks, 64]
    lengths : int64 Tensor [S], optional
    first_block : int
        Block l has dilation ``2 ** (first_block + l)``.
    fast : bool
        Let products round their operands to 16 bits, and approximate the GELU.

    Returns
    -------
    output : Tensor [S, T, 64]
        Zero past each length.
    peaks : Tensor [S, blocks, 64]
        Each block's maximum over time. It has no gradient.
    """
    if h.dtype == torch.float64:
        return reference.dilated_blocks(h, weight, bias, lengths, first_block=first_block)
    inputs = [x.float() if x.is_floating_point() else x for x in (h, weight, bias)]
    refuse_tangents(*inputs)
    save = torch.is_grad_enabled() and any(x.requires_grad for x in inputs)
    op = torch.ops.fuzzyext.dilated_blocks.default
    output, peaks, _ = op(*inputs, lengths, first_block, fast, save)
    return output.to(h.dtype), peaks.to(h.dtype)


@with_twin(reference.dilated_peaks)
def dilated_peaks(
    x: Tensor,
    input_layer: Tensor,
    weight: Tensor,
    bias: Tensor,
    lengths: Tensor | None = None,
    *,
    fast: bool = False,
) -> Tensor:
    """The peaks of :func:`dilated_blocks` after a linear layer, with no output and no gradient.

    Parameters
    ----------
    x : Tensor [S, C, T]
        Steps past a series' length are ignored and may hold NaN. Float64 runs on the twin.
    input_layer : Tensor [C + 1, 64]
        Its last row is the bias.
    weight, bias, lengths, fast
        As for :func:`dilated_blocks`.

    Returns
    -------
    Tensor [S, blocks, 64]
    """
    if x.dtype == torch.float64:
        return reference.dilated_peaks(x, input_layer, weight, bias, lengths)
    inputs = (
        t.detach().float() if t.is_floating_point() else t for t in (x, input_layer, weight, bias)
    )
    return torch.ops.fuzzyext.dilated_peaks.default(*inputs, lengths, fast).to(x.dtype)


def _setup(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    _, weight, _, lengths, *ctx.options, _ = inputs
    ctx.save_for_backward(weight, output[2], lengths)
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
    refuse_second_derivative("dilated_blocks")
    op = torch.ops.fuzzyext.dilated_blocks_backward.default
    return *op(grad, *ctx.saved_tensors, *ctx.options), None, None, None, None


if HAS_KERNELS:
    torch.library.register_autograd("fuzzyext::dilated_blocks", _backward, setup_context=_setup)

    @torch.library.register_fake("fuzzyext::dilated_blocks")
    def _(h: Tensor, weight: Tensor, *rest: Any) -> tuple[Tensor, ...]:
        require_one_device(h, weight, *rest)
        (series, steps, width), layers, save = h.shape, weight.shape[0], rest[-1]
        peaks = h.new_empty(series, layers // 2, width)
        return h.new_empty(h.shape), peaks, h.new_empty(series, layers if save else 0, steps, width)

    @torch.library.register_fake("fuzzyext::dilated_blocks_backward")
    def _(grad: Tensor, weight: Tensor, *rest: Any) -> tuple[Tensor, ...]:
        bias = weight.new_empty(weight.shape[0], weight.shape[3])
        return grad.new_empty(grad.shape), weight.new_empty(weight.shape), bias

    @torch.library.register_fake("fuzzyext::dilated_peaks")
    def _(x: Tensor, input_layer: Tensor, weight: Tensor, *rest: Any) -> Tensor:
        require_one_device(x, input_layer, weight, *rest)
        return x.new_empty(x.shape[0], weight.shape[0] // 2, weight.shape[3])
