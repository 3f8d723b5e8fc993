"""Muon: momentum for weight matrices, with every direction of a step at about the same length."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fuzzyext.deep.learner import Plan
from fuzzyext.deep.optimizer import Optimizer
from fuzzyext.images.precision import has_bfloat16

MOMENTUM = 0.8
RATE = 10  # times AdamW's
NEWTON_SCHULZ = [(3.4445, -4.7750, 2.0315)] * 3  # the coefficients of Jordan and others (2024)


class Muon(Optimizer):
    """Steps ``matrices`` with Muon, and the other parameters with AdamW.

    ``torch.optim.Muon`` takes no convolutions. Each matrix is held at rows of unit length on
    average, so that the rate alone says how far it turns.
    """

    def __init__(self, parameters: list[Tensor], plan: Plan, matrices: Sequence[Tensor]) -> None:
        super().__init__(parameters, plan)
        self.is_matrix = [any(p is matrix for matrix in matrices) for p in parameters]
        self.dtype = torch.bfloat16 if has_bfloat16(parameters[0].device) else torch.float32

    def step(self, grads: tuple[Tensor | None, ...], rate: Tensor) -> None:
        others: list[Tensor | None] = []
        for weight, grad, mean, is_matrix in zip(
            self.parameters, grads, self.means, self.is_matrix, strict=True
        ):
            others.append(None if is_matrix else grad)
            if is_matrix and grad is not None:
                ahead = grad.lerp(mean.lerp_(grad, 1 - MOMENTUM), MOMENTUM).movedim(1, -1)
                turn = orthogonalized(ahead.flatten(1).to(self.dtype)).view(ahead.shape)
                weight.mul_(len(weight) ** 0.5 / weight.norm())
                weight.addcmul_(turn.movedim(-1, 1), rate, value=-RATE)
        super().step(tuple(others), rate)


def orthogonalized(x: Tensor) -> Tensor:
    """A matrix with the singular vectors of ``x``, and its larger singular values near 1."""
    if len(x) > x.shape[1]:
        return orthogonalized(x.T).T.contiguous()
    x = x / (x.norm() + 1e-12)
    for a, b, c in NEWTON_SCHULZ:
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
