"""The encoder's residual blocks in plain PyTorch."""

import torch
import torch.nn.functional as F
from torch import Tensor


def dilated_blocks(
    h: Tensor,
    weight: Tensor,
    bias: Tensor,
    lengths: Tensor | None = None,
    *,
    first_block: int = 0,
    fast: bool = False,
) -> tuple[Tensor, Tensor]:
    """Twin of :func:`fuzzyext.ops.dilated_blocks`. It ignores ``fast``."""
    steps = h.shape[1]
    if lengths is None:
        lengths = torch.full(h.shape[:1], steps, device=h.device)
    real = (torch.arange(steps, device=h.device) < lengths[:, None])[:, None, None]  # [S, 1, 1, T]
    # As images one pixel high in channels-last order, the layout that convolutions run fastest in.
    h = torch.where(real, h[:, None].permute(0, 3, 1, 2), 0)  # [S, 64, 1, T]
    kernels = weight.permute(0, 3, 2, 1)[:, :, :, None].unbind()  # each [out, in, 1, 3]
    peaks = []
    for block in range(len(weight) // 2):
        dilation = min(2 ** (first_block + block), steps)
        x = h
        for layer in (2 * block, 2 * block + 1):
            x = F.conv2d(F.gelu(x), kernels[layer], bias[layer], 1, (0, dilation), (1, dilation))
            x = x * real
        h = h + x
        peaks.append(torch.where(real, h.detach(), -torch.inf).amax((2, 3)))
    return h[:, :, 0].transpose(1, 2), torch.stack(peaks, 1)


@torch.no_grad()
def dilated_peaks(
    x: Tensor,
    input_layer: Tensor,
    weight: Tensor,
    bias: Tensor,
    lengths: Tensor | None = None,
    *,
    fast: bool = False,
) -> Tensor:
    """Twin of :func:`fuzzyext.ops.dilated_peaks`. It ignores ``fast``."""
    return dilated_blocks(x.mT @ input_layer[:-1] + input_layer[-1], weight, bias, lengths)[1]
