"""What a report and the command line say about a result, in numbers."""

from collections.abc import Collection

import numpy as np
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from fuzzyext.metrics import clustering_accuracy


def between_clusters(memberships: np.ndarray) -> np.ndarray:
    """The rows whose second membership is at least half their first, the closest call first."""
    if memberships.shape[1] < 2:
        return np.array([], dtype=int)
    second, first = np.partition(memberships, -2, axis=1)[:, -2:].T
    rows = np.flatnonzero(second >= first / 2)
    return rows[np.argsort(-second[rows] / first[rows], kind="stable")]


def outliers(scores: np.ndarray) -> np.ndarray:
    """The rows whose `score_samples` is three interquartile ranges below the lower quartile."""
    low, high = np.quantile(scores, [0.25, 0.75])
    rows = np.flatnonzero(scores < low - 3 * (high - low) - 1e-6 * np.abs(scores).max())
    return rows[np.argsort(scores[rows], kind="stable")]


def agreement(
    labels: np.ndarray | None, clusters: np.ndarray, known: Collection[int] = ()
) -> dict[str, float]:
    """Scores against the labels, without the rows that guided the fit. Empty if none is left."""
    if labels is None or not len(rows := np.setdiff1d(np.flatnonzero(labels != ""), list(known))):
        return {}
    classes, clusters = np.unique(labels[rows].astype(str), return_inverse=True)[1], clusters[rows]
    return {
        "NMI": normalized_mutual_info_score(classes, clusters),
        "ARI": adjusted_rand_score(classes, clusters),
        "accuracy": clustering_accuracy(classes, clusters),
    }
