"""Pretraining, then rounds of a new partition and joint steps."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm.auto import tqdm

from fuzzyext.checkpoint import Checkpoint
from fuzzyext.deep.learner import Learner, Targets
from fuzzyext.deep.replay import replayed
from fuzzyext.deep.trainer import Trainer
from fuzzyext.spectral.space import Clusters, Space

WATCH_EVERY = 50  # steps between looks at the loss, the callback and the checkpoint


class Progress(NamedTuple):
    """What a ``callback`` receives during ``fit``."""

    step: int
    stage: str  # "pretrain" or "joint"
    loss: float  # the mean since the last call
    rows: np.ndarray  # of the training data; all of them unless the data is large
    labels: Callable[[], np.ndarray]  # clusters those rows now; training does not notice
    last: bool  # whether this step ends pretraining or a joint round


class Loop:
    """Trains a learner and partitions its sampled rows."""

    def __init__(
        self, learner: Learner, rows: np.ndarray, candidates: list[int], m: float | str, seed: int
    ) -> None:
        self.learner, self.rows, self.candidates = learner, rows, candidates
        self.m, self.seed = m, seed
        self.trainer = Trainer(learner, seed)
        self.step = 0
        self.targets: Targets | None = None
        self.k_scores: dict[int, float] = {}
        self.rounds: dict[str, list[Any]] = {"round_step": [], "core_sizes": [], "objective": []}

    def state(self) -> dict[str, Any]:
        names = ("seed", "step", "targets", "candidates", "k_scores", "rounds")
        return {"tensors": self.trainer.state(), **{name: getattr(self, name) for name in names}}

    def restore(self, state: dict[str, Any]) -> None:
        for name, tensor in self.trainer.state().items():
            tensor.copy_(state["tensors"][name])
        vars(self).update({name: value for name, value in state.items() if name != "tensors"})
        device = self.trainer.index.device
        self.targets = self.targets and {n: x.to(device) for n, x in self.targets.items()}

    def run(
        self, bar: tqdm, checkpoint: Checkpoint | None, callback: Callable[[Progress], None] | None
    ) -> tuple[dict[str, Any], Clusters]:
        """Train to the end. Returns the learner's description and the final partition."""
        plan = self.learner.plan
        rounds = min(plan.rounds, plan.joint_steps)
        ends = [plan.pretrain_steps + plan.joint_steps * (i + 1) // rounds for i in range(rounds)]
        for index, end in enumerate([plan.pretrain_steps, *ends]):
            stage = "joint" if index else "pretrain"
            bar.set_description(stage, refresh=False)
            if index > len(self.rounds["round_step"]):
                self._begin_round()
            step = functools.partial(self.trainer.step, self.targets)
            advance = replayed(step, self.trainer.index.device)
            while self.step < end:
                loss = self._advance(advance, min(WATCH_EVERY, end - self.step), bar)
                if checkpoint and (checkpoint.is_due() or self.step == end):
                    checkpoint.save(self.state())
                if callback:
                    callback(
                        Progress(self.step, stage, loss, self.rows, self._peek, self.step == end)
                    )
        bar.set_description("cluster")
        return self._partition()

    def history(self) -> dict[str, list[Any]]:
        steps = list(range(1, self.step + 1))
        return {"step": steps, "loss": self.trainer.losses.tolist(), **self.rounds}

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
        _, clusters = self._partition()
        self.targets = self.learner.targets(clusters)
        sizes = torch.bincount(self.targets["cores"].cpu() + 1, minlength=self.candidates[0] + 1)
        self.rounds["round_step"].append(self.step)
        self.rounds["core_sizes"].append(sizes[1:].tolist())
        self.rounds["objective"].append(clusters.partition.objective)

    def _space(self) -> tuple[dict[str, Any], Space]:
        description, embedding = self.learner.describe(self.trainer.average)
        if not embedding.isfinite().all():
            raise FloatingPointError(f"the embedding is not finite at step {self.step}")
        return description, Space(embedding, self.seed)

    def _partition(self) -> tuple[dict[str, Any], Clusters]:
        """The first partition also settles K."""
        description, space = self._space()
        if len(self.candidates) > 1:
            k, self.k_scores = space.choose(self.candidates)
            self.candidates = [k]
        return description, self.learner.partition(space, self.candidates[0], self.m)

    def _peek(self) -> np.ndarray:
        _, space = self._space()
        clusters = self.learner.partition(space, space.choose(self.candidates)[0], self.m)
        return clusters.memberships.argmax(1).cpu().numpy()
