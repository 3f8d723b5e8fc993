"""Precision and repeatability of torch's own layers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

_lock = threading.Lock()
_flags_before: list[tuple[bool, bool]] = []  # one entry for each running fit or prediction


def fast_precision(device: torch.device) -> torch.autocast:
    """Autocast to bfloat16 where the hardware computes in it, rather than emulating it."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native, cache_enabled=False)


@contextmanager
def repeatable_convolutions(device: torch.device) -> Iterator[None]:
    """Hold cuDNN to deterministic algorithms. The last thread to leave restores its flags."""
    if device.type != "cuda":
        yield
        return
    cudnn = torch.backends.cudnn
    with _lock:
        _flags_before.append((cudnn.deterministic, cudnn.benchmark))
        cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        with _lock:
            cudnn.deterministic, cudnn.benchmark = _flags_before.pop()


def in_full_batches(
    function: Callable[[Tensor], Tensor], chunks: Iterator[Tensor], size: int
) -> Iterator[Tensor]:
    """Apply ``function`` to the rows of ``chunks``, always ``size`` at a time.

    Libraries pick their kernels by shape, and kernels round differently. So the last batch is
    padded, and a row's result does not depend on how many rows come with it.
    """
    held: list[Tensor] = []
    for chunk in chunks:
        held.append(chunk)
        if (count := sum(map(len, held))) >= size:
            rows, full = torch.cat(held), count - count % size
            held = [rows[full:]] if full < count else []
            yield from map(function, rows[:full].split(size))
    if held:
        rows = torch.cat(held)
        padding = rows.new_zeros(size - len(rows), *rows.shape[1:])
        yield function(torch.cat([rows, padding]))[: len(rows)]
