"""How far each measure of the samples sets each cluster apart from the rest."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fuzzyext.explain.numbers import against, median, quantiles, short_number

TELLING = 0.4  # a weaker contrast is not worth a word


class Phrase(NamedTuple):
    strength: float  # about 1 where it tells the members from all others
    text: str


class Contrasts:
    """Compares the columns of ``values`` [n, D] by rank, so that units and outliers do not count.

    ``lead`` [K, D] is the chance that a member exceeds another sample, less that of the reverse.
    ``strength`` is its size or, if that is more, how few others lie among the middle 80% of the
    members.
    """

    def __init__(self, values: np.ndarray, labels: np.ndarray, n_clusters: int) -> None:
        self.values, self.labels = values, labels
        low, high = (pd.DataFrame(values).rank(method=tie).to_numpy() for tie in ("min", "max"))
        is_known = ~np.isnan(values)
        n_known = is_known.sum(axis=0)
        self.lead, self.strength = np.zeros((2, n_clusters, values.shape[1]))
        for k in np.unique(labels):
            own = labels == k
            n = is_known[own].sum(axis=0)
            n_others = np.where((n > 0) & (n < n_known), n_known - n, np.nan)
            lead = (np.nansum(low[own] + high[own], axis=0) / n.clip(1) - n_known - 1) / n_others
            band = quantiles(high[own], [0.9])[0] - quantiles(low[own], [0.1])[0] + 1
            tightness = (0.8 - ((band - 0.8 * n) / n_others).clip(0)) * (n >= 10)
            self.lead[k] = np.nan_to_num(lead)
            self.strength[k] = np.nan_to_num(np.maximum(np.abs(lead), tightness))

    def medians(self, cluster: int, columns: int | slice) -> tuple[float, float]:
        """Of the members, and of the rest."""
        values, own = self.values[:, columns], self.labels == cluster
        return float(median(values[own].ravel())), float(median(values[~own].ravel()))

    def phrase(
        self, cluster: int, column: int, name: str, words: str = "low middling high"
    ) -> Phrase:
        """Give "high tenure (62 against 14)"."""
        lead, (own, rest) = self.lead[cluster, column], self.medians(cluster, column)
        side = int(np.sign(lead)) * (abs(lead) >= TELLING)
        figures = against(own, rest) if side else short_number(own)
        text = f"{words.split()[side + 1]} {name} ({figures})"
        return Phrase(self.strength[cluster, column] * (1 if side else 0.9), text)


def densest_range(values: np.ndarray, own: np.ndarray) -> tuple[float, float, float]:
    """The shortest range that holds 60% of the members' values, and by how much the share of
    members in it exceeds that of the rest."""
    ordered, n = np.sort(values[own & ~np.isnan(values)]), int(np.ceil(0.6 * own.sum()))
    if len(ordered) < max(n, 3) or own.all():
        return 0.0, 0.0, 0.0
    start = np.argmin(ordered[n - 1 :] - ordered[: len(ordered) - n + 1])
    low, high = ordered[start], ordered[start + n - 1]
    inside = (values >= low) & (values <= high)
    return low, high, inside[own].mean() - inside[~own].mean()
