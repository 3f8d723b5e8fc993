"""FCACC's whole training step, of both kinds. On a GPU, each implementation replays a graph."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor

from benchmarks import timing
from benchmarks.cases import encoder
from fuzzyext import FCACC, reference, use_twins
from fuzzyext.deep.replay import replayed
from fuzzyext.deep.trainer import Trainer

STEPS = 16  # to a run, since the length of the views changes from step to step
LENGTH = 131


def cases(device: torch.device) -> Iterator[timing.Case]:
    t = np.arange(LENGTH) + np.random.default_rng(0).uniform(0, 100, (120, 1))
    model = FCACC(3, pretrain_steps=STEPS, joint_steps=1, device=device, random_state=0)
    with mock.patch.object(Trainer, "step", autospec=True, side_effect=Trainer.step) as spy:
        model.fit(np.sin(t * np.resize([0.1, 0.2, 0.4], (120, 1))))
    trainer, targets = spy.call_args.args
    start = [tensor.clone() for tensor in trainer.state().values()]
    yield case("pretraining", trainer, start, None)
    yield case("joint", trainer, start, targets)


def case(stage: str, trainer: Trainer, start: list[Tensor], targets: Any) -> timing.Case:
    device = trainer.index.device

    def steps(mode: Any) -> timing.Rival:
        advance = replayed(lambda: trainer.step(targets), device)

        @torch.no_grad()
        def run() -> Tensor:
            for tensor, value in zip(trainer.state().values(), start, strict=True):
                tensor.copy_(value)
            trainer.index.zero_()
            with mode():
                for _ in range(STEPS):
                    advance()
            return trainer.losses[:STEPS].clone()

        return timing.Rival(run, lambda: expected, repeats=STEPS, tolerance=0.01)

    # Compiling the loss as well would take many minutes; its own cases show what that gains.
    blocks = torch.compile(reference.dilated_blocks, dynamic=False)

    @contextlib.contextmanager
    def compiled_blocks() -> Iterator[None]:
        with use_twins(), mock.patch("fuzzyext.series.network.dilated_blocks", blocks):
            yield

    twins = {"eager": steps(use_twins), "compiled": steps(compiled_blocks)}
    expected = twins["eager"].run()
    # The encoder's work. A view holds on average 7/12 of the window.
    flops = encoder.flops(24, 75) + (encoder.flops(8, LENGTH) if targets else 0)
    return timing.Case(
        "FCACC's step",
        f"{stage}, B=8, T={LENGTH}",
        steps(contextlib.nullcontext),
        twins,
        flops=3 * flops,
        traffic=sum(tensor.nbytes for tensor in start),
        backward=True,
        expected=lambda: expected,
        bits=16,
    )
