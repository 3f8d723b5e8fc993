"""Decides how much position in time matters."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from fuzzyext.fcm.starts import kmeans
from fuzzyext.readers import Samples, headings
from fuzzyext.series.data import Series
from fuzzyext.spectral.neighbors import neighbor_count, own_neighbors
from fuzzyext.spectral.partition import CHOICE_CLUSTERS, Partitioner
from fuzzyext.spectral.spectrum import Spectrum
from fuzzyext.validity.silhouette import fixed_sample, silhouettes

SAMPLE, PER_CLUSTER = 500, 8
CLEARER = 0.07  # no archive set's eigengaps differ by this much, nor those of noise
SHORT = 53  # steps: the weeks of a year
# Silhouettes: one that shows groups far apart, and the least that shows any.
FAR_APART, ANY_GROUPS = 0.58, 0.1
SAME_MEANS = 0.1  # the variance of the groups' mean curves, as a share of that of all curves
TRIED_KS = 6


class Alignment(NamedTuple):
    """With a "steady" weight the curves count a little less than their patterns do; with a "full"
    one they decide."""

    weight: Literal["none", "steady", "full"]
    reason: str

    def in_words(self) -> str:
        choice = {
            "none": "Patterns count wherever they occur in a series",
            "steady": "The series are compared step by step, as well as by their patterns",
            "full": "The series are compared mainly step by step",
        }
        return f"{choice[self.weight]}, since {self.reason}."


def asked_for(aligned: bool | str) -> Alignment:
    weight: Any = "steady" if aligned == "clock" else "full" if aligned else "none"
    return Alignment(weight, "that was asked for")


def shows_clock(X: Any) -> bool | None:
    """Whether a step is the same time in every series; None if the input does not say."""
    if isinstance(X, Samples):
        is_cut = X.sources is not None or X.plan.start == "own"
        return X.shared_clock or (False if is_cut else None)
    if not isinstance(X, pd.DataFrame):
        return None
    if isinstance(X.columns, pd.DatetimeIndex | pd.TimedeltaIndex):
        return bool(X.columns.diff().median() >= pd.Timedelta(minutes=1)) or None
    titles = list(map(str, X.columns))
    is_named = headings.time_unit(str(X.columns.name)) or headings.names_times(
        headings.common_shape(titles)
    )
    return bool(is_named or headings.are_time_points(headings.numbers_in(titles))) or None


def decide(
    data: Series,
    profiles: Tensor,
    shapes: Tensor,
    patterns: Tensor,
    candidates: list[int],
) -> Alignment:
    """From the same series' profiles, standardised profiles and filter features, each [n, D]."""
    rows = fixed_sample(len(profiles), max(SAMPLE, PER_CLUSTER * candidates[-1]))
    profiles, shapes, patterns = (x.cpu()[rows] for x in (profiles, shapes, patterns))
    candidates = [k for k in candidates if 1 < k <= len(rows) // 4]
    clearer = Alignment("full", "they fall into clearer groups that way")
    if _has_wider_eigengap(profiles, patterns, candidates):
        return clearer
    tried = candidates[:TRIED_KS]
    is_short = data.n_channels == 1 and data.lengths.max() <= SHORT  # several are mostly motions
    if data.has_clock or (data.has_clock is None and is_short):
        if tried and _groups_ignore_time(patterns, profiles, tried):
            return Alignment("none", "they fall into clear groups that have no fixed timing")
        reason = "they share a clock" if data.has_clock else "short series mostly share a clock"
        return Alignment("steady", reason)
    by_shape = _separation(shapes, tried)
    if by_shape > FAR_APART and by_shape > 2 * _separation(patterns, tried):
        return clearer
    return Alignment("none", "the input shows no shared clock")


def _groups_ignore_time(patterns: Tensor, profiles: Tensor, candidates: list[int]) -> bool:
    """Whether the patterns show groups whose mean curves hardly differ, as with waves of arbitrary
    phase."""
    partitioner = Partitioner(patterns, 0)
    found = [partitioner.partition(k).labels for k in candidates]
    scores = [float(silhouettes(patterns, labels).mean()) for labels in found]
    if max(scores) < ANY_GROUPS:
        return False
    labels, centered = found[np.argmax(scores)], profiles - profiles.mean(0)
    groups = [centered[labels == label] for label in labels.unique()]
    # The mean of n unrelated curves keeps 1 / n of their variance by chance.
    excess = sum(x.mean(0).square().sum() - x.var(0, correction=0).sum() / len(x) for x in groups)
    return bool(excess / len(groups) < SAME_MEANS * centered.var(0).sum())


def _separation(points: Tensor, candidates: list[int]) -> float:
    """The best silhouette of k-means at these values of K."""
    found = (kmeans(points, k, 0, 1)[1] for k in candidates)
    return max((float(silhouettes(points, labels).mean()) for labels in found), default=0)


def _has_wider_eigengap(profiles: Tensor, others: Tensor, candidates: list[int]) -> bool:
    """Whether the neighbour graph of ``profiles`` shows clusters, at some K among the candidates,
    that the graph of ``others`` does not."""
    if not candidates:
        return False

    def spectrum(points: Tensor) -> Spectrum:
        k = neighbor_count(len(points), candidates[0] if len(candidates) == 1 else CHOICE_CLUSTERS)
        return Spectrum(points, own_neighbors(points, k), candidates[-1], 0)

    own = spectrum(profiles)
    # Among many values of K some eigengap is wide by chance, but not beside its eigenvalue.
    clear = [k for k in candidates if own.eigengap(k) > max(CLEARER, own.laplacian[k - 1])]
    if not clear:
        return False
    k, other = max(clear, key=own.eigengap), spectrum(others)
    widest = max(map(other.eigengap, candidates))
    return own.eigengap(k) > max(other.eigengap(k) + CLEARER, widest)
