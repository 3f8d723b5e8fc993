"""The one list of cases for the mixing op and the loss, on every device and in the twins."""

import random
from dataclasses import dataclass, field

import pytest
import torch

# Relative error in norm against the float64 twin. The worst measured are 4e-6 and 1e-14; in half
# precision, rounding the result itself costs up to 2^-11 and 2^-8.
TOLERANCE = {torch.float32: 2e-5, torch.float64: 1e-11, torch.float16: 1e-3, torch.bfloat16: 8e-3}


@dataclass(frozen=True)
class Case:
    shape: tuple[int, int, int]  # B, L, D
    labels: list[int] | None = None
    lengths: list[int] | None = None
    options: dict = field(default_factory=dict)  # of the loss
    with_a: bool = True
    spread: float = 2.0  # of the dot products
    seed: int = 7

    def views(self, device="cpu", dtype=torch.float64):
        """Views a, b and c that require gradients, with NaN as padding. Values fit float32."""
        generator = torch.Generator().manual_seed(self.seed % 1000)
        shared, *noise = torch.randn(4, *self.shape, generator=generator)
        scale = (self.spread**2 / max(self.shape[2], 1)) ** 0.25
        views = [scale * (0.6 * shared + 0.8 * part) for part in noise]
        for view in views:
            for series, length in zip(view, self.lengths or [], strict=False):
                series[length:] = torch.nan
        a, b, c = (view.to(device, dtype).requires_grad_() for view in views)
        return (a if self.with_a else None), b, c

    def batch(self, device="cpu"):
        """The keyword arguments that both ops take."""
        lists = {"labels": self.labels, "lengths": self.lengths}
        tensors = {k: torch.tensor(v, device=device) for k, v in lists.items() if v is not None}
        return {**tensors, "seed": self.seed}


def random_case(seed):
    draw = random.Random(seed)
    batch, steps = draw.randint(1, 7), draw.randint(1, 20)
    return Case(
        (batch, steps, draw.randint(1, 20)),
        labels=draw.choice([None, *2 * [[draw.randint(-1, 2) for _ in range(batch)]]]),
        lengths=draw.choice([None, *2 * [[draw.randint(0, steps) for _ in range(batch)]]]),
        options={
            "mix": draw.choice([None, 0.0, 1.0, draw.random(), draw.random()]),
            "temperature": draw.uniform(0.3, 3),
            "cluster_pairs": draw.random() < 0.7,
        },
        with_a=draw.random() < 0.7,
        seed=draw.randrange(-(2**63), 2**63),
    )


def cycle(values, count):
    return [values[i % len(values)] for i in range(count)]


LABELS = [5, -1, 0, 5, -1, 0, 5]

# Small enough for a loop over every anchor and key.
TINY = {
    "plain": Case((3, 6, 5)),
    "one of each": Case((1, 1, 1)),
    "one series": Case((1, 7, 3)),
    "one step": Case((5, 1, 4)),
    "two steps": Case((2, 2, 16)),
    "labels": Case((7, 4, 6), LABELS),
    "huge labels": Case((4, 3, 2), [2**40, -7, 2**40 + 2**33, 2**40]),
    "one core set": Case((4, 5, 3), [2, 2, 2, 2]),
    "no core set": Case((4, 3, 3), [-1, -1, -1, -1]),
    "lengths": Case((5, 9, 4), lengths=[9, 1, 0, 4, 7]),
    "all padded": Case((3, 17, 3), lengths=[3, 3, 2]),
    "all empty": Case((2, 3, 2), lengths=[0, 0]),
    "labels and lengths": Case((7, 7, 5), LABELS, [7, 2, 3, 6, 1, 4, 7]),
    "labels only mix": Case((7, 3, 5), LABELS, options={"cluster_pairs": False}),
    "no view a": Case((7, 5, 3), LABELS, with_a=False),
    "no mixing": Case((7, 5, 3), LABELS, options={"mix": None}),
    "mix 0": Case((3, 5, 3), options={"mix": 0.0}),
    "mix 1": Case((3, 5, 3), options={"mix": 1.0}),
    "cold": Case((4, 6, 8), options={"temperature": 0.1}),
    "logits past overflow": Case((7, 6, 8), LABELS, spread=300),
    "last seed": Case((3, 4, 2), seed=2**63 - 1),
    **{f"random {seed}": random_case(seed) for seed in range(16)},
}

# One more and one less than the vectors, tiles and strips of both devices.
EDGES = {
    "15 steps": Case((2, 15, 17)),
    "33 steps": Case((2, 33, 31), lengths=[33, 16]),
    "65 steps": Case((1, 65, 4)),
    "257 steps": Case((1, 257, 3), with_a=False),
    "shift by half": Case((1, 72, 3), seed=2),  # the steps fall into 36 cycles
    "64 features": Case((3, 5, 64), lengths=[5, 4, 2]),
    "131 features": Case((2, 5, 131)),
    "17 series": Case((17, 3, 7), cycle(LABELS, 17), cycle([3, 1, 2, 3], 17)),
    "67 series": Case((67, 2, 5), cycle([0, 1, 0, -1, 0], 67), cycle([2, 2, 1], 67)),
    "257 series": Case((257, 1, 3), cycle(LABELS, 257), with_a=False),
}

LARGE = {
    "training step": Case((8, 128, 64), [*LABELS, 1], [128, 45, 17, 63, 64, 2, 127, 31]),
    "long": Case((2, 321, 32), lengths=[321, 193]),
    "long and wide": Case((8, 257, 80), lengths=[257, *range(7)], options={"mix": None}),
    "many series": Case((401, 3, 16), cycle([*range(-1, 9)], 401), cycle([3, 2, 3, 0], 401)),
}


def parameters(cases, *marks):
    return [pytest.param(case, id=name, marks=marks) for name, case in cases.items()]


CASES = parameters(TINY | EDGES) + parameters(LARGE, pytest.mark.large)


def assert_close(actual, expected, tolerance):
    """Within a relative ``tolerance`` in norm. NaN fails."""
    assert actual.shape == expected.shape
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    assert (actual - expected).norm() <= tolerance * expected.norm() + 1e-14


def value_and_gradients(loss, views, **arguments):
    """The loss, and its gradients under an upstream gradient other than one."""
    value = loss(*views, **arguments)
    wanted = [view for view in views if view is not None and view.requires_grad]
    return value, *torch.autograd.grad(value, wanted, torch.full_like(value, -1.5))
