"""Arguments of the mixing op and the loss, as their wrappers and their twins both take them."""

import math
import operator
from typing import Literal

import torch
from torch import Tensor

Level = Literal["time", "instance"]


def widen(z: Tensor, name: str) -> Tensor:
    """Half precision is computed in float32."""
    if not isinstance(z, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(z).__name__}")
    return z.float() if z.dtype in (torch.float16, torch.bfloat16) else z


def as_int64(values: Tensor | None, name: str, z: Tensor) -> Tensor | None:
    """Labels or lengths as int64. A list or an array goes to the device of ``z``."""
    return None if values is None else _integers(values, name, z)


def as_seed(seed: int | Tensor | None, z: Tensor) -> Tensor:
    """An int64 scalar tensor. ``None`` draws it from torch's generator for the device of ``z``."""
    if seed is None:
        return torch.randint(1 << 62, (), device=z.device)
    if isinstance(seed, Tensor):
        if seed.numel() != 1:
            raise ValueError(f"seed must hold one value, got shape {list(seed.shape)}")
        return _integers(seed.reshape(()) if seed.ndim else seed, "seed", z)
    if not isinstance(seed, int):
        seed = operator.index(seed)
    if seed >= 1 << 63:  # torch.seed() returns 64 unsigned bits
        seed -= 1 << 64
    return torch.full((), seed, dtype=torch.int64, device=z.device)


def _integers(values: Tensor, name: str, z: Tensor) -> Tensor:
    if not isinstance(values, Tensor):
        values = torch.as_tensor(values, device=z.device)
    if values.dtype == torch.int64:
        return values
    if values.is_floating_point() or values.is_complex() or values.dtype == torch.bool:
        raise ValueError(f"{name} must have an integer dtype, not {values.dtype}")
    return values.long()


def check_mixing(level: str, mix: float) -> None:
    """Check the scalar arguments of the mixing op."""
    if level not in ("time", "instance"):
        raise ValueError(f'level must be "time" or "instance", not {level!r}')
    _check_mix(mix)


def check_loss(mix: float | None, temperature: float) -> None:
    """Check the scalar arguments of the loss."""
    if mix is not None:
        _check_mix(mix)
    if not 0 < temperature < math.inf:
        raise ValueError(f"temperature must be positive and finite, not {temperature}")


def _check_mix(mix: float | None) -> None:
    if mix is None or not 0 <= mix <= 1:
        raise ValueError(f"mix must be in [0, 1], not {mix}")


def check_batch(z: Tensor, name: str, labels: Tensor | None, lengths: Tensor | None) -> None:
    """The twins' version of the checks in ``csrc/bind/batch.h``."""
    if z.ndim != 3:
        raise ValueError(f"{name} must have shape [B, L, D], not {list(z.shape)}")
    if not z.is_floating_point():
        raise ValueError(f"{name} must have a floating-point dtype, not {z.dtype}")
    for what, values in (("labels", labels), ("lengths", lengths)):
        if values is not None and values.shape != z.shape[:1]:
            raise ValueError(f"{what} must have shape [{len(z)}], not {list(values.shape)}")
    if lengths is not None:
        in_range = ((lengths >= 0) & (lengths <= z.shape[1])).all()
        torch._assert_async(in_range, "lengths must be between 0 and the number of steps")
