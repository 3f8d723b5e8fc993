"""Precision and repeatability of torch's own layers."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from fuzzyext.backend import repeatable_convolutions


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16, rather than emulating it."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def fast_precision(device: torch.device) -> torch.autocast:
    """Autocast to bfloat16 where the hardware has it."""
    return torch.autocast(device.type, torch.bfloat16, has_bfloat16(device), cache_enabled=False)


def in_full_batches(
    function: Callable[[Tensor], Tensor], chunks: Iterator[Tensor], size: int
) -> Iterator[Tensor]:
    """Apply ``function`` to the rows of ``chunks``, always ``size`` at a time.

    Libraries pick their kernels by shape, and kernels round differently. So the last batch is
    padded, and a row's result does not depend on how many rows come with it.
    """

    def apply(batch: Tensor) -> Tensor:
        with repeatable_convolutions(batch.device):
            return function(batch)

    held: list[Tensor] = []
    for chunk in chunks:
        held.append(chunk)
        if (count := sum(map(len, held))) >= size:
            rows, full = torch.cat(held), count - count % size
            held = [rows[full:]] if full < count else []
            yield from map(apply, rows[:full].split(size))
    if held:
        rows = torch.cat(held)
        padding = rows.new_zeros(size - len(rows), *rows.shape[1:])
        yield apply(torch.cat([rows, padding]))[: len(rows)]
