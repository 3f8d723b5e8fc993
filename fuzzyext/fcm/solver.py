"""Fuzzy c-means on any table of points, with the choice of m.

FCM collapses on most real data at m = 2: its centres drift onto each other. ``m="auto"`` starts
from k-means and halves m - 1 until no centre comes closer to its nearest neighbour than half the
distance it had under k-means, and none drifts away from its group.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Generator, Tensor

from fuzzyext.fcm.rows import Rows, Step
from fuzzyext.fcm.sample import summarize
from fuzzyext.fcm.starts import best_start, kmeans_from
from fuzzyext.ops import fcm_distances

MAX_ITER = 300
TOL = 1e-4
ROUGH_TOL = 1e-3  # on a sample, whose own error is larger
FIRST_M, HARDEST_M = 2.0, 1 + 2**-7
CHECK_EVERY = 4  # iterations between checks for collapse, which cost as much as a small step


@dataclass
class Run:
    """All that is needed to go on with a fit. ``hard_centers`` are k-means', if m may fall."""

    centers: Tensor
    m: float
    hard_centers: Tensor | None = None
    history: list[float] = field(default_factory=list)
    done: bool = False

    def to(self, device: torch.device | str) -> "Run":
        """Return the run with its tensors on ``device``."""
        hard = None if self.hard_centers is None else self.hard_centers.to(device)
        return replace(self, centers=self.centers.to(device), hard_centers=hard)


def fuzzy_centers(x: Tensor, n_clusters: int, m: float, seed: int) -> Tensor:
    """The centres [K, D] of fuzzy c-means on ``x`` [N, D]."""
    rows = Rows(x).keep()
    return converge(rows, start(rows, n_clusters, m, None, seed), MAX_ITER, TOL).centers


def start(rows: Rows, n_clusters: int, m: float | str, n_init: int | None, seed: int) -> Run:
    """Choose the start and m on a bounded sample, which leaves few iterations for all rows."""
    generator = Generator().manual_seed(seed)
    sample = summarize(rows, n_clusters, generator)

    def solve() -> Run:
        run = _begin(best_start(sample, n_clusters, n_init, generator), m)
        if sample is not rows:
            run = replace(converge(sample, run, MAX_ITER, ROUGH_TOL), history=[], done=False)
        return run.to("cpu")

    return rows.ranks.first(solve).to(rows.device)


def start_from(rows: Rows, init: Tensor, m: float | str) -> Run:
    """Begin FCM at the caller's centres, by way of k-means if m is still to be chosen."""
    centers = init.detach().to(rows.device, rows.dtype)
    return _begin(kmeans_from(rows, centers) if m == "auto" else centers, m)


def _begin(centers: Tensor, m: float | str) -> Run:
    return Run(centers, FIRST_M, centers) if m == "auto" else Run(centers, float(m))


def converge(
    rows: Rows, run: Run, max_iter: int, tol: float, watch: Callable[[Run], None] | None = None
) -> Run:
    """Iterate to the end, lowering m where centres merge. ``watch`` sees every state."""
    limits = squared_gaps(run.centers if run.hard_centers is None else run.hard_centers) / 4
    step = None
    while not run.done:
        run.centers = (step or rows.step(run.centers, run.m)).centers
        step = rows.step(run.centers, run.m)
        run.history.append(objective := float(step.objective))
        if not math.isfinite(objective):
            raise ValueError("the objective is not finite: values are NaN or too large")
        run.done = len(run.history) >= max_iter or _settled(run.centers, step, objective, tol)
        check = run.m > HARDEST_M and (run.done or len(run.history) % CHECK_EVERY == 2)
        if (
            check
            and run.hard_centers is not None
            and _collapsed(rows, run, run.hard_centers, limits)
        ):
            run, step = (
                Run(run.hard_centers, max((1 + run.m) / 2, HARDEST_M), run.hard_centers),
                None,
            )
        if watch:
            watch(run)
    return run


def has_merged_centers(rows: Rows, centers: Tensor) -> bool:
    """Whether ``centers`` lie much closer together than the means of their own clusters."""
    hard_gaps = squared_gaps(rows.step(centers, 1.0).centers)
    return bool((4 * squared_gaps(centers) < hard_gaps).any())


def squared_gaps(centers: Tensor) -> Tensor:
    """From each centre to its nearest neighbour; infinite for a lone centre."""
    return fcm_distances(centers, centers).fill_diagonal_(torch.inf).amin(1)


def _collapsed(rows: Rows, run: Run, hard: Tensor, limits: Tensor) -> bool:
    """Whether centres have merged, or one has ended far from its group and lost most of it."""
    if (squared_gaps(run.centers) < limits).any():
        return True
    if not run.done:
        return False
    # Centres that k-means left on one spot have no limit: there are too few distinct rows.
    strayed = ((run.centers - hard).square_().sum(1) > limits) & (limits > 0)
    if not strayed.any():
        return False
    now, before = rows.step(torch.stack([run.centers, hard]), 1.0).weights
    return bool((strayed & (2 * now < before)).any())


def _settled(centers: Tensor, step: Step, objective: float, tol: float) -> bool:
    """Whether the next update moves every centre by under ``tol`` of the clusters' radius."""
    if tol == 0:
        return False
    radius = math.sqrt(objective / (sum(step.weights.tolist()) or 1))
    move = torch.linalg.vector_norm(step.centers - centers, dim=1).tolist()
    size = torch.linalg.vector_norm(centers, dim=1).tolist()
    rounding = 2 * torch.finfo(centers.dtype).eps
    allowed = max(tol, rounding) * radius
    return all(a <= allowed + rounding * b for a, b in zip(move, size, strict=True))
