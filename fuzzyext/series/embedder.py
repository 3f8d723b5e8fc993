"""Fits the encoder of series."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch

from fuzzyext.deep.learner import Embedded
from fuzzyext.deep.projection import Features, Part, Projection, principal_part
from fuzzyext.records import moved
from fuzzyext.series.alignment import Alignment, asked_for, decide
from fuzzyext.series.data import Series
from fuzzyext.series.encoder import SeriesEncoder
from fuzzyext.series.filters import differences, draw_filters
from fuzzyext.series.network import Weights
from fuzzyext.series.scaling import CPU, Scaled, Scaling

# The widest filter, in series lengths. A wide one meets the ends, and so can tell position.
REACH = 2.0
LOCAL_REACH = 0.25
FILTERS = {"values": 256, "differences": 128}
WEIGHTS = {"output": 0.5, "blocks": 0.7, "values": 1.3, "differences": 1.0}
CURVE_WEIGHTS = {"none": {}, "steady": {"profile": 0.4, "shape": 1.5}, "full": {"profile": 3.7}}
CURVES = ("profile", "shape")
WHITEN = 0.3


class Embedder:
    """Embeds the sampled series, with the fixed part of their embedding computed once."""

    def __init__(
        self, data: Series, rows: np.ndarray, scaling: Scaling, device: torch.device
    ) -> None:
        self.data, self.rows, self.device = data, rows, device
        self.encoder = SeriesEncoder(scaling, None, {}, 0, None)
        self.parts: dict[str, Part] | None = None
        self.offsets: Features = {}

    def with_fixed_parts(
        self, use_filters: bool, aligned: bool | str, candidates: list[int], seed: int
    ) -> tuple["Embedder", Alignment]:
        """An embedder with random filters, and with the curves if position in time matters."""
        filters = {}
        if use_filters or aligned == "auto":
            sample = self.encoder.scaling(self.data.probe(self.rows, seed), CPU).batch
            reach = REACH if aligned else LOCAL_REACH
            filters = {
                "values": draw_filters(sample, FILTERS["values"], 0.1, reach, seed),
                "differences": draw_filters(
                    differences(sample), FILTERS["differences"], 0.3, reach, seed + 1
                ),
            }
        span = int(np.median(self.data.lengths[self.rows])) if aligned else 0
        encoder = self.encoder._replace(filters=moved(filters, self.device), span=span)
        parts, offsets = _fitted(self._collect(encoder.fixed_features))

        alignment = asked_for(aligned)
        if aligned == "auto":
            patterns = torch.cat([parts[name].scaled(offsets[name]) for name in filters], 1)
            alignment = decide(
                self.data, offsets["profile"], offsets["shape"], patterns, candidates
            )
        weights = CURVE_WEIGHTS[alignment.weight]
        embedder = copy.copy(self)
        embedder.encoder = encoder._replace(
            filters=encoder.filters if use_filters else {}, span=span if weights else 0
        )
        embedder.parts = {name: parts[name] for name in embedder.encoder.filters}
        embedder.parts |= {name: parts[name]._replace(weight=w) for name, w in weights.items()}
        embedder.offsets = {name: offsets[name] for name in embedder.parts}
        return embedder, alignment

    def embed(self, weights: Weights | None) -> Embedded:
        """Without fixed parts, the embedding is the network's pooled output."""
        encoder = self.encoder._replace(weights=weights)
        learned = self._collect(lambda x: encoder.learned_features(x.batch)) if weights else {}
        if self.parts is None:
            return Embedded(encoder, learned["output"], learned["output"])
        parts, offsets = _fitted(learned)
        parts, offsets = parts | self.parts, offsets | self.offsets
        total = math.hypot(*(part.weight for part in parts.values()))
        parts = {name: part._replace(weight=part.weight / total) for name, part in parts.items()}
        embedding = torch.cat([part.scaled(offsets[name]) for name, part in parts.items()], 1)
        encoder = encoder._replace(projection=Projection(parts, None))
        return Embedded(encoder, embedding, learned.get("output"))

    def _collect(self, extract: Callable[[Scaled], Features]) -> Features:
        # Filled in place: small results kept between the batches' large buffers would pin the heap.
        collected: Features = {}
        start = 0
        for batch in self.data.batches(self.rows):
            scaled = self.encoder.scaling(batch, self.device)
            for name, part in extract(scaled).items():
                if not start:
                    collected[name] = part.new_empty(len(self.rows), part.shape[1])
                collected[name][start : start + len(part)] = part
            start += len(scaled.curves)
        return collected


def _fitted(features: Features) -> tuple[dict[str, Part], Features]:
    """The part for each kind of features, and their offsets under it.

    The curves keep their own geometry, since their weak components are noise. The root of a
    filter's share lets rare events count.
    """
    parts = {
        name: principal_part(
            values,
            WEIGHTS.get(name, 1.0),
            standardize=name not in ("output", *CURVES),
            whiten=0 if name in CURVES else WHITEN,
            power=0.5 if name in FILTERS else 1.0,
        )
        for name, values in features.items()
    }
    offsets = {name: part.offsets(features[name]) for name, part in parts.items()}
    if "shape" in parts:  # already of one size, so a shape near the mean stays near it
        size = max(float(offsets["shape"].square().sum(1).mean().sqrt()), parts["shape"].floor)
        parts["shape"] = parts["shape"]._replace(floor=size, limit=size)
    return parts, offsets
