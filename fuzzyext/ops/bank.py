"""A bank of fixed dilated kernels, pooled as it goes."""

import torch
from torch import Tensor

from fuzzyext.backend import HAS_KERNELS, with_twin
from fuzzyext.ops.guards import require_one_device
from fuzzyext.reference import bank as reference


@with_twin(reference.kernel_shares)
def kernel_shares(
    x: Tensor,
    lengths: Tensor,
    taps: Tensor,
    channels: Tensor,
    dilations: Tensor,
    thresholds: Tensor,
) -> Tensor:
    """The share of each series' steps at which each kernel's response is above a threshold.

    A step counts ``clamp(response - threshold, 0, 1)``, so the scale of the taps sets how sharp
    the threshold is. The result has no gradient.

    Parameters
    ----------
    x : float32 Tensor [S, C, T]
        Steps past a series' length are ignored and may hold NaN.
    lengths : int64 Tensor [S]
    taps : float32 Tensor [G, P, 9]
        Kernel g sums convolutions of P channels, padded with zeros.
    channels : int64 Tensor [G, P]
    dilations : int64 Tensor [G]
    thresholds : float32 Tensor [G, 3]

    Returns
    -------
    Tensor [S, G, 3]
    """
    op = torch.ops.fuzzyext.kernel_shares.default
    return op(x.detach(), lengths, taps.detach(), channels, dilations, thresholds.detach())


if HAS_KERNELS:

    @torch.library.register_fake("fuzzyext::kernel_shares")
    def _(x: Tensor, *rest: Tensor) -> Tensor:
        require_one_device(x, *rest)
        return x.new_empty(x.shape[0], *rest[-1].shape)
