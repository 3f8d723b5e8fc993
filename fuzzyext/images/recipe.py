"""Chooses the length of training and the optimiser's rates."""

from dataclasses import dataclass

import torch

from fuzzyext.deep.learner import Plan

ROUNDS = 4
WARM_UP = 20
MIN_STEPS = 100
JOINT_RATE = 1 / 2  # of the pretraining rate
LONG = 4  # the factor of preset="long"


@dataclass(frozen=True)
class Recipe:
    """The defaults of one kind of network."""

    batch_size: int
    learning_rate: float
    temperature: float
    reconstruction_weight: float
    epochs: int  # of pretraining, within MIN_STEPS and max_steps
    max_steps: int
    joint_share: float  # joint steps for each pretraining step

    def steps(self, n_samples: int, batch_size: int, is_long: bool) -> tuple[int, int]:
        """The default numbers of pretraining and joint steps."""
        pretrain = min(max(self.epochs * n_samples // batch_size, MIN_STEPS), self.max_steps)
        pretrain *= LONG if is_long else 1
        return pretrain, round(self.joint_share * pretrain)


RECIPES = {
    "small": Recipe(128, 6e-3, 0.3, 10.0, 30, 800, 0.6),
    "photo": Recipe(128, 6e-3, 0.3, 1.0, 50, 2_000, 0.5),
    "residual": Recipe(512, 3e-3, 0.4, 1.0, 75, 7_500, 0.2),
    "paper": Recipe(128, 1e-4, 0.3, 1.0, 100, 2_000, 1.0),
    "features": Recipe(256, 3e-3, 0.3, 1.0, 15, 300, 1.0),
}


def make_plan(pretrain_steps: int, joint_steps: int, rate: float, paper: bool) -> Plan:
    """RMSprop at a constant rate as in the paper, or AdamW with a linear decay in each stage."""
    if paper:
        rates = torch.full((pretrain_steps + joint_steps,), rate)
        return Plan(pretrain_steps, joint_steps, ROUNDS, rates, weight_decay=0.0, rmsprop=True)
    rates = rate * torch.cat([_decay(pretrain_steps), JOINT_RATE * _decay(joint_steps)])
    return Plan(pretrain_steps, joint_steps, ROUNDS, rates)


def _decay(count: int) -> torch.Tensor:
    steps = torch.arange(count)
    return torch.minimum((steps + 1) / WARM_UP, 1 - steps / count)
