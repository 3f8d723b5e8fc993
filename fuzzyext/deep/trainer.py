"""One optimisation step, and the tensors that carry training from step to step."""

import copy
from typing import Any

import torch
from torch import Tensor

from fuzzyext.backend import repeatable_convolutions
from fuzzyext.deep.learner import Learner
from fuzzyext.deep.optimizer import Optimizer

SEEDS_PER_STEP = 64  # the contrastive loss takes one for each level


class Trainer:
    """Steps a learner. Nothing in a step reads a value on the host."""

    def __init__(self, learner: Learner, seed: int) -> None:
        self.learner, plan = learner, learner.plan
        self.parameters: list[Tensor] = list(learner.network.parameters())
        self.optimizer = (learner.optimizer or Optimizer)(self.parameters, plan)
        self._average = copy.deepcopy(learner.network).requires_grad_(False).eval()
        self.weights, self.averages = _floats(learner.network), _floats(self._average)

        device = self.parameters[0].device
        steps = torch.arange(plan.pretrain_steps + plan.joint_steps, device=device)
        self.seeds = (seed % 2**31 << 32) + SEEDS_PER_STEP * steps
        averaging = torch.ones(len(steps)) if plan.averaging is None else plan.averaging
        self.schedule = torch.stack([plan.rates, averaging], 1).to(device, torch.float32)
        self.losses = torch.zeros(len(steps), device=device)
        self.index = torch.zeros(1, dtype=torch.int64, device=device)

    @property
    def average(self) -> torch.nn.Module:
        """The running average of the network in eval mode; its copy if the plan has none."""
        if self.learner.plan.averaging is None:
            self._average.load_state_dict(self.learner.network.state_dict())
        return self._average

    def step(self, targets: Any) -> None:
        rate, averaging = self.schedule.index_select(0, self.index)[0]
        with torch.enable_grad(), repeatable_convolutions(self.index.device):
            loss = self.learner.loss(self.seeds.index_select(0, self.index)[0], targets)
            grads = torch.autograd.grad(loss, self.parameters, allow_unused=True)
        self.optimizer.step(grads, rate)
        if self.learner.plan.averaging is not None:
            for average, weight in zip(self.averages, self.weights, strict=True):
                average.lerp_(weight, averaging)
        self.losses.index_copy_(0, self.index, loss.float()[None])
        self.index += 1

    def state(self) -> dict[str, Tensor]:
        """The live tensors. Copying into them resumes training."""
        tensors = [*self.weights, *self.averages, *self.optimizer.state(), self.losses, self.index]
        return {str(position): tensor for position, tensor in enumerate(tensors)}


def _floats(network: torch.nn.Module) -> list[Tensor]:
    return [x for x in network.state_dict().values() if x.is_floating_point()]
