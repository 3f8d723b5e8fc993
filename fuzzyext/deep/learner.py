"""What a method supplies to the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn

from fuzzyext.spectral.partition import Partition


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


class Embedded(NamedTuple):
    """The sampled rows under one state of the network."""

    encoder: Any  # a record of all that it takes to embed other samples
    embedding: Tensor  # [n, D]
    codes: Any  # [n, Z]: the network's own output, on which the clustering loss acts


class Learner(ABC):
    """A network, the data it trains on, and its loss. All tensors are on one device."""

    network: nn.Module
    plan: Plan
    m: float  # of the memberships that guide the joint stage
    targets_type: type  # a record with ``cores`` [n]: core labels, -1 for none
    optimizer: Callable[[list[Tensor], Plan], Any] | None = None  # in place of the default one

    @abstractmethod
    def loss(self, seed: Tensor, targets: Any) -> Tensor:
        """Draw one batch and return its loss. ``targets`` is None in pretraining.

        All randomness follows from ``seed``, an int64 scalar that grows by 64 each step. On a GPU
        this is captured in a CUDA graph, so it must not read values on the host.
        """

    @abstractmethod
    def embed(self, network: Any) -> Embedded:
        """Embed the sampled rows with ``network``, which is in eval mode."""

    @abstractmethod
    def targets(self, embedded: Embedded, partition: Partition, memberships: Tensor) -> Any:
        """What the loss needs for one round. The last two arguments are on the CPU."""
