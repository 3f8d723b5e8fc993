"""The contrastive loss and hard-negative mixing, forward and backward."""

import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from benchmarks.timing import Case, Run, call, compiled
from fuzzyext import ops, reference
from fuzzyext.reference import loss as loss_twin

LONGEST_FOR_TWIN = 1024  # at 3,000 steps, its logits alone take over 4 GB


def cases(device: torch.device) -> Iterator[Case]:
    compiled_twin = compiled_loss(device)
    for steps in (16, 64, 256, 1024):
        yield loss_case(device, 8, steps, 64, compiled_twin)
    yield loss_case(device, 8, 3000, 64)
    yield loss_case(device, 13, 101, 37, ragged=True)
    for level in ("time", "instance"):
        for steps in (16, 1024):
            yield mixing_case(device, level, 8, steps, 64)


def compiled_loss(device: torch.device) -> Callable[..., Tensor]:
    """The twin under ``torch.compile``.

    A GPU gets the whole hierarchy as one CUDA graph. For a CPU that takes minutes to compile at
    each length, so one level is compiled, for any length, and serves them all.
    """
    if device.type == "cuda":
        return compiled(reference.hierarchical_contrastive_loss, device)
    any_level = torch.compile(loss_twin.level_terms, fullgraph=True)

    def level_terms(z: Tensor, *rest: Any) -> Tensor:
        torch._dynamo.maybe_mark_dynamic(z, 2)
        return any_level(z, *rest)

    return mock.patch.object(loss_twin, "level_terms", level_terms)(
        reference.hierarchical_contrastive_loss
    )


def embeddings(device: torch.device, count: int, *shape: int) -> list[Tensor]:
    """Views that share part of their signal, as an encoder's do."""
    shared, *noise = torch.randn(1 + count, *shape, generator=torch.Generator().manual_seed(0))
    return [(0.3 * shared + 0.4 * part).to(device).requires_grad_() for part in noise]


def loss_case(
    device: torch.device,
    batch: int,
    steps: int,
    features: int,
    compiled_twin: Callable[..., Tensor] | None = None,
    *,
    ragged: bool = False,
) -> Case:
    views = embeddings(device, 3, batch, steps, features)
    lengths = torch.linspace(steps // 2 if ragged else steps, steps, batch).long()
    options = {"seed": torch.tensor(0, device=device)}
    if ragged:
        labels = torch.arange(batch, device=device) % 4 - 1
        options |= {"labels": labels, "lengths": lengths.to(device)}

    def run(loss: Callable[..., Tensor], inputs: list[Tensor] = views) -> Run:
        return call(functools.partial(loss, **options), *inputs, backward=True)

    baselines: dict[str, Any] = {}
    expected = None
    if steps <= LONGEST_FOR_TWIN:
        baselines["eager"] = run(reference.hierarchical_contrastive_loss)
    else:  # the float64 kernel is the only check that fits in memory
        exact = [z.detach().double().requires_grad_() for z in views]
        expected = run(ops.hierarchical_contrastive_loss, exact)
    if compiled_twin:
        baselines["compiled"] = run(compiled_twin)

    # With every symmetry used, the time term takes 3.5 blocks of dot products and 7 for their
    # gradient. The instance term takes 3 and 6.
    levels = lengths >> torch.arange(steps.bit_length()).unsqueeze(1)  # [levels, B]
    present = (levels.unsqueeze(2) > torch.arange(steps)).sum(1)  # [levels, L]
    products = 10.5 * levels.square().sum().item() + 9 * present.square().sum().item()
    return Case(
        "hierarchical_contrastive_loss",
        f"{batch}×{steps:,}×{features}" + (", labels and lengths" if ragged else ""),
        run(ops.hierarchical_contrastive_loss),
        baselines,
        flops=2 * features * products,
        traffic=2 * sum(z.nbytes for z in views),
        backward=True,
        expected=expected,
    )


def mixing_case(device: torch.device, level: str, batch: int, steps: int, features: int) -> Case:
    (z,) = embeddings(device, 1, batch, steps, features)
    seed = torch.tensor(0, device=device)

    def run(mix: Callable[..., Tensor]) -> Run:
        return call(functools.partial(mix, level=level, seed=seed), z, backward=True)

    twin = reference.mix_hard_negatives
    return Case(
        "mix_hard_negatives",
        f"{batch}×{steps:,}×{features}, {level}",
        run(ops.mix_hard_negatives),
        {"eager": run(twin), "compiled": run(compiled(twin, device))},
        flops=6 * z.numel(),
        traffic=4 * z.nbytes,
        backward=True,
    )
