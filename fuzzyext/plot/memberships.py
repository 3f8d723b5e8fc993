"""How the samples are shared out among the clusters."""

from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from fuzzyext.explain import layouts
from fuzzyext.plot.samples import clustered_points, results_of
from fuzzyext.plot.style import plain_axes


def cluster_map(model: Any, X: Any = None, *, n: int = 1000, ax: Axes | None = None) -> Axes:
    """Draw a t-SNE map of about `n` samples, coloured by cluster and paler where less confident.

    FCACC and DAFC keep their embedding; `FuzzyCMeans` and loaded models need `X`. Points
    of one or two dimensions are drawn as they are.
    """
    ax = plain_axes(ax)
    memberships, labels, _ = results_of(model, X)
    rows, points = clustered_points(model, X, labels, n)
    places, labels, opacity, middles = layouts.cluster_map(points, memberships[rows])
    colors = to_rgba_array([layouts.cluster_color(label) for label in labels])
    colors[:, 3] = opacity
    ax.scatter(
        places[:, 0], places[:, 1], c=colors, s=np.clip(9000 / len(rows), 12, 45), linewidths=0
    )
    halo = [patheffects.withStroke(linewidth=3, foreground="white")]
    lettering: Any = {"ha": "center", "va": "center", "weight": "bold", "path_effects": halo}
    for cluster, (x, y) in middles.items():
        aside = (0, 0) if np.sum(labels == cluster) > 20 else (8, 8)  # or it would hide a small one
        ax.annotate(str(cluster), (x, y), aside, textcoords="offset points", **lettering)
    ax.set(xticks=[], yticks=[], frame_on=False)
    return ax


def membership_heatmap(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the memberships: a row per cluster, with samples sorted by cluster, then confidence."""
    ax = plain_axes(ax)
    memberships = results_of(model, X).memberships
    n_samples, n_clusters = memberships.shape
    image = ax.imshow(
        layouts.heatmap(memberships),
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
