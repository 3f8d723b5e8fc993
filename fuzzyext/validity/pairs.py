"""Counts pairs of labels."""

from torch import Tensor


def pair_counts(first: Tensor, second: Tensor, k: int) -> Tensor:
    """How often each label of ``first`` meets each of ``second``, [k, k]. The two broadcast."""
    return (first * k + second).flatten().bincount(minlength=k * k).view(k, k)
