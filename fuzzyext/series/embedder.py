"""Fits the maps from scaled series to embeddings, and applies them to new series."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzyext.series import features
from fuzzyext.series.bank import draw_bank, slopes
from fuzzyext.series.data import Batch, Series
from fuzzyext.series.features import Features
from fuzzyext.series.scaling import Scaling

PROBE_VALUES = 2**22  # of the data, from which the banks take their thresholds
PROFILE_VALUES = 2_048
MAX_SEGMENTS = 256
# The widest kernel, in series lengths. A wide one meets the ends, and so can tell position.
REACH = 2.0
LOCAL_REACH = 0.25


class Embedder:
    """Holds the sampled series' fixed features, which no training step changes."""

    def __init__(
        self, data: Series, rows: np.ndarray, scaling: Scaling, device: torch.device, paper: bool
    ) -> None:
        self.data, self.rows, self.scaling, self.device = data, rows, scaling, device
        self.paper = paper
        self.banks: dict[str, Any] = {}
        self.segments = 0
        self.fixed: Features = {}
        self.projections: dict[str, dict[str, Tensor]] = {}

    def batches(self) -> Iterator[Batch]:
        return (self.scaling(batch, self.device) for batch in self.data.batches(self.rows))

    def add_fixed_features(
        self, random_kernels: bool, aligned: bool | str, candidates: list[int], seed: int
    ) -> None:
        """Draw the random kernels, and settle whether position in time matters."""
        if random_kernels:
            self._add_banks(REACH if aligned else LOCAL_REACH, seed)
        if aligned:
            self._add_profile()
        if aligned == "auto" and not self._profile_is_clearer(candidates, seed):
            self.segments = 0
            del self.fixed["profile"], self.projections["profile"]

    def _profile_is_clearer(self, candidates: list[int], seed: int) -> bool:
        return False

    def _add_banks(self, reach: float, seed: int) -> None:
        longest = int(self.data.lengths[self.rows].max())
        count = min(max(PROBE_VALUES // (longest * self.data.n_channels), 1), 512)
        rows = np.random.default_rng(seed).permutation(self.rows)[:count]
        sample = self.scaling(self.data.batch(rows), torch.device("cpu"))
        banks = {
            "values": draw_bank(sample, 512, 0.1, reach, seed),
            "slopes": draw_bank(slopes(sample), 256, 0.3, reach, seed + 1),
        }
        self.banks = {n: {k: x.to(self.device) for k, x in b.items()} for n, b in banks.items()}
        self._add(lambda batch: features.fixed_features(self.banks, 0, batch))

    def _add_profile(self) -> None:
        typical = int(np.median(self.data.lengths[self.rows]))
        self.segments = min(typical, MAX_SEGMENTS, max(PROFILE_VALUES // self.data.n_channels, 8))
        self._add(lambda batch: features.fixed_features({}, self.segments, batch))

    def describe(self, weights: dict[str, Tensor]) -> tuple[dict[str, Any], Tensor]:
        """All that :func:`embed` needs, and the embedding of the sampled series."""
        learned = self._collect(lambda batch: features.learned_features(weights, batch))
        self.outputs = learned["output"]
        projections = {} if self.paper else _projections(learned) | self.projections
        description = {
            "scaling": self.scaling._asdict(),
            "weights": weights,
            "banks": self.banks,
            "segments": self.segments,
            "projections": projections,
        }
        return description, features.join(learned | self.fixed, projections)

    def _add(self, extract: Callable[[Batch], Features]) -> None:
        added = self._collect(extract)
        self.fixed |= added
        self.projections |= _projections(added)

    def _collect(self, extract: Callable[[Batch], Features]) -> Features:
        parts = [extract(batch) for batch in self.batches()]
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _projections(parts: Features) -> dict[str, dict[str, Tensor]]:
    return {name: features.fit_projection(name, values) for name, values in parts.items()}


def embed(description: dict[str, Any], data: Series, device: torch.device) -> Iterator[Tensor]:
    """Yield the embeddings of ``data`` in order. The description is on ``device``."""
    scaling = Scaling(**description["scaling"])
    for raw in data.batches():
        batch = scaling(raw, device)
        parts = features.learned_features(description["weights"], batch)
        parts |= features.fixed_features(description["banks"], description["segments"], batch)
        yield features.join(parts, description["projections"])
