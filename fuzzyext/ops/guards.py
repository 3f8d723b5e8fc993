"""Refuses the mistakes that torch lets through to a custom op with no error."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def refuse_tangents(*inputs: Any) -> None:
    """Forward-mode differentiation would give a derivative of zero."""
    for x in inputs:
        if isinstance(x, Tensor) and forward_ad.unpack_dual(x).tangent is not None:
            raise RuntimeError(
                "fuzzyext's kernels have no forward-mode derivative: use fuzzyext.reference"
            )


def refuse_second_derivative(name: str) -> None:
    """For a backward pass whose own gradient would be missing."""
    if torch.is_grad_enabled():
        raise RuntimeError(f"{name} has no second derivative: use fuzzyext.reference")


def require_one_device(*inputs: Any) -> None:
    """For fake implementations. One meta tensor sends a call there, and its result is unset."""
    devices = {x.device for x in inputs if isinstance(x, Tensor)}
    if len(devices) > 1:
        raise ValueError(f"all tensors must be on one device, not {sorted(map(str, devices))}")
