"""Exact nearest neighbours."""

import torch
from torch import Tensor

from fuzzyext.backend import HAS_KERNELS, with_twin
from fuzzyext.ops.guards import require_one_device
from fuzzyext.reference import neighbors as reference


@with_twin(reference.nearest_neighbors)
def nearest_neighbors(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k nearest points of each query. The result has no gradient.

    Parameters
    ----------
    queries : Tensor [N, D]
    points : Tensor [M, D]
        Float64 runs on the twin.
    k : int
        At most M.

    Returns
    -------
    distances : Tensor [N, k]
        Sums of squared differences, in rising order with NaN last. Half precision gives float32.
    indices : int64 Tensor [N, k]
        Of points at one distance, the earlier comes first.
    """
    if torch.float64 in (queries.dtype, points.dtype):
        return reference.nearest_neighbors(queries, points, k)
    inputs = (x.detach().float() if x.is_floating_point() else x for x in (queries, points))
    return torch.ops.fuzzyext.nearest_neighbors.default(*inputs, k)


if HAS_KERNELS:

    @torch.library.register_fake("fuzzyext::nearest_neighbors")
    def _(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
        require_one_device(queries, points)
        shape = queries.shape[0], k
        return queries.new_empty(shape), queries.new_empty(shape, dtype=torch.int64)
