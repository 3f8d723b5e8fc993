"""AdamW and RMSprop, with all state in tensors."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from fuzzyext.deep.learner import Plan


class Optimizer:
    """Calls the function behind ``torch.optim.AdamW``, which takes over a second to construct.

    RMSprop is Adam with no momentum, so late in its run that the bias correction has died away.
    """

    def __init__(self, parameters: list[Tensor], plan: Plan) -> None:
        self.parameters, self.decay = parameters, plan.weight_decay
        self.betas = (0.0, 0.99) if plan.rmsprop else (0.9, 0.999)
        self.counts = parameters[0].new_full((len(parameters),), 1e6 if plan.rmsprop else 0)
        self.means = [torch.zeros_like(p) for p in parameters]
        self.squares = [torch.zeros_like(p) for p in parameters]
        self.columns = self.means, self.squares, self.counts.unbind()

    def state(self) -> list[Tensor]:
        return [self.counts, *self.means, *self.squares]

    def step(self, grads: tuple[Tensor | None, ...], rate: Tensor) -> None:
        """Update the parameters that have a gradient."""
        rows = [
            # The fused kernel walks raw memory, so a gradient must be laid out like its parameter.
            (p, g if g.stride() == p.stride() else torch.empty_like(p).copy_(g), *state)
            for p, g, *state in zip(self.parameters, grads, *self.columns, strict=True)
            if g is not None
        ]
        parameters, gradients, means, squares, counts = map(list, zip(*rows, strict=True))
        options: dict[str, Any] = {"fused": True, "amsgrad": False, "maximize": False, "eps": 1e-8}
        options |= {"beta1": self.betas[0], "beta2": self.betas[1], "weight_decay": self.decay}
        adamw(parameters, gradients, means, squares, [], counts, lr=rate, **options)
