"""Runs each family of kernels beside its twin, to show that a device gives right results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fuzzyext import ops, reference

CPU = torch.device("cpu")


class Trial(NamedTuple):
    """One call of an op. The inputs are on the CPU, and the first ``leaves`` get a gradient."""

    op: str
    inputs: tuple[Any, ...]
    options: dict[str, Any] = {}
    leaves: int = 0
    tolerance: float = 1e-3  # relative, in norm; the twin rounds too

    def bound(self, module: Any, device: torch.device) -> Callable[[], list[Tensor]]:
        """A call that returns the results of ``module``'s op on ``device``, and the gradients."""
        inputs = [x.detach().to(device) if isinstance(x, Tensor) else x for x in self.inputs]
        leaves = [x.requires_grad_() for x in inputs[: self.leaves]]

        def call() -> list[Tensor]:
            found = getattr(module, self.op)(*inputs, **self.options)
            results = list(found) if isinstance(found, tuple) else [found]
            if leaves:
                squares = [(x * x).sum() for x in results if x.requires_grad]
                results += torch.autograd.grad(squares, leaves)
            # Near ties may swap indices, and their distances are compared.
            return [x.detach() for x in results if x.is_floating_point()]

        return call

    def error(self, device: torch.device) -> float:
        """The worst relative difference from the twin on the CPU. NaN counts as infinite."""
        with plain_modes(device):
            found, expected = self.bound(ops, device)(), self.bound(reference, CPU)()
            errors = [(a.cpu() - b).norm() / b.norm() for a, b in zip(found, expected, strict=True)]
            return float(torch.stack(errors).nan_to_num(torch.inf, torch.inf).max())


@contextmanager
def plain_modes(device: torch.device) -> Iterator[None]:
    """Shield a trial from the caller's autocast and gradient modes."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast(device.type, enabled=False),
    ):
        yield


def trials(scale: int = 1) -> list[Trial]:
    """A trial of each op. At scale 1 all take milliseconds, and the work grows as its square."""
    seed = torch.tensor(1, device=CPU)
    generator = torch.Generator().manual_seed(0)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator, dtype=torch.float32, device=CPU) - 0.5

    def cycle(count: int, period: int) -> Tensor:
        return torch.arange(count, device=CPU) % period

    with plain_modes(CPU):
        n, k, d, batch, steps = (
            131 * scale,
            2 + 3 * scale,
            3 + 4 * scale,
            3 + scale // 2,
            17 * scale,
        )
        x, centers, memberships = uniform(n * scale, d), uniform(k, d), uniform(n * scale, k) + 0.5
        views = [uniform(batch, steps, 64) for _ in range(3)]
        lengths, labels = steps - cycle(batch, 5), cycle(batch, 3) - 1
        series, kernels = uniform(batch, 2, steps), 9 * scale
        layers = uniform(4, 3, 64, 64) / 4, uniform(4, 64)
        bank = 9 * uniform(kernels, 1, 9), cycle(kernels, 2)[:, None], cycle(kernels, 3) + 1
        joined = series.mT.flatten(0, 1), steps * cycle(batch + 1, batch + 1), cycle(batch, batch)
        drawing = {"batch_size": batch, "window": steps // 2, "noise": 1.0, "excerpt": steps}
        return [
            Trial("draw_views", (*joined, seed), drawing),
            Trial("crop_and_pool", (views[0], cycle(batch - 1, 3), lengths, steps // 2), leaves=1),
            Trial("clustering_loss", (x[:n], centers, memberships[:n]), leaves=1),
            Trial("random_uniform", (seed, 0, (n, d))),
            Trial("random_normal", (seed, 0, (n, d))),
            Trial("fcm_step", (x, centers, 1.5)),
            Trial("fcm_memberships", (x, centers, 1.5), leaves=2),
            Trial("fcm_centers", (x, memberships, 1.5), leaves=2),
            Trial("nearest_neighbors", (x[:n], x[:n], 5)),
            Trial("kernel_shares", (series, lengths, *bank, uniform(kernels, 3))),
            Trial("dilated_blocks", (views[0], *layers, lengths), {"fast": True}, 3, 2e-2),
            Trial("dilated_peaks", (series, uniform(3, 64), *layers, lengths)),
            Trial("mix_hard_negatives", (views[0], labels), {"level": "instance", "seed": 1}, 1),
            Trial("hierarchical_contrastive_loss", (*views, labels), {"seed": 1}, 3),
        ]


def find_fault(device: torch.device) -> str | None:
    """Why the kernels cannot be trusted on ``device``, or None if they can."""
    for trial in trials():
        try:
            error = trial.error(device)
        except torch.OutOfMemoryError:
            raise  # no fault of the kernels, and it may pass
        except RuntimeError as failure:
            return f"{trial.op} failed: {str(failure).partition(chr(10))[0]}"
        if error > trial.tolerance:
            return f"{trial.op} differs from its twin by a relative {error:.1e}"
    return None
