"""Clusters that are each one centre."""

from typing import Annotated, NamedTuple

from torch import Tensor

from fuzzyext.ops import fcm_distances, fcm_memberships, fcm_sums

# A cluster with under this share of the mean size is a handful of outliers, not a group.
STRAY_SHARE = 0.02


class Centers(NamedTuple):
    """Memberships by the FCM formula, and outlier scores by the distance to the nearest group."""

    centers: Annotated[Tensor, "K D"]
    sizes: Annotated[Tensor, "K", int]  # the samples behind each centre
    is_group: Annotated[Tensor, "K", bool]

    def memberships(self, points: Tensor, m: float) -> Tensor:
        return fcm_memberships(points, self.centers.to(points.dtype), m)

    def assess(self, points: Tensor, m: float) -> tuple[Tensor, Tensor]:
        distances = fcm_distances(points, self.centers[self.is_group].to(points.dtype))
        return self.memberships(points, m), distances.amin(1).sqrt_().neg_()

    def objective(self, points: Tensor, m: float, weights: Tensor | None) -> Tensor:
        return fcm_sums(points, self.centers.to(points.dtype), m, weights)[2]


def real_groups(sizes: Tensor) -> Tensor:
    """Which clusters count for outlier scores. A far outlier wins a cluster, and must not score
    well for it. ``sizes`` may be weights, in which a single sample has 1."""
    return sizes >= min(max(STRAY_SHARE * float(sizes.double().mean()), 2), float(sizes.max()))
