"""What each cluster looks like."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fuzzyext.explain import Explanation, members
from fuzzyext.explain.layouts import cluster_color, contact_sheet
from fuzzyext.explain.numbers import short_number, standardised
from fuzzyext.explain.samples import images_of, n_channels_of, series_of, take_rows
from fuzzyext.explain.steps import steps_of
from fuzzyext.plot.samples import results_of
from fuzzyext.plot.style import grid_of_axes, plain_axes
from fuzzyext.readers import Samples
from fuzzyext.readers.samples import data_of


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
        series = series_of(data_of(X), rows[:n], n_channels_of(model))[:, channel]
        is_standardised = getattr(model, "scale", None) == "series"
        for rank, values in enumerate(standardised(series) if is_standardised else series):
            _line(
                ax, values, cluster, **({"zorder": 3} if rank == 0 else {"lw": 0.9, "alpha": 0.35})
            )
    return _on_shared_axes(axes, X)


def cluster_bands(
    model: Any, X: Any, *, channel: int = 0, clusters: Sequence[int] | None = None, axes: Any = None
) -> np.ndarray:
    """For `FCACC`: draw each cluster's typical curve, as `describe` gives it, in bands that hold
    the middle 50% and 80% of its members. With ``scale="series"`` the series are standardised."""
    explanation = Explanation(model, X)
    if explanation.kind != "series":
        raise ValueError("cluster_bands draws series; for vectors, see cluster_profiles")
    clusters, axes, _ = _per_cluster(model, X, clusters, axes, (3.2, 2.2))
    for cluster, ax in zip(clusters, axes, strict=True):
        typical, bands, _ = explanation.profile(cluster, explanation.by_shape)
        for low, high in (bands[[0, 3], channel], bands[[1, 2], channel]):
            ax.fill_between(range(len(low)), low, high, fc=cluster_color(cluster), alpha=0.2)
        _line(ax, typical[channel], cluster)
    return _on_shared_axes(axes, explanation.samples)


def typical_images(
    model: Any, X: Any, *, n: int = 8, clusters: Sequence[int] | None = None, axes: Any = None
) -> np.ndarray:
    """Draw each cluster's `n` most typical images in its own axes. `X` is what was fitted."""
    clusters, axes, typical = _per_cluster(model, X, clusters, axes, (3.2, 2.0))
    first = images_of(data_of(X), [0])[0]
    for ax, rows in zip(axes, typical, strict=True):
        ax.imshow(contact_sheet(images_of(data_of(X), rows[:n]), first, n, 128))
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
    sample = take_rows(data_of(X), np.arange(0, len(X), len(X) // 20_000 + 1))
    offsets = (centers - sample.mean(axis=0)) / np.where(
        np.ptp(sample, axis=0), sample.std(axis=0), 1
    )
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


def _line(ax: Any, values: np.ndarray, cluster: int, lw: float = 1.8, **look: Any) -> None:
    present = np.isfinite(values)
    lone = present & ~np.append(present[1:], False) & ~np.append(False, present[:-1])
    ax.plot(values, ".-", color=cluster_color(cluster), markevery=lone, ms=3, lw=lw, **look)


def _on_shared_axes(axes: np.ndarray, X: Any) -> np.ndarray:
    """Give all the same limits, and the names of the steps if a reader found any."""
    limits = np.array([(*ax.get_xlim(), *ax.get_ylim()) for ax in axes if ax.lines])
    for ax in map(plain_axes, axes if len(limits) else []):
        if isinstance(X, Samples) and X.steps is not None:
            ticks = steps_of(X, len(X.steps)).ticks()
            ax.set_xticks(list(ticks), list(map(shortened, ticks.values())), parse_math=False)
        ax.set_xlim(limits[:, 0].min(), limits[:, 1].max())
        ax.set_ylim(limits[:, 2].min(), limits[:, 3].max())
    return axes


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
        name = None if model.cluster_names_ is None else model.cluster_names_[cluster]
        title = f"Cluster {cluster}" + ("" if name is None else f": {shortened(str(name))}")
        ax.set_title(f"{title} (n = {len(own):,})", loc="left", fontsize="medium", parse_math=False)
    return clusters, flat, rows
