"""Exact nearest neighbours in plain PyTorch."""

import torch
from torch import Tensor

BLOCK_VALUES = 2**22


@torch.no_grad()
def nearest_neighbors(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Twin of :func:`fuzzyext.ops.nearest_neighbors`.

    A float64 product, which neither TF32 nor autocast touches, picks the points to measure.
    """
    if queries.dim() != 2 or points.shape[1:] != queries.shape[1:]:
        shapes = f"{list(queries.shape)} and {list(points.shape)}"
        raise ValueError(f"queries and points must have shapes [N, D] and [M, D], not {shapes}")
    if not 0 <= k <= len(points):
        raise ValueError(f"k must be from 0 to the number of points, {len(points)}, not {k}")
    dtype = torch.float64 if torch.float64 in (queries.dtype, points.dtype) else torch.float32
    queries, points = queries.to(dtype), points.to(dtype)
    distances = queries.new_empty(len(queries), k)
    indices = torch.empty_like(distances, dtype=torch.int64)
    if not distances.numel():
        return distances, indices

    center = points.double().nan_to_num(0, 0, 0).mean(0)
    centered = points - center
    squares = centered.square().sum(1)
    for rows in _blocks(torch.arange(len(queries), device=queries.device), len(points)):
        candidates = _candidates(queries[rows] - center, centered, squares, k)
        size = candidates.shape[1] * points.shape[1]
        for part, chosen in zip(_blocks(rows, size), _blocks(candidates, size), strict=True):
            found = (points[chosen] - queries[part, None]).square_().sum(2)
            found, order = found.sort(stable=True)
            distances[part], indices[part] = found[:, :k], chosen.gather(1, order[:, :k])
    return distances, indices


def _blocks(rows: Tensor, values_per_row: int) -> tuple[Tensor, ...]:
    return rows.split(max(BLOCK_VALUES // max(values_per_row, 1), 1))


def _candidates(queries: Tensor, points: Tensor, squares: Tensor, k: int) -> Tensor:
    """For each query, in rising order, every point that is as near as its k-th but for rounding."""
    own = queries.square().sum(1, keepdim=True)
    rough = torch.addmm(squares, queries, points.T, alpha=-2)
    values, indices = rough.topk(min(k + 4, len(points)), largest=False)
    kth = values[:, k - 1, None]
    limit = kth + 1e-5 * (kth + own).abs() + 1e-12 * own + 1e-37
    if not (values[:, -1:] > limit).all():
        count = len(points) - int((rough > limit).sum(1).min())
        indices = rough.topk(count, largest=False).indices
    return indices.sort().values
