"""Where FCM starts: k-means++, k-means on all restarts at once, then swaps on the best."""

import math

import torch
from torch import Generator, Tensor

from fuzzyext.cluster.rows import Rows
from fuzzyext.cluster.swaps import swap_centers

LLOYD_STEPS = 100
LLOYD_GAIN = 1e-4  # a restart ends when a step gains less than this share of its objective
TIE = 1e-5
SWAP_ROUNDS = 20


def default_restarts(n_clusters: int) -> int:
    """With many clusters every restart has flaws, and swaps mend them sooner than luck does."""
    return min(max(128 // n_clusters, 1), 10) if n_clusters > 1 else 1


def best_start(rows: Rows, n_clusters: int, n_init: int | None, generator: Generator) -> Tensor:
    """Return the centres [K, D] of the best k-means run, on a table that fits in memory."""
    seeds = kmeans_plusplus(rows, n_clusters, n_init or default_restarts(n_clusters), generator)
    centers = lloyd(rows, seeds)
    for _ in range(SWAP_ROUNDS):
        swapped = swap_centers(rows, centers)
        if swapped is None:
            break
        centers = lloyd(rows, swapped.unsqueeze(0))
    return centers


def kmeans_from(rows: Rows, centers: Tensor) -> Tensor:
    """One k-means run from ``centers`` [K, D]. A centre with no rows moves to the farthest row."""
    centers = lloyd(rows, centers.unsqueeze(0))
    unused = (rows.step(centers, 1.0).weights == 0).nonzero()[:, 0].tolist()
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
        going = []
        for slot, (restart, value) in enumerate(zip(active, objective.tolist(), strict=True)):
            if remaining and objectives[restart] - value > LLOYD_GAIN * value:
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
    weights = rows.host_weights().to(x.device).contiguous()
    trials = 2 + int(math.log(n_clusters))
    draws = torch.rand(n_clusters, restarts, trials, generator=generator, dtype=torch.float64)
    draws = draws.to(x.device)

    # Rows are (x, |x|^2, 1), so that one product with (-2 c, 1, |c|^2) gives squared distances.
    points = x.new_ones(len(x), rows.n_features + 2, dtype=torch.float64)
    shifted = points[:, :-2].copy_(x).sub_(x[:: len(x) // 63 + 1].median(0).values)
    points[:, -2] = torch.linalg.vector_norm(shifted, dim=1).square()

    def distances_to(index: Tensor) -> Tensor:  # [R, trials] -> [R, trials, N]
        picked = points[index]
        return torch.cat([-2 * picked[..., :-2], picked[..., -2:].flip(-1)], -1) @ points.T

    restart = torch.arange(restarts, device=x.device)
    first = _pick(weights.expand(restarts, -1), draws[0, :, :1])
    chosen, closest = [first[:, 0]], distances_to(first)[:, 0]  # [R, N]
    for draw in draws[1:]:
        # The floor keeps rows with no weight out when every row already lies on a centre.
        candidates = _pick(closest.clamp_min(1e-200) * weights, draw)
        distances = distances_to(candidates).clamp_max_(closest.unsqueeze(1))
        winner = (distances @ weights).argmin(1)
        chosen.append(candidates[restart, winner])
        closest = distances[restart, winner]
    return x[torch.stack(chosen, 1)]


def _pick(chance: Tensor, draws: Tensor) -> Tensor:
    """Turn uniform ``draws`` [R, trials] into indices, in proportion to ``chance`` [R, N]."""
    # In integers, because a running sum of floats is not repeatable on CUDA.
    edges = (chance * (2.0**52 / chance.sum(1, keepdim=True))).long().cumsum(1)
    index = torch.searchsorted(edges, (draws * edges[:, -1:]).long(), right=True)
    return index.clamp_max_(chance.shape[1] - 1)
