"""Random numbers that use no generator, so that a CUDA graph or a resumed fit repeats them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fuzzyext.backend import HAS_KERNELS, with_twin
from fuzzyext.reference import random as reference


@with_twin(reference.random_uniform)
def random_uniform(seed: Tensor, stream: int, shape: Sequence[int]) -> Tensor:
    """Float32 values uniform in (0, 1), the same on every device.

    Parameters
    ----------
    seed : int64 scalar tensor
        The result is on its device.
    stream : int
        Different streams of one seed are independent.
    shape : sequence of int
    """
    return torch.ops.fuzzyext.random_uniform.default(seed, stream, shape)


@with_twin(reference.random_normal)
def random_normal(seed: Tensor, stream: int, shape: Sequence[int]) -> Tensor:
    """Float32 standard normal values, the same on every device to within rounding.

    The arguments are those of :func:`random_uniform`, with which it must not share a stream.
    """
    return torch.ops.fuzzyext.random_normal.default(seed, stream, shape)


if HAS_KERNELS:

    @torch.library.register_fake("fuzzyext::random_normal")
    @torch.library.register_fake("fuzzyext::random_uniform")
    def _(seed: Tensor, stream: int, shape: Sequence[int]) -> Tensor:
        return seed.new_empty(shape, dtype=torch.float32)
