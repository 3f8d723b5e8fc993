"""AdamW and RMSprop as one fused call, with all state in tensors."""

import torch
from torch import Tensor

from fuzzyext.deep.learner import Plan


class Optimizer:
    """``torch.optim``'s fused kernel without its wrapper, which takes over a second to import.

    RMSprop is Adam with no momentum and no bias correction, which a high step count turns off.
    """

    def __init__(self, parameters: list[Tensor], plan: Plan) -> None:
        self.parameters, self.weight_decay = parameters, plan.weight_decay
        self.betas = (0.0, 0.99) if plan.rmsprop else (0.9, 0.999)
        self.count = parameters[0].new_full((), 1e6 if plan.rmsprop else 0)
        self.means = [torch.zeros_like(p) for p in parameters]
        self.squares = [torch.zeros_like(p) for p in parameters]

    def state(self) -> list[Tensor]:
        return [self.count, *self.means, *self.squares]

    def step(self, grads: tuple[Tensor | None, ...], rate: Tensor) -> None:
        """Update the parameters that have a gradient."""
        rows = [
            # The kernel walks raw memory, so a gradient must be laid out like its parameter.
            (p, g if g.stride() == p.stride() else torch.empty_like(p).copy_(g), mean, square)
            for p, g, mean, square in zip(
                self.parameters, grads, self.means, self.squares, strict=True
            )
            if g is not None
        ]
        parameters, gradients, means, squares = map(list, zip(*rows, strict=True))
        self.count += 1
        torch._fused_adamw_(
            parameters,
            gradients,
            means,
            squares,
            [],
            [self.count] * len(rows),
            lr=rate,
            beta1=self.betas[0],
            beta2=self.betas[1],
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
