"""A weighted table that is read in chunks, wherever it lives."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzyext.fcm.ranks import Ranks
from fuzzyext.ops import fcm_distances, fcm_sums, nearest_neighbors

# Input values per chunk. This bounds memory and the wait after Ctrl-C.
CPU_CHUNK = 2**21
GPU_CHUNK = 2**26
SHORTEST_CHUNK = 256
MANY_CLUSTERS = 128  # from here on, a search is faster than all the distances
OUTPUT_COST = 4  # in input values: results that stay in the cache are much cheaper to read back
# A table that needs converting is converted once if the copy is at most this many bytes.
CPU_COPY = 2**28


class Step(NamedTuple):
    """One FCM iteration. ``...`` is the batch of restarts."""

    centers: Tensor  # [..., K, D], after the update
    weights: Tensor  # [..., K], the sum of w u^m
    objective: Tensor  # [...], before the update


class Rows:
    """This rank's rows [N, D], served as chunks of one dtype on one device.

    ``source`` is never written to. It may be memory-mapped, or larger than the device.
    ``scaling`` is a float64 pair (mean, scale) that standardises the columns on the way.
    """

    def __init__(
        self,
        source: Any,
        weight: Tensor | None = None,
        *,
        device: torch.device | None = None,
        dtype: torch.dtype | None = None,
        scaling: tuple[Tensor, Tensor] | None = None,
        ranks: Ranks | None = None,
    ) -> None:
        self.source = source
        self.device: torch.device = device or source.device
        self.dtype: torch.dtype = dtype or torch.promote_types(source.dtype, torch.float32)
        self.weight = None if weight is None else weight.to(self.device, self.dtype)
        self.scaling = scaling and (scaling[0].to(self.device), scaling[1].to(self.device))
        self.ranks = ranks or Ranks()
        self.n_features: int = source.shape[1]
        self._resident = False

    def __len__(self) -> int:
        return int(self.source.shape[0])

    def like(self, source: Any) -> "Rows":
        """Other rows, converted as these are."""
        return Rows(source, device=self.device, dtype=self.dtype, scaling=self.scaling)

    def take(self, rows: slice | Tensor) -> Tensor:
        """Return the rows in a slice, or at the indices in a CPU tensor."""
        on_host = isinstance(self.source, np.ndarray)
        x = self.source[rows.numpy() if on_host and isinstance(rows, Tensor) else rows]
        if self._resident:
            return x
        x = (as_tensor(x) if on_host else x).to(self.device)
        if self.scaling:
            x = x.to(torch.float64, copy=True).sub_(self.scaling[0]).div_(self.scaling[1])
        return x.to(self.dtype).contiguous()

    def chunks(self, outputs: int = 0) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Yield (rows, weights), with room for ``outputs`` results per row.

        An empty table yields one empty chunk.
        """
        budget = CPU_CHUNK if self.device.type == "cpu" else GPU_CHUNK
        length = max(SHORTEST_CHUNK, budget // (self.n_features + OUTPUT_COST * outputs))
        if self._resident and len(self) <= length:
            yield self.source, self.weight
            return
        for start in range(0, max(len(self), 1), length):
            part = slice(start, start + length)
            yield self.take(part), None if self.weight is None else self.weight[part]

    def keep(self) -> "Rows":
        """Convert the table once, for many passes, if there is room. Results do not change."""
        if self._resident:
            return self
        if not self._is_view():
            on_cpu = self.device.type == "cpu"
            room = CPU_COPY if on_cpu else torch.cuda.mem_get_info(self.device)[0] // 2
            if len(self) * self.n_features * self.dtype.itemsize > room:
                return self
            copy = torch.empty(self.source.shape, dtype=self.dtype, device=self.device)
            start = 0
            for x, _ in self.chunks():
                copy[start : start + len(x)] = x
                start += len(x)
            self.source = copy
        else:
            self.source = self.take(slice(None))
        self._resident = True
        return self

    def _is_view(self) -> bool:
        """Whether chunks are views of the source, with nothing to convert."""
        head = self.source[:2]
        address = head.ctypes.data if isinstance(head, np.ndarray) else head.data_ptr()
        return bool(self.take(slice(2)).data_ptr() == address)

    def step(self, centers: Tensor, m: float) -> Step:
        """Update ``centers`` [..., K, D] from the rows of all ranks. One with no weight stays."""
        width = centers.shape[:-1].numel() // 64  # the op keeps no N x K array
        parts = (fcm_sums(x, centers, m, w) for x, w in self.chunks(width))
        totals = next(parts)
        for part in parts:
            for total, value in zip(totals, part, strict=True):
                total += value
        sums, weights, objective = self.ranks.add(*totals)
        divisor = weights.unsqueeze(-1)
        moved = torch.where(divisor == 0, centers, (sums / divisor).to(self.dtype))
        return Step(moved, weights, objective)

    def nearest(self, centers: Tensor) -> tuple[Tensor, Tensor]:
        """Return each row's squared distance to its nearest centre and its index, on the CPU."""
        found: list[Any]
        if len(centers) >= MANY_CLUSTERS and self.dtype == torch.float32:
            found = [nearest_neighbors(x, centers, 1) for x, _ in self.chunks(len(centers) // 64)]
        else:
            found = [fcm_distances(x, centers).min(1) for x, _ in self.chunks(len(centers))]
        distances, labels = (torch.cat(parts).cpu().flatten() for parts in zip(*found, strict=True))
        return distances, labels

    def host_weights(self) -> Tensor:
        """Return the weights [N] in float64 on the CPU; ones where none were given."""
        if self.weight is None:
            return torch.ones(1, dtype=torch.float64).expand(len(self))
        return self.weight.to("cpu", torch.float64)


def as_tensor(array: np.ndarray) -> Tensor:
    """View an array as a tensor, with a copy only where torch cannot share its memory."""
    if min(array.strides) < 0:  # NumPy calls a single reversed row contiguous
        array = array.copy()
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W", "A", "E"]))
