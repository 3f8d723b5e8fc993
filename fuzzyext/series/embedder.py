"""Fits the maps from scaled series to embeddings, and applies them to new series."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzyext.deep.estimator import moved
from fuzzyext.series import features
from fuzzyext.series.bank import draw_bank, slopes
from fuzzyext.series.data import Batch, Series
from fuzzyext.series.features import Features
from fuzzyext.series.scaling import Scaling
from fuzzyext.spectral.space import Space
from fuzzyext.spectral.spectrum import CLEAR, UNCLEAR

# The widest kernel, in series lengths. A wide one meets the ends, and so can tell position.
REACH = 2.0
LOCAL_REACH = 0.25
CLEARER_GAP = 0.15


class Embedder:
    """Holds the sampled series' fixed features, which no training step changes."""

    def __init__(
        self, data: Series, rows: np.ndarray, scaling: Scaling, device: torch.device, paper: bool
    ) -> None:
        self.data, self.rows, self.scaling, self.device = data, rows, scaling, device
        self.paper = paper
        self.banks: dict[str, Any] = {}
        self.span = 0  # the steps that the profile covers
        self.fixed: Features = {}
        self.projections: dict[str, dict[str, Tensor]] = {}

    def batches(self) -> Iterator[Batch]:
        return (self.scaling(batch, self.device) for batch in self.data.batches(self.rows))

    def add_fixed_features(
        self, random_kernels: bool, aligned: bool | str, candidates: list[int], seed: int
    ) -> None:
        """Draw the random kernels, and settle whether position in time matters."""
        if random_kernels or aligned == "auto":
            sample = self.scaling(self.data.probe(self.rows, seed), torch.device("cpu"))
            reach = REACH if aligned else LOCAL_REACH
            banks = {
                "values": draw_bank(sample, 512, 0.1, reach, seed),
                "slopes": draw_bank(slopes(sample), 256, 0.3, reach, seed + 1),
            }
            self.banks = moved(banks, self.device)
        if aligned:
            self.span = int(np.median(self.data.lengths[self.rows]))
        self.fixed = self._collect(partial(features.fixed_features, self.banks, self.span))
        self.projections = _projections(self.fixed)

        if aligned == "auto" and not self._profile_is_clearer(candidates, seed):
            self.span = 0
        self.banks = self.banks if random_kernels else {}
        used = [*self.banks, "profile"] if self.span else list(self.banks)
        self.fixed = {name: self.fixed[name] for name in used}
        self.projections = {name: self.projections[name] for name in used}

    def describe(self, weights: dict[str, Tensor]) -> tuple[dict[str, Any], Tensor]:
        """All that :func:`embed` needs, and the embedding of the sampled series."""
        learned = self._collect(partial(features.learned_features, weights))
        self.outputs = learned["output"]
        projections = {} if self.paper else _projections(learned) | self.projections
        description = {
            "scaling": self.scaling._asdict(),
            "weights": weights,
            "banks": self.banks,
            "span": self.span,
            "projections": projections,
        }
        return description, features.join(learned | self.fixed, projections)

    def _profile_is_clearer(self, candidates: list[int], seed: int) -> bool:
        """Whether the profiles' neighbour graph shows groups that the kernels' graph does not."""
        spectra = []
        for names in (["profile"], list(self.banks)):
            embedding = features.join(self.fixed, {name: self.projections[name] for name in names})
            space = Space(embedding, seed)
            candidates = [k for k in candidates if 1 < k < len(space.rows)]
            if not candidates:
                return False
            spectra.append(space.spectrum(candidates))
        profile, kernels = spectra
        k = max(candidates, key=profile.gap)
        wider = profile.gap(k) > kernels.gap(k) + CLEARER_GAP
        if len(candidates) > 1:  # among many values of K, some gap is wide by chance
            best = max(map(kernels.gap, candidates))
            return wider and profile.gap(k) > best and profile.ratio(k) < UNCLEAR
        return wider or (profile.ratio(k) < CLEAR / 2 and kernels.ratio(k) > CLEAR)

    def _collect(self, extract: Callable[[Batch], Features]) -> Features:
        # Filled in place: small results kept between the batches' large buffers would pin the heap.
        collected: Features = {}
        start = 0
        for batch in self.batches():
            for name, part in extract(batch).items():
                if not start:
                    collected[name] = part.new_empty(len(self.rows), part.shape[1])
                collected[name][start : start + len(part)] = part
            start += len(batch.lengths)
        return collected


def _projections(parts: Features) -> dict[str, dict[str, Tensor]]:
    return {name: features.fit_projection(name, values) for name, values in parts.items()}


def embed(description: dict[str, Any], data: Series, device: torch.device) -> Iterator[Tensor]:
    """Yield the embeddings of ``data`` in order. The description is on ``device``."""
    scaling = Scaling(**description["scaling"])
    for raw in data.batches():
        batch = scaling(raw, device)
        parts = features.learned_features(description["weights"], batch)
        parts |= features.fixed_features(description["banks"], description["span"], batch)
        yield features.join(parts, description["projections"])
