"""The compiled ops. Each has a twin of the same name in :mod:`fuzzyext.reference`."""

from fuzzyext.ops.encoder import dilated_blocks
from fuzzyext.ops.random import random_uniform

__all__ = ["dilated_blocks", "random_uniform"]
