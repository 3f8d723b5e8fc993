"""Plots of a fitted model, on matplotlib. Each takes axes, or makes them, and returns them."""

from fuzzyext.explain.layouts import cluster_color
from fuzzyext.plot.clusters import (
    cluster_bands,
    cluster_profiles,
    most_typical,
    typical_images,
    typical_series,
)
from fuzzyext.plot.memberships import cluster_map, membership_heatmap
from fuzzyext.plot.training import core_sizes, k_scores, loss_curve

__all__ = [
    "cluster_bands",
    "cluster_color",
    "cluster_map",
    "cluster_profiles",
    "core_sizes",
    "k_scores",
    "loss_curve",
    "membership_heatmap",
    "most_typical",
    "typical_images",
    "typical_series",
]
