"""Where FCM starts: k-means++, k-means on all restarts at once, then swaps on the best."""

import math

import torch
from torch import Generator, Tensor

from fuzzyext.fcm.rows import Rows
from fuzzyext.fcm.swaps import swap_centers
from fuzzyext.ops import fcm_distances

LLOYD_STEPS = 100
LLOYD_GAIN = 1e-4  # a restart ends when a step gains less than this share of its objective
CATCH_UP = 10  # or when it is further behind the best than this many such steps
TIE = 1e-5
SWAP_ROUNDS = 20
SEEDING_ROWS, SEEDING_ROWS_EACH = 16_384, 8


def default_restarts(n_clusters: int) -> int:
    """With many clusters every restart has flaws, and swaps mend them sooner than luck does."""
    return min(max(64 // n_clusters, 1), 8) if n_clusters > 1 else 1


def kmeans(
    x: Tensor, n_clusters: int, seed: int, n_init: int | None = None
) -> tuple[Tensor, Tensor]:
    """The centres [K, D] of k-means on ``x`` [N, D], and each row's cluster."""
    centers = best_start(Rows(x).keep(), n_clusters, n_init, Generator().manual_seed(seed))
    return centers, fcm_distances(x, centers).argmin(1)


def best_start(rows: Rows, n_clusters: int, n_init: int | None, generator: Generator) -> Tensor:
    """Return the centres [K, D] of the best k-means run, on a table that fits in memory."""
    pool, size = rows, max(SEEDING_ROWS, SEEDING_ROWS_EACH * n_clusters)
    if len(rows) > size:  # seeding costs as much as dozens of steps, and swaps find what it misses
        index = torch.randperm(len(rows), generator=generator)
        index = index[rows.host_weights()[index] > 0][:size]
        pool = Rows(rows.take(index), None if rows.weight is None else rows.weight[index]).keep()
    seeds = kmeans_plusplus(pool, n_clusters, n_init or default_restarts(n_clusters), generator)
    centers = lloyd(rows, seeds)
    for _ in range(SWAP_ROUNDS):
        swapped = swap_centers(rows, centers)
        if swapped is None:
            break
        centers = lloyd(rows, swapped.unsqueeze(0))
    return centers


def kmeans_from(rows: Rows, centers: Tensor) -> Tensor:
    """One k-means run from ``centers`` [K, D]. A spare centre moves to the farthest row."""
    centers = lloyd(rows, centers.unsqueeze(0))
    repeated = (fcm_distances(centers, centers) == 0).tril(-1).any(1)
    unused = (repeated | (rows.step(centers, 1.0).weights == 0)).nonzero()[:, 0].tolist()
    for k in unused:
        distances = rows.nearest(centers)[0] * (rows.host_weights() > 0)
        reach, index = distances.topk(min(len(rows), 1))
        offers = rows.ranks.gather((float(reach.sum()), rows.take(index).tolist()))
        farthest, row = max(offers)
        if farthest > 0:
            centers[k] = centers.new_tensor(row[0])
    return lloyd(rows, centers.unsqueeze(0)) if unused else centers


def lloyd(rows: Rows, centers: Tensor) -> Tensor:
    """Run k-means from R sets of centres [R, K, D] in one batch, and return the best [K, D]."""
    ends = centers.clone()
    objectives = [math.inf] * len(centers)
    active = list(range(len(centers)))
    for remaining in reversed(range(LLOYD_STEPS)):
        centers, _, objective = rows.step(centers, 1.0)
        going, values = [], objective.tolist()
        lead = min(*objectives, *values)
        for slot, (restart, value) in enumerate(zip(active, values, strict=True)):
            gain = objectives[restart] - value
            if remaining and gain > LLOYD_GAIN * value and CATCH_UP * gain > value - lead:
                going.append(slot)
            else:
                ends[restart] = centers[slot]
            objectives[restart] = value
        if not going:
            break
        if len(going) < len(active):
            centers, active = centers[going], [active[slot] for slot in going]
    # The first of the best, so that rounding does not decide how the clusters are numbered.
    good = min(objectives) * (1 + TIE)
    return ends[next((i for i, value in enumerate(objectives) if value <= good), 0)]


def kmeans_plusplus(rows: Rows, n_clusters: int, restarts: int, generator: Generator) -> Tensor:
    """Greedy k-means++ for R restarts at once. Returns [R, K, D].

    Each new centre is the best of a few rows, drawn in proportion to their weighted squared
    distance from the centres so far.
    """
    x = rows.take(slice(None))
    weights = x.new_ones(len(x)) if rows.weight is None else rows.weight / rows.weight.sum()
    trials = 2 + int(math.log(n_clusters))
    draws = torch.rand(n_clusters, restarts, trials, generator=generator, dtype=torch.float64)
    draws = draws.to(x.device)

    # The floor keeps rows with no weight out when every row already lies on a centre.
    floor = (weights > 0).double() * 1e-280
    restart = torch.arange(restarts, device=x.device)
    chosen = [_pick(weights.expand(restarts, -1).double(), draws[0, :, :1])[:, 0]]
    costs = (fcm_distances(x, x[chosen[0]]).T * weights).contiguous()  # [R, N]
    options = x.new_empty(restarts, trials, len(x))
    for draw in draws[1:]:
        candidates = _pick(costs + floor, draw)  # [R, trials]
        distances = fcm_distances(x, x.index_select(0, candidates.flatten()))
        torch.mul(distances.T, weights, out=options.view(-1, len(x)))
        winner = options.clamp_max_(costs.unsqueeze(1)).sum(2).argmin(1)
        chosen.append(candidates[restart, winner])
        costs = options[restart, winner]
    return x[torch.stack(chosen, 1)]


def _pick(chance: Tensor, draws: Tensor) -> Tensor:
    """Turn uniform ``draws`` [R, trials] into indices, in proportion to ``chance`` [R, N]."""
    # In integers, because a running sum of floats is not repeatable on CUDA.
    edges = (chance / chance.sum(1, keepdim=True)).mul_(2.0**52).long().cumsum(1)
    index = torch.searchsorted(edges, (draws * edges[:, -1:]).long(), right=True)
    return index.clamp_max_(chance.shape[1] - 1)
