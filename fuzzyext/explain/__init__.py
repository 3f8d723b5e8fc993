"""What each cluster is, in the data's own units and in words."""

from fuzzyext.explain.explanation import Explanation, describe
from fuzzyext.explain.flags import flags

__all__ = ["Explanation", "describe", "flags"]
