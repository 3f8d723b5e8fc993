"""DAFC: deep adaptive fuzzy clustering of images."""

from fuzzyext.images.estimator import DAFC

__all__ = ["DAFC"]
