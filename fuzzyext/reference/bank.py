"""The bank of fixed dilated kernels in plain PyTorch."""

import torch
import torch.nn.functional as F
from torch import Tensor


def kernel_shares(
    x: Tensor,
    lengths: Tensor,
    taps: Tensor,
    channels: Tensor,
    dilations: Tensor,
    thresholds: Tensor,
) -> Tensor:
    """Twin of :func:`fuzzyext.ops.kernel_shares`: one convolution for each dilation."""
    real = torch.arange(x.shape[2], device=x.device) < lengths[:, None]  # [S, T]
    x = torch.where(real[:, None], x, 0)
    mean = (real.to(x.dtype) / lengths.clamp(min=1)[:, None])[:, :, None]  # [S, T, 1]
    weight = F.one_hot(channels, x.shape[1]).to(x.dtype).mT @ taps  # [G, C, 9]
    shares = x.new_empty(len(x), *thresholds.shape)
    for dilation in dilations.unique().tolist():
        chosen = dilations == dilation
        response = F.conv1d(x, weight[chosen], padding=4 * dilation, dilation=dilation)
        above = (response[:, :, None] - thresholds[chosen, :, None]).clamp_(0, 1)  # [S, g, 3, T]
        shares[:, chosen] = (above.flatten(1, 2) @ mean).view(above.shape[:3])
    return shares
