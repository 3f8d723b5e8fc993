"""Pretraining, then rounds of a new partition and joint steps."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm.auto import tqdm

from fuzzyext import records
from fuzzyext.checkpoint import Checkpoint
from fuzzyext.deep.clustering import Clustering
from fuzzyext.deep.learner import Embedded, Learner
from fuzzyext.deep.replay import replayed
from fuzzyext.deep.trainer import Trainer
from fuzzyext.ops import fcm_memberships, fcm_sums
from fuzzyext.spectral.partition import Partitioner
from fuzzyext.validity.choice import Choice

WATCH_EVERY = 50  # steps between looks at the loss, the callback and the checkpoint
SUREST = 1 - 1e-6


class Progress(NamedTuple):
    """What a ``callback`` receives during ``fit``."""

    step: int
    stage: str  # "pretrain" or "joint"
    loss: float  # the mean since the last call
    rows: np.ndarray  # of the training data; all of them unless the data is large
    labels: Callable[[], np.ndarray]  # clusters those rows now; training does not notice
    last: bool  # whether this step ends pretraining or a joint round


def no_history() -> dict[str, list[Any]]:
    return {name: [] for name in ("step", "loss", "round_step", "core_sizes", "objective")}


class Loop:
    """Trains a learner. Its first partition of the sampled rows also settles K, as ``choice``."""

    def __init__(
        self,
        learner: Learner,
        rows: np.ndarray,
        candidates: list[int],
        clustering: Clustering,
        seed: int,
    ) -> None:
        self.learner, self.rows, self.candidates = learner, rows, candidates
        self.clustering, self.seed = clustering, seed
        self.trainer = Trainer(learner, seed)
        self.step, self.total = 0, len(self.trainer.losses)
        self.device = self.trainer.index.device
        self.targets: Any = None
        self.choice: Choice | None = None
        self.rounds = no_history()

    def state(self) -> dict[str, Any]:
        names = ("seed", "step", "targets", "choice", "rounds")
        return {"tensors": self.trainer.state(), **{name: getattr(self, name) for name in names}}

    def restore(self, state: dict[str, Any]) -> None:
        for name, tensor in self.trainer.state().items():
            tensor.copy_(state["tensors"][name])
        self.step, self.rounds = state["step"], state["rounds"]
        if state["targets"]:
            targets = records.restored(self.learner.targets_type, state["targets"], "targets")
            self.targets = records.moved(targets, self.device)
            self.choice = Choice(**state["choice"])

    def run(
        self, bar: tqdm, checkpoint: Checkpoint | None, callback: Callable[[Progress], None] | None
    ) -> Embedded:
        """Train to the end, and embed the sampled rows."""
        plan = self.learner.plan
        rounds = min(plan.rounds, plan.joint_steps)
        ends = [plan.pretrain_steps + plan.joint_steps * (i + 1) // rounds for i in range(rounds)]
        for index, end in enumerate([plan.pretrain_steps, *ends]):
            stage = "joint" if index else "pretrain"
            bar.set_description(stage, refresh=False)
            if index > len(self.rounds["round_step"]):
                self._begin_round()
            step = functools.partial(self.trainer.step, self.targets)
            advance = replayed(step, self.device)
            while self.step < end:
                loss = self._advance(advance, min(WATCH_EVERY, end - self.step), bar)
                if checkpoint and (checkpoint.is_due() or self.step == end):
                    checkpoint.save(self.state())
                if callback:
                    callback(
                        Progress(self.step, stage, loss, self.rows, self._peek, self.step == end)
                    )
        bar.set_description("cluster")
        return self._embed()

    def history(self) -> dict[str, list[Any]]:
        steps = list(range(1, self.step + 1))
        return self.rounds | {"step": steps, "loss": self.trainer.losses.tolist()}

    def _advance(self, advance: Callable[[], None], count: int, bar: tqdm) -> float:
        """Take ``count`` steps and return their mean loss."""
        for _ in range(count):
            advance()
            bar.update()
        self.step += count
        loss = self.trainer.losses[self.step - count : self.step].mean().item()
        if not np.isfinite(loss):
            raise FloatingPointError(
                f"the loss is not finite by step {self.step}: the learning rate may be too high, "
                "or unscaled values too large"
            )
        bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
        return loss

    def _begin_round(self) -> None:
        embedded = self._embed()
        partitioner = Partitioner(embedded.embedding, self.seed)
        self.choice = self.choice or partitioner.choose(self.candidates)
        partition, _, trusted = self.clustering.guided(partitioner, self.choice.k)
        fcm = partition.coordinates, partition.centers, self.learner.m
        # Known samples are surer than all others, and so come first in their core sets.
        memberships = fcm_memberships(*fcm).clamp_(max=SUREST if len(trusted) else 1)
        memberships[trusted] = torch.eye(self.choice.k)[partition.labels[trusted]]
        targets = self.learner.targets(embedded, partition, memberships)
        self.targets = records.moved(targets, self.device)
        sizes = torch.bincount(targets.cores + 1, minlength=self.choice.k + 1)
        self.rounds["round_step"].append(self.step)
        self.rounds["core_sizes"].append(sizes[1:].tolist())
        self.rounds["objective"].append(float(fcm_sums(*fcm)[2]))

    def _embed(self) -> Embedded:
        embedded = self.learner.embed(self.trainer.average)
        if not embedded.embedding.sum().isfinite():
            raise FloatingPointError(f"the embedding is not finite at step {self.step}")
        return embedded

    def _peek(self) -> np.ndarray:
        partitioner = Partitioner(self._embed().embedding, self.seed)
        choice = self.choice or partitioner.choose(self.candidates)
        return self.clustering.labels(partitioner, choice.k).numpy()
