"""How the samples are shared out among the clusters."""

from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from fuzzyext.plot.samples import clustered_points, results_of
from fuzzyext.plot.style import cluster_color, plain_axes

_HEATMAP_COLUMNS = 1000


def cluster_map(model: Any, X: Any = None, *, n: int = 1000, ax: Axes | None = None) -> Axes:
    """Draw a t-SNE map of about `n` samples, coloured by cluster and paler where less confident.

    FCACC and DAFC keep their embedding; `FuzzyCMeans` needs `X`, the data that was fitted. Points
    of one or two dimensions are drawn as they are.
    """
    ax = plain_axes(ax)
    memberships, labels, _ = results_of(model, X)
    rows, points = clustered_points(model, X, labels, n)
    places = _in_the_plane(points)
    labels, confidence = labels[rows], memberships[rows].max(axis=1)
    even = 1 / max(model.n_clusters_, 2)
    colors = to_rgba_array([cluster_color(label) for label in labels])
    colors[:, 3] = 0.15 + 0.85 * ((confidence - even) / max(confidence.max() - even, 0.1)).clip(
        0, 1
    )
    ax.scatter(
        places[:, 0], places[:, 1], c=colors, s=np.clip(9000 / len(rows), 12, 45), linewidths=0
    )
    halo = [patheffects.withStroke(linewidth=3, foreground="white")]
    lettering: Any = {"ha": "center", "va": "center", "weight": "bold", "path_effects": halo}
    for cluster in np.unique(labels)[:50]:
        own = places[labels == cluster]
        x, y = own[np.argmin(np.abs(own - np.median(own, axis=0)).sum(axis=1))]
        aside = (0, 0) if len(own) > 20 else (8, 8)  # or it would hide a small cluster
        ax.annotate(str(cluster), (x, y), aside, textcoords="offset points", **lettering)
    ax.set(xticks=[], yticks=[], frame_on=False)
    return ax


def membership_heatmap(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the memberships: a row per cluster, with samples sorted by cluster, then confidence."""
    ax = plain_axes(ax)
    memberships, labels, _ = results_of(model, X)
    n_samples, n_clusters = memberships.shape
    order = np.lexsort((-memberships.max(axis=1), labels))
    shown = order[np.linspace(0, n_samples - 1, min(n_samples, _HEATMAP_COLUMNS)).astype(int)]
    image = ax.imshow(
        memberships[shown].T,
        cmap="Blues",
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
        extent=(0, n_samples, n_clusters - 0.5, -0.5),
    )
    ax.set(xlabel="samples, by cluster and falling confidence", ylabel="cluster")
    ax.yaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.figure.colorbar(image, ax=ax, label="membership", fraction=0.05)
    return ax


def _in_the_plane(points: np.ndarray) -> np.ndarray:
    points = points - points.mean(axis=0)
    if not points.any():
        return np.zeros((len(points), 2))
    points /= np.abs(points).max()
    if points.shape[1] == 1:  # spread out sideways, or the points would hide each other
        return np.column_stack([points, np.random.default_rng(0).random(len(points))])
    if points.shape[1] == 2:
        return points
    points = PCA(min(50, *points.shape), random_state=0).fit_transform(points)
    if len(points) < 10:
        return points[:, :2]
    perplexity = min(30, (len(points) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=400, angle=0.8, random_state=0).fit_transform(
        points
    )
