"""Batched fuzzy c-means.

N samples, K clusters, D features. ``...`` is any batch of independent problems, and broadcasts
among the arguments: ``x`` may lack it, so that restarts share one copy of the data.
"""

import torch
from torch import Tensor

from fuzzyext.backend import HAS_KERNELS, with_twin
from fuzzyext.ops import fcm_rules
from fuzzyext.ops.guards import refuse_tangents
from fuzzyext.ops.scalars import scalar, variant
from fuzzyext.reference import fcm as reference

_ops = torch.ops.fuzzyext
if HAS_KERNELS:
    fcm_rules.register()


@with_twin(reference.fcm_distances)
def fcm_distances(x: Tensor, centers: Tensor) -> Tensor:
    """Squared distances [..., N, K] from ``x`` [..., N, D] to ``centers`` [..., K, D].

    The result is at least float32, and has no gradient.
    """
    return _ops.fcm_distances.default(x, centers)


@with_twin(reference.fcm_memberships)
def fcm_memberships(x: Tensor, centers: Tensor, m: float) -> Tensor:
    """Memberships ``u``, proportional to ``|x - center| ** (-2 / (m - 1))``.

    Parameters
    ----------
    x : tensor of shape [..., N, D]
    centers : tensor of shape [..., K, D]
    m : float
        The fuzzifier, at least 1. At 1 a point belongs to its nearest centre.

    Returns
    -------
    tensor of shape [..., N, K]
        Rows sum to 1. A point on a centre belongs to it, is split evenly among equal centres,
        and has a zero gradient.
    """
    refuse_tangents(x, centers, m)
    op, m = variant("fcm_memberships", scalar(m, "m"))
    return op(x, centers, m)


@with_twin(reference.fcm_centers)
def fcm_centers(
    x: Tensor, memberships: Tensor, m: float, sample_weight: Tensor | None = None
) -> Tensor:
    """The means of ``x`` under the weights ``sample_weight * memberships ** m``.

    Parameters
    ----------
    x : tensor of shape [..., N, D]
    memberships : tensor of shape [..., N, K]
    m : float
    sample_weight : tensor of shape [..., N], optional

    Returns
    -------
    tensor of shape [..., K, D]
        Zero for a cluster with no weight. Differentiable in all three tensors.
    """
    refuse_tangents(x, memberships, m, sample_weight)
    op, m = variant("fcm_centers", scalar(m, "m"))
    return op(x, memberships, m, sample_weight)[0]


@with_twin(reference.fcm_step)
def fcm_step(
    x: Tensor, centers: Tensor, m: float, sample_weight: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """One iteration of fuzzy c-means, in one pass and with no N x K array. It has no gradient.

    Parameters
    ----------
    x : tensor of shape [..., N, D]
    centers : tensor of shape [..., K, D]
    m : float
        The fuzzifier, at least 1. At 1 this is a k-means iteration.
    sample_weight : tensor of shape [..., N], optional

    Returns
    -------
    centers : tensor of shape [..., K, D]
        A centre with no weight stays where it was.
    objective : tensor of shape [...]
        ``sum(w * u ** m * |x - center| ** 2)`` at the input centres, in at least float32.
    """
    op, m = variant("fcm_step", scalar(m, "m", constant=True))
    return op(x, centers, m, sample_weight)


@with_twin(reference.fcm_sums)
def fcm_sums(
    x: Tensor, centers: Tensor, m: float, sample_weight: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The float64 sums behind :func:`fcm_step`, which add up over chunks of the rows.

    Returns
    -------
    sums : tensor of shape [..., K, D]
        Of ``w * u ** m * x``.
    totals : tensor of shape [..., K]
        Of ``w * u ** m``.
    objective : tensor of shape [...]
    """
    op, m = variant("fcm_sums", scalar(m, "m", constant=True))
    return op(x, centers, m, sample_weight)
