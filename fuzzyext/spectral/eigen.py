"""The leading eigenvectors of a symmetric matrix whose eigenvalues lie in [-1, 1]."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from fuzzyext.threads import on_one_thread

DENSE_LIMIT = 200
MAX_ROUNDS = 30
TOLERANCE = 1e-3  # of the residuals
GAIN = 7.6  # the logarithm of twice the growth of the leading eigenvector in one round
MAX_DEGREE = 60


def leading_eigenpairs(
    times: Callable[[Tensor], Tensor], size: int, count: int, seed: int
) -> tuple[Tensor, Tensor]:
    """The ``count`` largest eigenvalues, descending, and their vectors [size, count].

    ``times`` multiplies by the matrix. This is Chebyshev-filtered subspace iteration. Unlike
    Lanczos, it finds every copy of a repeated eigenvalue, which is what well-separated groups give.
    """
    width = count + max(count // 2, 8)
    if size <= max(DENSE_LIMIT, 3 * width):
        values, vectors = on_one_thread(torch.linalg.eigh, times(torch.eye(size)))
        return values.flip(0)[:count], vectors.flip(1)[:, :count]
    vectors = torch.randn(size, width, generator=torch.Generator().manual_seed(seed))
    floor = 0.5
    for _ in range(MAX_ROUNDS):
        basis = on_one_thread(torch.linalg.qr, _filtered(times, vectors, floor)).Q.contiguous()
        image = times(basis)
        values, rotation = on_one_thread(torch.linalg.eigh, basis.T @ image)
        vectors, floor = basis @ rotation, max(float(values[0]), -0.5)
        residual = (image @ rotation - vectors * values)[:, -count:]
        if residual.square().sum(0).max() < TOLERANCE**2:
            break
    return values.flip(0)[:count], vectors.flip(1)[:, :count]


def _filtered(times: Callable[[Tensor], Tensor], x: Tensor, floor: float) -> Tensor:
    """Apply a polynomial that is small below ``floor`` and about 1,000 at eigenvalue 1."""
    middle, radius = (floor - 1) / 2, (floor + 1) / 2
    degree = min(int(GAIN / math.acosh(max((1 - middle) / radius, 1.001))), MAX_DEGREE)
    before, now = x, times(x).sub_(x, alpha=middle).div_(radius)
    for _ in range(degree - 1):
        after = times(now).sub_(now, alpha=middle).mul_(2 / radius).sub_(before)
        before, now = now, after
    return now
