"""Chooses the number of clusters, for all estimators."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from fuzzyext.checks import MOST_AUTO
from fuzzyext.validity.copies import items, unrounded
from fuzzyext.validity.silhouette import fixed_sample
from fuzzyext.validity.valleys import has_groups

SHARP = 0.02  # near-copies with less blur than this are not tight groups
NEAR_LIMIT = 27


class Judged(NamedTuple):
    """The partition at one K."""

    score: float
    labels: Tensor
    is_separate: bool = False  # known to hold groups, which then needs no test


Judge = Callable[[Tensor, list[int]], dict[int, Judged]]  # of points [n, D] and values of K


class Choice(NamedTuple):
    k: int
    scores: dict[int, float]  # empty if there was nothing to compare
    warning: str | None


def choose_k(
    points: Tensor, candidates: list[int], judge: Judge, clumps: Tensor | None = None
) -> Choice:
    """The K with the best score if its clusters are groups, and otherwise the smallest.

    Where most points are copies or near-copies, groups are first sought among the items that they
    copy. If there are none, the items themselves may be the groups. ``clumps`` are the centres of
    looser near-copies, if the caller knows of any.
    """
    smallest, largest = candidates[0], candidates[-1]
    points = unrounded(points, smallest)
    sample = points[fixed_sample(len(points))]
    rows, blur = items(sample)
    originals = sample[rows]
    if 2 * len(originals) > len(sample) and clumps is not None:
        originals, blur = clumps, 1.0
    if 2 * len(originals) <= len(sample):
        few = [k for k in candidates if 1 < k <= len(originals) // 4]
        k, scores, is_clear = _best(originals, few, judge) if few else (smallest, {}, False)
        if is_clear:
            return Choice(k, scores, None)
        if blur < SHARP:
            if len(originals) in candidates:
                return Choice(len(originals), {}, None)
            return _no_groups(smallest, {})
        if len(originals) > largest:
            return _within_limit(largest, {}, largest)
    k, scores, is_clear = _best(points, candidates, judge)
    return _within_limit(k, scores, largest) if is_clear else _no_groups(smallest, scores)


def _best(
    points: Tensor, candidates: list[int], judge: Judge
) -> tuple[int, dict[int, float], bool]:
    """The best K, or else the smallest, if its clusters are groups. A tie goes to the smaller."""
    judged, rows = judge(points, candidates), fixed_sample(len(points))
    scores = {k: partition.score for k, partition in judged.items()}
    best = max(scores, key=lambda k: (round(scores[k], 6), -k))
    for k in dict.fromkeys([best, min(judged)]):
        if judged[k].is_separate or has_groups(points[rows], judged[k].labels[rows]):
            return k, scores, True
    return best, scores, False


def _no_groups(k: int, scores: dict[int, float]) -> Choice:
    advice = "take the clusters as a way to divide it"
    return Choice(k, scores, f"the data has no clear groups, so K is the smallest, {k}: {advice}")


def _within_limit(k: int, scores: dict[int, float], largest: int) -> Choice:
    if largest != MOST_AUTO or k < NEAR_LIMIT:
        return Choice(k, scores, None)
    advice = f"to look further, give a range such as {MOST_AUTO} to {3 * MOST_AUTO}"
    warning = f"the search for K reached its limit of {MOST_AUTO}, and there may be more groups"
    return Choice(k, scores, f"{warning}: {advice}")
