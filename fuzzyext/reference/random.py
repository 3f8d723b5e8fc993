"""Random numbers as a pure function of a seed and an index: the twin of ``csrc/random.h``."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_LOW = 0xFFFFFFFF


def _scramble(x: Any) -> Any:
    x = ((x ^ (x >> 16)) * 0x21F0AAAD) & _LOW
    x = ((x ^ (x >> 15)) * 0x735A2D97) & _LOW
    return x ^ (x >> 15)


def random_bits(key: Tensor, index: Tensor | int) -> Tensor:
    """32 random bits, held in int64, for ``index`` under ``key``. They serve as a further key."""
    return _scramble(_scramble((index + 0x9E3779B9) & _LOW) ^ key)


def random_key(seed: Tensor) -> Tensor:
    """The key of an int64 seed."""
    return random_bits(_scramble((seed >> 32) & _LOW), seed & _LOW)


def random_below(bits: Tensor, n: Tensor | int) -> Tensor:
    """Uniform in [0, n), for n below 2**31."""
    return (bits * n) >> 32


def random_uniform(seed: Tensor, stream: int, shape: Sequence[int]) -> Tensor:
    """Twin of :func:`fuzzyext.ops.random_uniform`."""
    return _uniform(random_bits(random_key(seed), stream), shape)


def random_normal(seed: Tensor, stream: int, shape: Sequence[int]) -> Tensor:
    """Twin of :func:`fuzzyext.ops.random_normal`."""
    key = random_bits(random_key(seed), stream)
    radius = (-2 * _uniform(key, shape).log()).sqrt()
    return radius * (math.pi * _uniform(_scramble(key ^ _LOW), shape)).cos()


def _uniform(key: Tensor, shape: Sequence[int]) -> Tensor:
    index = torch.arange(math.prod(shape), device=key.device).reshape(tuple(shape))
    return ((random_bits(key, index) >> 9).float() + 0.5) * 2.0**-23
