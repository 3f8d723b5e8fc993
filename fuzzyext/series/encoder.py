"""All that it takes to embed a series."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzyext.deep.projection import Features, Projection
from fuzzyext.records import moved
from fuzzyext.series import network
from fuzzyext.series.data import MAX_STEPS, Batch, Series
from fuzzyext.series.filters import Filters, differences
from fuzzyext.series.profiles import profile_features
from fuzzyext.series.scaling import Scaled, Scaling


class SeriesEncoder(NamedTuple):
    """With no projection, the embedding is the network's pooled output, as in the paper."""

    scaling: Scaling
    weights: network.Weights | None
    filters: dict[str, Filters]  # on the "values" and on their "differences"
    span: Annotated[int, range(MAX_STEPS + 1)]  # the steps that are compared one by one
    projection: Projection | None
    fast: bool = True  # whether the network multiplies in 16 bits

    def embed(self, data: Series, rows: np.ndarray, device: torch.device) -> Iterator[Tensor]:
        """Yield the embeddings of these rows in order."""
        encoder = moved(self, device)
        for batch in data.batches(rows):
            scaled = self.scaling(batch, device)
            features = encoder.learned_features(scaled.batch) | encoder.fixed_features(scaled)
            yield encoder.projection(features) if encoder.projection else features["output"]

    def learned_features(self, batch: Batch) -> Features:
        """The maximum over time of the network's output, and of each of its blocks."""
        if self.weights is None:
            return {}
        peaks = network.peaks(self.weights, batch, self.fast)
        return {"output": peaks[:, -1], "blocks": peaks.flatten(1)}

    def fixed_features(self, scaled: Scaled) -> Features:
        """Those that no training step changes."""
        batch, curves = scaled
        features = profile_features(batch._replace(values=curves), self.span) if self.span else {}
        for name, filters in self.filters.items():
            features[name] = filters(differences(batch) if name == "differences" else batch)
        return features
