"""What each cluster looks like."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from fuzzyext.explain import members
from fuzzyext.explain.samples import data_of, images_of, series_of, take_rows
from fuzzyext.plot.samples import results_of
from fuzzyext.plot.style import cluster_color, grid_of_axes, plain_axes


def most_typical(model: Any, cluster: int, n: int = 8, X: Any = None) -> np.ndarray:
    """The rows of a cluster's `n` most typical samples, the most typical first.

    These rank high both in membership and in `score_samples`.
    """
    memberships, labels, scores = results_of(model, X)
    return members.most_typical(memberships, scores, np.flatnonzero(labels == cluster))[:n]


def typical_series(
    model: Any,
    X: Any,
    *,
    n: int = 8,
    channel: int = 0,
    clusters: Sequence[int] | None = None,
    axes: Any = None,
) -> np.ndarray:
    """Draw each cluster's `n` most typical series in its own axes, the most typical in bold.

    `X` is the data that was fitted. The axes share their limits. A model with
    ``scale="series"`` compares shapes alone, so its series are drawn standardised.

    Examples
    --------
    >>> import numpy as np
    >>> from fuzzyext import FuzzyCMeans, plot
    >>> X = np.sin(np.arange(20.0) * np.repeat([[0.2], [0.9]], 5, axis=0))
    >>> model = FuzzyCMeans(2, random_state=0).fit(X)
    >>> [len(ax.lines) for ax in plot.typical_series(model, X, n=3)]
    [3, 3]
    """
    clusters, axes, typical = _per_cluster(model, X, clusters, axes, (3.2, 2.2))
    for cluster, ax, rows in zip(clusters, axes, typical, strict=True):
        plain_axes(ax)
        for rank, values in enumerate(series_of(data_of(X), rows[:n])[:, channel]):
            present = np.isfinite(values)
            if getattr(model, "scale", None) == "series" and present.any():
                values = (values - np.nanmean(values)) / (np.nanstd(values) or 1)
            lone = present & ~np.append(present[1:], False) & ~np.append(False, present[:-1])
            look = {"lw": 1.8, "zorder": 3} if rank == 0 else {"lw": 0.9, "alpha": 0.35}
            ax.plot(values, ".-", color=cluster_color(cluster), markevery=lone, ms=3, **look)
    limits = np.array([(*ax.get_xlim(), *ax.get_ylim()) for ax in axes if ax.lines])
    for ax in axes if len(limits) else []:
        ax.set_xlim(limits[:, 0].min(), limits[:, 1].max())
        ax.set_ylim(limits[:, 2].min(), limits[:, 3].max())
    return axes


def typical_images(
    model: Any, X: Any, *, n: int = 8, clusters: Sequence[int] | None = None, axes: Any = None
) -> np.ndarray:
    """Draw each cluster's `n` most typical images in its own axes. `X` is what was fitted."""
    clusters, axes, typical = _per_cluster(model, X, clusters, axes, (3.2, 2.0))
    columns = min(int(np.ceil(np.sqrt(2 * n))), n)
    first = images_of(data_of(X), [0])[0]
    height, width = (np.array(first.shape[:2]) * 128 / max(first.shape[:2])).astype(int).clip(1)
    gap = 6
    for ax, rows in zip(axes, typical, strict=True):
        size = (columns * (width + gap) - gap, -(-n // columns) * (height + gap) - gap)
        sheet = Image.new("RGB", size, "white")
        for place, image in enumerate(images_of(data_of(X), rows[:n])):
            corner = (place % columns * (width + gap), place // columns * (height + gap))
            sheet.paste(Image.fromarray(image).resize((width, height)), corner)
        ax.imshow(sheet)
        ax.set_axis_off()
    return axes


def cluster_profiles(
    model: Any,
    X: Any,
    *,
    columns: Sequence[str] | None = None,
    n: int = 8,
    clusters: Sequence[int] | None = None,
    axes: Any = None,
) -> np.ndarray:
    """For `FuzzyCMeans`: how far each centre lies from the mean, in standard deviations.

    Shows the `n` columns in which the centres differ most, with the centre's own value by each.
    """
    clusters, axes, _ = _per_cluster(model, X, clusters, axes, (3.6, 2.4))
    centers = model.cluster_centers_
    mean, spread = column_statistics(data_of(X))
    offsets = (centers - mean) / spread
    shown = np.sort(np.argsort(-offsets.std(axis=0), kind="stable")[:n])
    numbers = [str(j + 1) for j in range(centers.shape[1])]
    names = list(() if columns is None else columns) or list(getattr(X, "columns", ())) or numbers
    labels = [shortened(str(names[j])) for j in shown]
    reach = 1.75 * np.abs(offsets[clusters][:, shown]).max() or 1
    for cluster, ax in zip(clusters, axes, strict=True):
        bars = plain_axes(ax).barh(
            range(len(shown)), offsets[cluster, shown], 0.65, color=cluster_color(cluster)
        )
        values = [short_number(value) for value in centers[cluster, shown]]
        ax.bar_label(bars, values, padding=3, fontsize="small")
        ax.axvline(0, color="0.6", lw=0.8)
        ax.set_yticks(range(len(shown)), labels, parse_math=False)
        ax.set(xlim=(-reach, reach), ylim=(len(shown) - 0.4, -0.6))
        ax.spines["left"].set_visible(False)
        ax.tick_params(left=False)
    return axes


def column_statistics(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation (1 for a constant), from a bounded sample."""
    sample = take_rows(X, np.arange(0, len(X), len(X) // 20_000 + 1))
    spread = sample.std(axis=0)
    return sample.mean(axis=0), np.where(spread > 0, spread, 1)


def short_number(value: float) -> str:
    return f"{value:,.0f}" if 999 < abs(value) < 1e9 else f"{value:.3g}"


def shortened(name: str) -> str:
    name = "".join(char if char.isprintable() else " " for char in name)
    return name if len(name) <= 20 else f"{name[:12]}…{name[-7:]}"


def _per_cluster(
    model: Any, X: Any, clusters: Sequence[int] | None, axes: Any, size: tuple[float, float]
) -> tuple[list[int], np.ndarray, list[np.ndarray]]:
    """The clusters, their titled axes, and their members from the most typical on."""
    memberships, labels, scores = results_of(model, X)
    clusters = list(range(model.n_clusters_) if clusters is None else clusters)
    flat: Any = grid_of_axes(axes, len(clusters), size)
    rows = [
        members.most_typical(memberships, scores, np.flatnonzero(labels == k)) for k in clusters
    ]
    for cluster, ax, own in zip(clusters, flat, rows, strict=True):
        ax.set_title(f"Cluster {cluster} (n = {len(own):,})", loc="left", fontsize="medium")
    return clusters, flat, rows
