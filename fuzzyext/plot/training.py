"""How a fit went."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fuzzyext.explain.layouts import INK, cluster_color, loss_stages
from fuzzyext.plot.style import plain_axes


def loss_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the training loss of FCACC or DAFC, or the objective of `FuzzyCMeans`."""
    ax = plain_axes(ax)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    stages = loss_stages(model.history_)
    for (name, (steps, loss)), color in zip(stages.items(), (INK, "#0891b2"), strict=False):
        ax.plot(steps, loss, ".-", ms=2, color=color, label=name)
    ax.ticklabel_format(axis="y", useOffset=False)
    if "objective" in stages:
        ax.set(xlabel="iteration", ylabel="objective")
        return ax
    if stages:
        ax.legend(frameon=False)
    ax.set(xlabel="step", ylabel="loss")
    return ax


def core_sizes(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the size of each cluster's core set in each round of joint training, stacked."""
    if not model.history_.get("core_sizes"):
        raise ValueError("this model has no core sets: they come from joint training")
    ax = plain_axes(ax)
    sizes = np.array(model.history_["core_sizes"])
    if sizes.shape[1] > 20:  # too many to tell apart
        sizes = sizes.sum(axis=1, keepdims=True)
    rounds, tops = np.arange(1, len(sizes) + 1), sizes.cumsum(axis=1)
    colors = [cluster_color(cluster) for cluster in range(sizes.shape[1])]
    for number, own, top in zip(rounds, sizes, tops, strict=True):
        bars = ax.bar(np.full(len(own), number), own, 0.7, top - own, color=colors)
    if 1 < len(colors) <= 12:
        names = [str(cluster) for cluster in range(len(colors))]
        place: Any = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "fontsize": "small"}
        ax.legend(bars, names, title="cluster", frameon=False, reverse=True, **place)
    ax.set(xlabel="round of joint training", ylabel="samples in core sets")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    return ax


def k_scores(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the score of each number of clusters that was tried, and mark the one chosen."""
    if not model.k_scores_:
        raise ValueError('this model had one K only: fit it with n_clusters="auto" or a range')
    ax = plain_axes(ax)
    scores = dict(sorted(model.k_scores_.items()))
    chosen = model.n_clusters_
    ax.plot(list(scores), list(scores.values()), ".-", color=INK)
    ax.plot(chosen, scores[chosen], "o", ms=11, mfc="none", mec="#dc2626", mew=2)
    ax.set(xlabel="number of clusters", ylabel="score (higher is better)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax
