"""The two presets: how FCACC trains by default, and how its paper does."""

import math
from typing import NamedTuple

import torch

from fuzzyext.deep.learner import Plan

WARM_UP_STEPS = 20
AVERAGING = 0.02


class Recipe(NamedTuple):
    pretrain_steps: int
    joint_steps: int
    rounds: int
    learning_rate: float
    joint_rate: float  # as a share of the learning rate
    window: int  # the views lie within this many steps
    blocks: int
    dropout: float
    alpha: float
    m: float  # of the memberships that guide the joint stage
    paper: bool

    def plan(self) -> Plan:
        count = torch.arange(1, self.pretrain_steps + self.joint_steps + 1)
        rates = self.learning_rate * torch.where(count > self.pretrain_steps, self.joint_rate, 1)
        averaging = 1 / count
        if not self.paper:
            rates *= (count / WARM_UP_STEPS).clamp(max=1)
            averaging.clamp_(min=AVERAGING)
        return Plan(self.pretrain_steps, self.joint_steps, self.rounds, rates, averaging)


def default_recipe(longest: int) -> Recipe:
    """Its cost depends on neither the number of series nor their length."""
    window = min(longest, 128)
    return Recipe(
        pretrain_steps=200,
        joint_steps=30,
        rounds=1,
        learning_rate=3e-3,
        joint_rate=0.5,
        window=window,
        blocks=max(math.ceil(math.log2(window)), 1),
        dropout=0.0,
        alpha=2.0,
        m=1.25,  # at 1.5, few series are sure enough for a core set
        paper=False,
    )


def paper_recipe(longest: int, steps_per_epoch: int, m: float) -> Recipe:
    return Recipe(
        pretrain_steps=100 * steps_per_epoch,
        joint_steps=30 * steps_per_epoch,
        rounds=30,
        learning_rate=1e-3,
        joint_rate=0.1,
        window=min(longest, 3_000),
        blocks=11,
        dropout=0.2,
        alpha=0.2,
        m=m,
        paper=True,
    )
