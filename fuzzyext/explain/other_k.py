"""How the clusters split and merge at other values of K."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from fuzzyext import checks
from fuzzyext.explain.numbers import enumerated
from fuzzyext.validity.stability import sampled_rows

N_OTHERS = 3
SCORED = 1_000  # samples, if the fit compared no values of K
FURTHEST = 5  # from K, of the values that count as alternatives
MOST, PART = 0.8, 0.15  # of a cluster: as good as all of it, and enough to mention


def tried(
    model: Any, points: Tensor, labels: np.ndarray
) -> tuple[dict[int, float], dict[int, np.ndarray]]:
    """The scores of K, and the `overlap` of the labels with the partitions at its good values."""
    k, scores = model.n_clusters_, model.k_scores_
    seed = model.random_state if checks.is_count(model.random_state) else 0
    near = list(range(max(k - FURTHEST, 2), min(k + FURTHEST, len(points) // 4) + 1))
    with model._working():
        if len(scores) < 2 and len(near) > 1:
            scores = model._choice(points[sampled_rows(labels, SCORED)], near, seed).scores
        values = good_values({n: scores[n] for n in near if n in scores} or scores, k)
        found = {n: model._partition(points, n, seed).numpy() for n in values if n < len(points)}
    found |= {k: labels} if found else {}
    return scores, {n: overlap(labels, found[n], k) for n in sorted(found)}


def good_values(scores: dict[int, float], k: int) -> list[int]:
    """The best values on either side of ``k``, and then the best of the rest."""
    ranked = [other for other in sorted(scores, key=lambda n: -scores[n]) if other not in (1, k)]
    sides = [n for n in ranked if n < k][:1] + [n for n in ranked if n > k][:1]
    return sorted(list(dict.fromkeys(sides + ranked))[:N_OTHERS])


def overlap(labels: np.ndarray, others: np.ndarray, n_clusters: int) -> np.ndarray:
    """How many samples each new cluster takes from each present one [K', K]. The new clusters
    are in the order of the present ones that they take most from."""
    counts = np.zeros((others.max() + 1, n_clusters), int)
    np.add.at(counts, (others, labels), 1)
    counts = counts[counts.any(axis=1)]
    return counts[np.lexsort((-counts.max(axis=1), counts.argmax(axis=1)))]


def changes(counts: np.ndarray) -> Iterator[str]:
    """An `overlap` in words."""
    shares = counts / counts.sum(axis=0).clip(1)
    for row in shares:
        if len(merged := np.flatnonzero(row >= MOST).tolist()) > 1:
            yield f"{enumerated(merged, 'and')} merge"
    fates: dict[tuple[str, str], list[int]] = {}
    for cluster in np.flatnonzero((shares.max(axis=0) < 1 - PART) & counts.any(axis=0)):
        is_own = counts.argmax(axis=1) == cluster
        if (n_parts := int(np.sum(is_own & (shares[:, cluster] >= PART / 2)))) > 1:
            verbs = f"splits in {n_parts}", f"each split in {n_parts}"
        elif shares[:, cluster].max() >= MOST:
            continue
        else:
            verbs = ("loses members", "lose members") if n_parts else ("dissolves", "dissolve")
        fates.setdefault(verbs, []).append(int(cluster))
    for verbs, clusters in fates.items():
        yield f"{enumerated(clusters, 'and')} {verbs[len(clusters) > 1]}"
