"""FCACC: fuzzy cluster-aware contrastive clustering of time series."""

from fuzzyext.series.estimator import FCACC

__all__ = ["FCACC"]
