"""What a report and the command line say about a result, in numbers."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, silhouette_score

from fuzzyext.metrics import clustering_accuracy
from fuzzyext.plot.samples import clustered_points

_STRUCTURE_SAMPLE = 1000


class Structure(NamedTuple):
    """The clusters' mean silhouette, beside the best that featureless data of that shape gets."""

    silhouette: float
    by_chance: float
    is_clear: bool


def structure(model: Any, X: Any) -> Structure:
    """Any cloud can be cut into K parts; say whether these are better apart than such parts.

    A bare silhouette cannot: noise in two dimensions scores 0.4, and real groups in sixty may
    score 0.15. So k-means is run on a normal and a uniform cloud with the data's own variances.
    """
    rows, points = clustered_points(model, X, _STRUCTURE_SAMPLE)
    labels = model.labels_[rows]
    k = len(np.unique(labels))
    if not 1 < k < len(points) or not np.ptp(points, axis=0).any():
        return Structure(0.0, 0.0, False)
    points = points - points.mean(axis=0)
    points /= np.abs(points).max()
    spreads = np.linalg.svd(points, compute_uv=False)
    random = np.random.default_rng(0)
    shape = (len(points), len(spreads))
    chance = []
    for cloud in (random.normal(size=shape) * spreads, random.uniform(size=shape) * spreads):
        parts = KMeans(k, n_init=1, random_state=0).fit_predict(cloud)
        chance.append(float(silhouette_score(cloud, parts)))
    own, by_chance = float(silhouette_score(points, labels)), max(chance)
    margin = max(0.03, 0.7 / np.sqrt(len(points)))  # about twice the spread among such clouds
    return Structure(own, by_chance, bool(own > by_chance + margin))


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


def agreement(labels: np.ndarray | None, clusters: np.ndarray) -> dict[str, float]:
    """Scores against the known labels; empty if there are none."""
    if labels is None or not (known := labels != "").any():
        return {}
    classes, clusters = (
        np.unique(labels[known].astype(str), return_inverse=True)[1],
        clusters[known],
    )
    return {
        "NMI": normalized_mutual_info_score(classes, clusters),
        "ARI": adjusted_rand_score(classes, clusters),
        "accuracy": clustering_accuracy(classes, clusters),
    }
