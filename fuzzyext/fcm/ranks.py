"""The processes that share one fit: this one alone, or all ranks of ``torch.distributed``."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


class Ranks:
    """Collective operations. Every rank must make the same calls in the same order."""

    def __init__(self, distributed: bool = False) -> None:
        if distributed and not (dist.is_available() and dist.is_initialized()):
            raise RuntimeError(
                "distributed=True needs a process group: start the script with torchrun and "
                "call torch.distributed.init_process_group() before fit"
            )
        self.distributed = distributed
        self.rank = dist.get_rank() if distributed else 0

    def add(self, *parts: Tensor) -> tuple[Tensor, ...]:
        """Sum tensors of one dtype over the ranks, in a single message."""
        if not self.distributed:
            return parts
        message = torch.cat([part.flatten() for part in parts])
        message = message.to("cpu" if "cpu:" in dist.get_backend_config() else "cuda")
        dist.all_reduce(message)
        pieces = message.to(parts[0].device).split([part.numel() for part in parts])
        return tuple(piece.view_as(part) for piece, part in zip(pieces, parts, strict=True))

    def gather(self, value: T) -> list[T]:
        """Return every rank's value, in rank order."""
        if not self.distributed:
            return [value]
        values: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(values, value)
        return values

    def together(self, action: Callable[[], T]) -> T:
        """Run ``action`` on each rank. Bad input on one raises on all, so that none waits."""
        try:
            result = action()
        except (ValueError, TypeError, OSError) as error:
            self.gather(f"rank {self.rank} failed: {error}")
            raise
        if problems := [problem for problem in self.gather("") if problem]:
            raise ValueError(problems[0])
        return result

    def first(self, action: Callable[[], T]) -> T:
        """Run ``action`` on rank 0 and return its result on every rank."""
        result: Any = self.together(lambda: action() if self.rank == 0 else None)
        return self.gather(result)[0]
