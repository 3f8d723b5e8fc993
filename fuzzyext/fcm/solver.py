"""Fuzzy c-means on any table of points, with the choice of m.

FCM collapses on most real data at m = 2: its centres drift onto each other. ``m="auto"`` starts
from k-means and halves m - 1 until no centre comes closer to its nearest neighbour than half the
distance it had under k-means, and none drifts away from its group.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from fuzzyext.fcm.choose import choose_k, partition_score
from fuzzyext.fcm.rows import Rows, Step
from fuzzyext.fcm.sample import representatives, summarize
from fuzzyext.fcm.starts import best_start, kmeans_from
from fuzzyext.ops import fcm_distances, fcm_memberships

MAX_ITER = 300
TOL = 1e-4
ROUGH_TOL = 1e-3  # on a sample, whose own error is larger
HARDEST_M = 1 + 2**-7
CHECK_EVERY = 4  # iterations between checks for collapse, which cost as much as a small step


class Partition(NamedTuple):
    """A solved problem. ``history`` holds the objective after each iteration at the final m."""

    centers: Tensor
    m: float
    objective: float
    n_iter: int
    history: list[float]


@dataclass
class Run:
    """All that is needed to go on with a fit. ``anchor`` holds k-means' centres if m may fall."""

    centers: Tensor
    m: float
    anchor: Tensor | None = None
    history: list[float] = field(default_factory=list)
    done: bool = False

    def to(self, device: torch.device | str) -> "Run":
        """Return the run with its tensors on ``device``."""
        anchor = None if self.anchor is None else self.anchor.to(device)
        return replace(self, centers=self.centers.to(device), anchor=anchor)


def fuzzy_partition(
    x: Tensor,
    n_clusters: int,
    *,
    seed: int,
    m: float | str = "auto",
    m_max: float = 2.0,
    init: Tensor | None = None,
    n_init: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    sample_weight: Tensor | None = None,
) -> Partition:
    """Cluster ``x`` [N, D]. ``init`` [K, D] replaces the restarts, and keeps its order."""
    with torch.inference_mode():
        rows = Rows(x.detach(), sample_weight).keep()
        if init is None:
            run, _ = search(rows, [n_clusters], seed, m, m_max, n_init)
        else:
            run = start_from(rows, init, m, m_max)
        run = converge(rows, run, max_iter, tol)
    # The copy is an ordinary tensor, which a loss may use.
    return Partition(run.centers.clone(), run.m, run.history[-1], len(run.history), run.history)


def kmeans(
    x: Tensor,
    n_clusters: int,
    *,
    seed: int,
    n_init: int | None = None,
    sample_weight: Tensor | None = None,
) -> Partition:
    """The hard limit of :func:`fuzzy_partition`, m = 1."""
    return fuzzy_partition(
        x, n_clusters, seed=seed, m=1.0, n_init=n_init, tol=1e-2, sample_weight=sample_weight
    )


def search(
    rows: Rows,
    options: list[int],
    seed: int,
    m: float | str,
    m_max: float = 2.0,
    n_init: int | None = None,
) -> tuple[Run, dict[int, float]]:
    """Choose K among ``options``, the start and m, on a bounded sample. Returns K's scores too.

    Solving the sample first leaves few iterations for the whole table.
    """
    generator = Generator().manual_seed(seed)
    sample = summarize(rows, options[-1], generator)

    @functools.cache
    def solve(k: int) -> Run:
        run = _begin(best_start(sample, k, n_init, generator), m, m_max)
        if sample is rows and len(options) == 1:
            return run
        return replace(converge(sample, run, MAX_ITER, ROUGH_TOL), history=[], done=False)

    def score(k: int) -> float:
        points = representatives(sample, Generator().manual_seed(seed))
        return partition_score(points, fcm_memberships(points, solve(k).centers, solve(k).m))

    def decide() -> tuple[Run, dict[int, float]]:
        k, scores = choose_k(options, score)
        return solve(k).to("cpu"), scores

    run, scores = rows.ranks.first(decide)
    return run.to(rows.device), scores


def start_from(rows: Rows, init: Tensor, m: float | str, m_max: float = 2.0) -> Run:
    """Begin FCM at the caller's centres, by way of k-means if m is still to be chosen."""
    centers = init.detach().to(rows.device, rows.dtype)
    return _begin(kmeans_from(rows, centers) if m == "auto" else centers, m, m_max)


def _begin(centers: Tensor, m: float | str, m_max: float) -> Run:
    return Run(centers, m_max, centers) if m == "auto" else Run(centers, float(m))


def converge(
    rows: Rows, run: Run, max_iter: int, tol: float, watch: Callable[[Run], None] | None = None
) -> Run:
    """Iterate to the end, lowering m where centres merge. ``watch`` sees every state."""
    limits = squared_gaps(run.centers if run.anchor is None else run.anchor) / 4
    step = None
    while not run.done:
        run.centers = (step or rows.step(run.centers, run.m)).centers
        step = rows.step(run.centers, run.m)
        run.history.append(objective := float(step.objective))
        if not math.isfinite(objective):
            raise ValueError("the objective is not finite: values are NaN or too large")
        run.done = len(run.history) >= max_iter or _settled(run.centers, step, objective, tol)
        check = run.m > HARDEST_M and (run.done or len(run.history) % CHECK_EVERY == 2)
        if check and run.anchor is not None and _collapsed(rows, run, run.anchor, limits):
            run, step = Run(run.anchor, max((1 + run.m) / 2, HARDEST_M), run.anchor), None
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


def _collapsed(rows: Rows, run: Run, anchor: Tensor, limits: Tensor) -> bool:
    """Whether centres have merged, or one has ended far from its group and lost most of it."""
    if (squared_gaps(run.centers) < limits).any():
        return True
    if not run.done:
        return False
    # Centres that k-means left on one spot have no limit: there are too few distinct rows.
    strayed = ((run.centers - anchor).square_().sum(1) > limits) & (limits > 0)
    if not strayed.any():
        return False
    now, before = rows.step(torch.stack([run.centers, anchor]), 1.0).weights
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
