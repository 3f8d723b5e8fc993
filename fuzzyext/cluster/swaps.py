"""Leaves a poor k-means optimum: two centres in one group, while two groups share another.

Joining two clusters raises the objective, and cutting one in two lowers it, by Ward's
w_a w_b / (w_a + w_b) |c_a - c_b|^2. A swap does both where the cut gains more than the join
costs, so it always lowers the objective.
"""

import torch
from torch import Tensor

from fuzzyext.cluster.pending import fcm_distances
from fuzzyext.cluster.rows import Rows

CUT_STEPS = 3
MARGIN = 1.05  # smaller gains are not worth another round of k-means


def swap_centers(rows: Rows, centers: Tensor) -> Tensor | None:
    """Return ``centers`` [K, D] after every swap that pays, or None if there is none."""
    if len(centers) < 3:
        return None
    # On the CPU, where index_add_ sums in a fixed order.
    distances, labels = rows.nearest(centers)
    weights = rows.host_weights().to(rows.dtype)
    old = centers.cpu()
    mass = weights.new_zeros(len(old)).index_add_(0, labels, weights)
    join = _ward(mass, mass.unsqueeze(1), fcm_distances(old, old)).fill_diagonal_(torch.inf)
    costs, partners = join.min(1)
    spread = torch.zeros_like(mass).index_add_(0, labels, weights * distances)
    if spread.max() <= MARGIN * costs.min():  # no cut can gain more than its cluster's spread
        return None

    offsets = rows.take(slice(None)).cpu() - old[labels]
    halves, gains = _cut(offsets, distances * (weights > 0), labels, weights, len(old))
    new, touched = old.clone(), set[int]()
    cuts, gain, cost = gains.argsort(descending=True).tolist(), gains.tolist(), costs.tolist()
    for a in costs.argsort(stable=True).tolist():
        b = int(partners[a])
        if a in touched or b in touched:
            continue
        cut = next((k for k in cuts if k not in touched and k not in (a, b)), None)
        if cut is None or gain[cut] <= MARGIN * cost[a]:
            break
        if mass[a] > 0:
            new[b] = torch.lerp(old[b], old[a], mass[a] / (mass[a] + mass[b]))
        new[a], new[cut] = old[cut] + halves[cut]
        touched |= {a, b, cut}
    return new.to(centers.device) if touched else None


def _cut(
    offsets: Tensor, distances: Tensor, labels: Tensor, weights: Tensor, n_clusters: int
) -> tuple[Tensor, Tensor]:
    """Run 2-means inside each cluster. Returns the halves' offsets [K, 2, D] and the gains [K]."""
    reach = distances.new_zeros(n_clusters).scatter_reduce_(0, labels, distances, "amax")
    candidates = torch.where(distances == reach[labels], torch.arange(len(labels)), 0)
    farthest = labels.new_zeros(n_clusters).scatter_reduce_(0, labels, candidates, "amax")
    direction, threshold = offsets[farthest], torch.zeros_like(reach)
    weighted = offsets * weights.unsqueeze(1)
    for _ in range(CUT_STEPS):
        side = direction[labels].mul_(offsets).sum(1) > threshold[labels]
        half = 2 * labels + side
        mass = weights.new_zeros(2 * n_clusters).index_add_(0, half, weights).view(-1, 2, 1)
        sums = offsets.new_zeros(2 * n_clusters, offsets.shape[1]).index_add_(0, half, weighted)
        halves = torch.where(mass > 0, sums.view(n_clusters, 2, -1) / mass, 0)
        direction = halves[:, 1] - halves[:, 0]
        threshold = (direction * halves.mean(1)).sum(1)
    return halves, _ward(mass[:, 0, 0], mass[:, 1, 0], direction.square().sum(1))


def _ward(first: Tensor, second: Tensor, squared_gap: Tensor) -> Tensor:
    return squared_gap / (1 / first + 1 / second)
