"""Clustering on any table of points: the solver, its starts, the choice of K, FuzzyCMeans."""

from fuzzyext.cluster.cmeans import FuzzyCMeans

__all__ = ["FuzzyCMeans"]
