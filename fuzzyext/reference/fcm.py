"""Fuzzy c-means in plain PyTorch: the twins of the ``fcm_*`` ops.

N samples, K clusters, D features; ``...`` is any batch of independent problems. Unlike the
kernels, the twins hold N x K arrays and leave the checks of shapes and dtypes to torch.
"""

import torch
from torch import Tensor

# An expanded square below this share of |x|^2 + |c|^2 has lost its digits.
CANCELLATION = 1e-3
# Rows that one matrix product adds up; the blocks are added in float64.
BLOCK = 8192


@torch.no_grad()
def fcm_distances(x: Tensor, centers: Tensor) -> Tensor:
    """Twin of :func:`fuzzyext.ops.fcm_distances`."""
    with torch.autocast(x.device.type, enabled=False):
        return _squared_distances(_widen(x), _widen(centers))[0]


def fcm_memberships(x: Tensor, centers: Tensor, m: float) -> Tensor:
    """Twin of :func:`fuzzyext.ops.fcm_memberships`."""
    with torch.autocast(x.device.type, enabled=False):
        distances, _, _ = _squared_distances(_widen(x), _widen(centers))
        memberships = _memberships(distances, m)
    return _narrow(memberships, x)


def fcm_centers(
    x: Tensor, memberships: Tensor, m: float, sample_weight: Tensor | None = None
) -> Tensor:
    """Twin of :func:`fuzzyext.ops.fcm_centers`."""
    with torch.autocast(x.device.type, enabled=False):
        weights = _weighted(_widen(memberships) ** _checked(m), sample_weight)  # [..., N, K]
        totals = weights.sum(-2).unsqueeze(-1)  # [..., K, 1]
        centers = _product(weights, _widen(x)) / torch.where(totals == 0, torch.inf, totals)
    return _narrow(centers, x)


@torch.no_grad()
def fcm_sums(
    x: Tensor, centers: Tensor, m: float, sample_weight: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Twin of :func:`fuzzyext.ops.fcm_sums`."""
    with torch.autocast(x.device.type, enabled=False):
        distances, shifted, shift = _squared_distances(_widen(x), _widen(centers))
        weights = _weighted(_memberships(distances, m).pow_(m), sample_weight)  # [..., N, K]
        totals = weights.sum(-2).double()  # [..., K]
        sums = _product(weights, shifted) + totals.unsqueeze(-1) * shift  # [..., K, D]
        objective = (weights * distances).sum((-2, -1)).double()
        return sums, totals, objective


@torch.no_grad()
def fcm_step(
    x: Tensor, centers: Tensor, m: float, sample_weight: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Twin of :func:`fuzzyext.ops.fcm_step`."""
    sums, totals, objective = fcm_sums(x, centers, m, sample_weight)
    totals = totals.unsqueeze(-1)
    moved = torch.where(totals == 0, centers, sums / totals)
    return _narrow(moved, x), objective.to(torch.promote_types(x.dtype, torch.float32))


def _checked(m: float) -> float:
    if not 1 <= m < torch.inf:
        raise ValueError(f"m must be a finite number of at least 1, not {m}")
    return m


def _widen(values: Tensor) -> Tensor:
    """Half precision is computed in float32."""
    return values.float() if values.dtype in (torch.float16, torch.bfloat16) else values


def _narrow(result: Tensor, x: Tensor) -> Tensor:
    """A result has the dtype of ``x``, but under autocast at least float32."""
    if torch.is_autocast_enabled(x.device.type):
        return result.to(torch.promote_types(x.dtype, torch.float32))
    return result.to(x.dtype)


def _squared_distances(x: Tensor, centers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the distances [..., N, K], ``x - shift`` and the shift [..., 1, D]."""
    shift = centers.detach().median(-2, keepdim=True).values
    points, means = x - shift, centers - shift
    if torch.compiler.is_compiling() and not (points.requires_grad or means.requires_grad):
        # This fuses into one loop and no shape depends on the data, but its gradient is slow.
        return (x.unsqueeze(-2) - centers.unsqueeze(-3)).square().sum(-1), points, shift
    norms = _squared_norms(points).unsqueeze(-1) + _squared_norms(means).unsqueeze(-2)
    distances = (points @ (-2 * means).mT).add_(norms)

    lost = torch.nonzero(distances < norms.mul_(CANCELLATION), as_tuple=True)
    *problem, row, cluster = lost
    batch = distances.shape[:-2]
    lost_points = x.expand(*batch, -1, -1)[(*problem, row)]
    lost_centers = centers.expand(*batch, -1, -1)[(*problem, cluster)]
    distances.index_put_(lost, (lost_points - lost_centers).square().sum(-1))
    return distances, points, shift


def _squared_norms(rows: Tensor) -> Tensor:
    if rows.requires_grad:  # a norm has no second derivative at zero
        return rows.square().sum(-1)
    return torch.linalg.vector_norm(rows, dim=-1).square_()  # with no copy of the rows


def _memberships(distances: Tensor, m: float) -> Tensor:
    nearest = distances.detach().amin(-1, keepdim=True)
    if _checked(m) == 1:
        affinity = (distances == nearest) + 0 * distances  # a zero gradient, and NaN stays NaN
    elif distances.requires_grad:
        on_center = nearest == 0  # these rows get a zero gradient in place of 0 / 0
        ratio = nearest.masked_fill(on_center, 1) / distances.masked_fill(on_center, 1)
        affinity = torch.where(on_center, distances == 0, ratio ** (1 / (m - 1)))
    else:
        affinity = (nearest / distances).masked_fill_(distances == 0, 1).pow_(1 / (m - 1))
        return affinity.div_(affinity.sum(-1, keepdim=True))
    return affinity / affinity.sum(-1, keepdim=True)


def _product(weights: Tensor, x: Tensor) -> Tensor:
    """``weights.mT @ x`` [..., K, D] in float64."""
    whole = x.shape[-2] // BLOCK * BLOCK
    if whole == 0:
        return (weights.mT @ x).double()
    sizes = [whole, x.shape[-2] - whole]
    (weights, last_weights), (x, last_x) = weights.split(sizes, -2), x.split(sizes, -2)
    blocks = weights.unflatten(-2, (-1, BLOCK)).mT @ x.unflatten(-2, (-1, BLOCK))
    return blocks.sum(-3, dtype=torch.float64) + last_weights.mT @ last_x


def _weighted(weights: Tensor, sample_weight: Tensor | None) -> Tensor:
    if sample_weight is None:
        return weights
    return weights * sample_weight.to(weights.dtype).unsqueeze(-1)
