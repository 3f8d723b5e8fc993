"""The encoder's blocks as training and prediction call them, and the bank of fixed kernels."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from benchmarks import timing
from fuzzyext import ops, reference
from fuzzyext.series.data import Batch
from fuzzyext.series.filters import draw_filters
from fuzzyext.series.network import TAPS, WIDTH, initial_weights

BLOCKS = 7


def cases(device: torch.device) -> Iterator[timing.Case]:
    yield blocks(24, 128, device, training=True)
    yield blocks(37, 1001, device, training=False)
    yield peaks(256, 128, device)
    yield bank(1_000, 24, device)
    yield bank(256, 131, device)
    yield bank(32, 1_001, device)
    yield bank(3, 10_007, device)


def blocks(series: int, steps: int, device: torch.device, training: bool) -> timing.Case:
    """Every series has its full length, which spares the twin all padding."""
    weights = initial_weights(1, BLOCKS, False, 0).to(device)
    h = torch.randn(series, steps, WIDTH, generator=torch.Generator().manual_seed(0)).to(device)
    arguments = h.requires_grad_(), weights["weight"], weights["bias"]

    def output_of(op: Callable[..., Any]) -> Callable[..., Tensor]:
        return lambda *inputs: op(*inputs, fast=training)[0]

    twin = output_of(reference.dilated_blocks)
    runs = [output_of(ops.dilated_blocks), twin, timing.compiled(twin, device)]
    kernel, eager, compiled = (timing.call(run, *arguments, backward=training) for run in runs)
    return timing.Case(
        "dilated_blocks",
        f"S={series}, T={steps}" + (", 16-bit products" if training else ""),
        kernel,
        {"eager": eager, "compiled": compiled},
        flops=(3 if training else 1) * flops(series, steps),
        traffic=2 * h.nbytes,
        backward=training,
        tolerance=1e-2 if training else 1e-3,  # cuDNN's convolutions round to TF32
        bits=16 if training else 32,
    )


def flops(series: int, steps: int) -> int:
    """Of direct convolutions. Winograd's method needs fewer, and so can pass the limit."""
    rows = sum(TAPS * steps - 2 * min(2**block, steps) for block in range(BLOCKS)) * 2 * series
    return 2 * rows * WIDTH**2


def peaks(series: int, steps: int, device: torch.device) -> timing.Case:
    weights = initial_weights(1, BLOCKS, False, 0).to(device)
    x = torch.randn(series, 1, steps, generator=torch.Generator().manual_seed(0)).to(device)
    arguments = x, weights["input"], weights["weight"], weights["bias"]
    return timing.Case(
        "dilated_peaks",
        f"S={series}, T={steps}, 16-bit products",
        timing.call(functools.partial(ops.dilated_peaks, fast=True), *arguments),
        {
            "eager": timing.call(reference.dilated_peaks, *arguments),
            "compiled": timing.call(timing.compiled(reference.dilated_peaks, device), *arguments),
            "float32 products": timing.call(ops.dilated_peaks, *arguments),
        },
        flops=flops(series, steps),
        traffic=x.nbytes,
        tolerance=2e-3,
        bits=16,
    )


def bank(series: int, steps: int, device: torch.device) -> timing.Case:
    x = torch.randn(series, 1, steps, generator=torch.Generator().manual_seed(0))
    batch = Batch(x, torch.full((series,), steps))
    filters = draw_filters(batch, 512, 0.1, 2, 0)
    arguments = [t.to(device) for t in (*batch, *filters)]
    # A tap that falls outside the series needs no work, and a threshold needs four operations.
    taps = (steps - torch.arange(-4, 5).abs() * filters.dilations[:, None]).clamp(min=0).sum()
    return timing.Case(
        "kernel_shares",
        f"S={series}, T={steps}, G=512",
        timing.call(ops.kernel_shares, *arguments),
        {"eager": timing.call(reference.kernel_shares, *arguments)},
        flops=series * (2 * int(taps) + 4 * 3 * steps * 512),
        traffic=x.nbytes,
        tolerance=1e-3,
    )
