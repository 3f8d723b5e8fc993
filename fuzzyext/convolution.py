"""A convolution that trains well on a busy CPU.

For the gradient of the weights, oneDNN's threads spin for each other up to once an image. One
that has no CPU then costs a time slice each time. Here each thread takes a part by itself.
"""

from typing import Any, cast

import torch
from torch import Tensor, nn

from fuzzyext.backend import HAS_KERNELS
from fuzzyext.threads import map_tasks

FEWEST_CHANNELS = 16  # in a part: one vector


class Conv2d(nn.Conv2d):
    """:class:`torch.nn.Conv2d`, with the same parameters."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and x.ndim == 4 and self._overhangs(x):
            rows, columns = cast(tuple[int, int], self.padding)
            x = nn.functional.pad(x, (columns, columns, rows, rows))
            return torch.conv2d(
                x, self.weight, self.bias, self.stride, 0, self.dilation, self.groups
            )
        plain = self.groups == 1 and self.padding_mode == "zeros" and x.ndim == 4
        threaded = HAS_KERNELS and x.is_cpu and torch.get_num_threads() > 1
        training = torch.is_grad_enabled() and self.weight.requires_grad
        if not (plain and threaded and training and len(x)) or isinstance(self.padding, str):
            return super().forward(x)
        bias = None if self.bias is None else self.bias.detach()
        y = self._conv_forward(x, self.weight.detach(), bias)
        return _ParameterGradients.apply(y, x.detach(), self.weight, self.bias, self)

    def _overhangs(self, x: Tensor) -> bool:
        """Whether some taps may meet only padding. In bfloat16, oneDNN leaves their gradient
        unwritten, so such an input is padded beforehand."""
        is_zero_padded = self.padding_mode == "zeros" and not isinstance(self.padding, str)
        sides = zip(x.shape[2:], cast(tuple[int, int], self.padding), strict=False)
        return is_zero_padded and any(side <= pad for side, pad in sides)


class _ParameterGradients(torch.autograd.Function):
    """Passes the output on, and joins it to the weight and the bias."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, x: Tensor, weight: Tensor, _: Any, layer: Conv2d) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.mark_dirty(y)
        ctx.geometry = layer.stride, layer.padding, layer.dilation
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = (tensor.detach() for tensor in ctx.saved_tensors)
        threads, upstream = torch.get_num_threads(), grad.detach()
        # Each part of the batch gives a whole gradient, so large weights are split instead.
        by_channel = threads * weight.numel() > 4 * x.numel()
        if by_channel:
            size = max(-(-len(weight) // threads), FEWEST_CHANNELS)
            pairs = zip(upstream.split(size, 1), weight.split(size), strict=True)
            parts = [(g, x, w) for g, w in pairs]
        else:
            pairs = zip(upstream.chunk(threads), x.chunk(threads), strict=True)
            parts = [(g, rows, weight) for g, rows in pairs]

        def gradient(index: int) -> Tensor:
            tensors = (tensor.to(upstream.dtype) for tensor in parts[index])
            options = None, *ctx.geometry, False, [0, 0], 1, [False, True, False]
            return torch.ops.aten.convolution_backward(*tensors, *options)[1].to(weight.dtype)

        first, *rest = found = map_tasks(gradient, len(parts))
        grad_weight = torch.cat(found) if by_channel else sum(rest, first)
        grad_bias = grad.sum((0, 2, 3), dtype=weight.dtype) if ctx.needs_input_grad[3] else None
        return grad, None, grad_weight, grad_bias, None
