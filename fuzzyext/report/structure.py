"""Any cloud can be cut into K parts. Are these parts groups?"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from fuzzyext.plot.samples import clustered_points

_SAMPLE = 1500
_PLAINLY_APART = 0.7  # a silhouette that needs no test of density, which few samples cannot pass


class Structure(NamedTuple):
    silhouette: float
    by_chance: float  # the silhouette of slices of a featureless cloud with the same variances
    is_clear: bool


def assess(model: Any, X: Any) -> Structure:
    """Groups are better separated than chance would have it, and the data thins out between them.

    A bare silhouette cannot tell: noise in two dimensions scores 0.4, and real groups in sixty
    may score 0.15. The second condition is for skewed data, whose tail scores like a group.
    """
    rows, points = clustered_points(model, X, _SAMPLE)
    _, labels, sizes = np.unique(model.labels_[rows], return_inverse=True, return_counts=True)
    if (sizes > 1).sum() < 2 or not np.ptp(points, axis=0).any():
        return Structure(0.0, 0.0, False)
    points = points - points.mean(axis=0)
    points /= np.abs(points).max()
    own, by_chance = float(silhouette_score(points, labels)), _by_chance(points, len(sizes))
    margin = max(0.02, 0.5 / np.sqrt(len(points)))
    thins_out = (len(points) < 100 and own > _PLAINLY_APART) or _has_valley(points, labels)
    return Structure(own, by_chance, bool(own > by_chance + margin and thins_out))


def _by_chance(points: np.ndarray, n_clusters: int) -> float:
    spreads = np.linalg.svd(points, compute_uv=False)
    random, shape = np.random.default_rng(0), (len(points), len(spreads))
    clouds = (random.normal(size=shape) * spreads, random.uniform(size=shape) * spreads)
    kmeans = KMeans(n_clusters, n_init=1, random_state=0)
    return max(float(silhouette_score(cloud, kmeans.fit_predict(cloud))) for cloud in clouds)


def _has_valley(points: np.ndarray, labels: np.ndarray) -> bool:
    """Whether, on the line between two neighbouring clusters, some stretch is clearly emptier."""
    centers = np.array([np.median(points[labels == k], axis=0) for k in range(labels.max() + 1)])
    for a, b in zip(*minimum_spanning_tree(cdist(centers, centers)).nonzero(), strict=True):
        line = centers[b] - centers[a]
        places = (points[(labels == a) | (labels == b)] - centers[a]) @ line / (line @ line)
        counts = np.histogram(places, np.linspace(-1, 7, 5) / 6)[0]  # at a, two between, at b
        middle = np.histogram(places, [1 / 3, 2 / 3])[0][0]
        peak, valley = min(counts[0], counts[3]), min(middle, *counts[1:3])
        if peak - valley > 2 * np.sqrt(peak + valley):
            return True
    return False
