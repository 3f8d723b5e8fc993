"""Tells from the series alone whether position in time matters."""

from torch import Tensor

from fuzzyext.series.encoder import SeriesEncoder
from fuzzyext.spectral.neighbors import neighbor_count, own_neighbors
from fuzzyext.spectral.partition import CHOICE_CLUSTERS
from fuzzyext.spectral.spectrum import Spectrum
from fuzzyext.validity.silhouette import fixed_sample

SAMPLE, PER_CLUSTER = 500, 8
CLEARER = 0.07  # no archive set's eigengaps differ by this much, nor those of noise


def in_words(aligned: bool | str, encoder: SeriesEncoder) -> str:
    """What was chosen, and why."""
    if not encoder.span:
        reason = "nothing showed that position in time matters" if aligned else "aligned is off"
        return f"Patterns count wherever they occur in a series, since {reason}."
    reason = "they fall into clearer groups that way" if aligned == "auto" else "aligned is on"
    return f"The series are compared step by step, since {reason}."


def profiles_are_clearer(profiles: Tensor, others: Tensor, candidates: list[int]) -> bool:
    """Whether the neighbour graph of ``profiles`` [n, P] shows clusters, at some K among the
    candidates, that the graph of the same series' ``others`` [n, D] does not."""
    rows = fixed_sample(len(profiles), max(SAMPLE, PER_CLUSTER * candidates[-1]))
    candidates = [k for k in candidates if 1 < k <= len(rows) // 4]
    if not candidates:
        return False

    def spectrum(points: Tensor) -> Spectrum:
        k = neighbor_count(len(rows), candidates[0] if len(candidates) == 1 else CHOICE_CLUSTERS)
        return Spectrum(points, own_neighbors(points, k), candidates[-1], 0)

    own = spectrum(profiles.cpu()[rows])
    # Among many values of K some eigengap is wide by chance, but not beside its eigenvalue.
    clear = [k for k in candidates if own.eigengap(k) > max(CLEARER, own.laplacian[k - 1])]
    if not clear:
        return False
    k, other = max(clear, key=own.eigengap), spectrum(others.cpu()[rows])
    widest = max(map(other.eigengap, candidates))
    return own.eigengap(k) > max(other.eigengap(k) + CLEARER, widest)
