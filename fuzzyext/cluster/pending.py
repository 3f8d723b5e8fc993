"""The FCM ops, on their twins until the kernels are registered."""

from torch import Tensor

from fuzzyext.reference.fcm import _squared_distances, fcm_memberships, fcm_sums

__all__ = ["fcm_distances", "fcm_memberships", "fcm_sums"]


def fcm_distances(x: Tensor, centers: Tensor) -> Tensor:
    return _squared_distances(x, centers)[0]
