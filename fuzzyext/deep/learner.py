"""What a method supplies to the training loop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from fuzzyext.spectral.space import Clusters, Space

Targets = dict[str, Tensor]


@dataclass(frozen=True)
class Plan:
    """The length of each stage and the optimiser's settings."""

    pretrain_steps: int
    joint_steps: int
    rounds: int  # the joint steps are split evenly among these
    rates: Tensor  # the learning rate of every step
    averaging: Tensor | None = None  # per step, how far the average moves to the weights
    weight_decay: float = 0.01
    rmsprop: bool = False  # in place of AdamW


class Learner(ABC):
    """A network, the data it trains on, and its loss. All tensors are on one device."""

    network: nn.Module
    plan: Plan

    @abstractmethod
    def loss(self, seed: Tensor, targets: Targets | None) -> Tensor:
        """Draw one batch and return its loss. ``targets`` is None in pretraining.

        All randomness follows from ``seed``, an int64 scalar that grows by 64 each step. On a GPU
        this is captured in a CUDA graph, so it must not read values on the host.
        """

    @abstractmethod
    def describe(self, network: nn.Module) -> tuple[dict[str, Any], Tensor]:
        """Return all that the estimator needs to embed with ``network``, which is in eval mode,
        and the embedding [n, D] of the sampled rows."""

    @abstractmethod
    def targets(self, clusters: Clusters) -> Targets:
        """What the loss needs for one round. ``"cores"`` [n] holds core labels, -1 for none."""

    def partition(self, space: Space, n_clusters: int, m: float | str) -> Clusters:
        """Cluster the sampled rows."""
        return space.partition(n_clusters, m)
