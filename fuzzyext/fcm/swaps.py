"""Leaves a poor k-means optimum: two centres in one group, while two groups share another.

Joining two clusters raises the objective, and cutting one in two lowers it, by Ward's
w_a w_b / (w_a + w_b) |c_a - c_b|^2. A swap does both where the cut gains more than the join
costs, so it always lowers the objective.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from fuzzyext.fcm.rows import Rows
from fuzzyext.ops import fcm_distances

CUT_STEPS = 3
CUTS_TRIED = 4  # for each join, among the widest clusters
MARGIN = 1.05  # smaller gains are not worth another round of k-means


class Cut(NamedTuple):
    gain: float
    halves: Tensor  # [2, D]; the first holds the farthest row
    rest: Tensor  # the weight of the second


def swap_centers(rows: Rows, centers: Tensor) -> Tensor | None:
    """Return ``centers`` [K, D] after every swap that pays, or None if there is none."""
    if len(centers) < 3:
        return None
    distances, labels = rows.nearest(centers)
    weights = rows.host_weights()
    mass = torch.bincount(labels, weights, len(centers))
    spreads = torch.bincount(labels, weights * distances, len(centers))
    joins = _ward(mass, mass.unsqueeze(1), fcm_distances(centers, centers).cpu())
    costs, partners = joins.fill_diagonal_(torch.inf).min(1)

    @functools.cache
    def cut(k: int) -> Cut:
        return _cut(rows, (labels == k).nonzero()[:, 0], distances, centers[k])

    excess = spreads - mass * (spreads / mass).nanmedian()  # over a usual cluster of that size
    widest, ceilings = excess.argsort(descending=True, stable=True).tolist(), spreads.tolist()
    new, touched = centers.clone(), set[int]()
    for a in costs.argsort(stable=True).tolist():
        b, price = int(partners[a]), MARGIN * float(costs[a])
        if a in touched or b in touched:
            continue
        # No cut can gain more than its cluster's spread.
        free = [k for k in widest if ceilings[k] > price and k not in touched and k not in (a, b)]
        k = next((k for k in free[:CUTS_TRIED] if cut(k).gain > price), None)
        if k is None:
            # One of the two may itself hold a small, distant group. Its other rows then join.
            a, b = sorted((a, b), key=lambda k: -excess[k])
            if 3 * excess[a] > price:
                gain, (far, near), rest = cut(a)
                if gain > MARGIN * _ward(rest, mass[b], (near - centers[b]).square().sum().cpu()):
                    share = float(rest / (rest + mass[b]))
                    new[a], new[b] = far, torch.lerp(centers[b], near, share)
                    touched |= {a, b}
            break
        if mass[a] > 0:
            new[b] = torch.lerp(centers[b], centers[a], float(mass[a] / (mass[a] + mass[b])))
        new[a], new[k] = cut(k).halves
        touched |= {a, b, k}
    return new if touched else None


def _cut(rows: Rows, members: Tensor, distances: Tensor, center: Tensor) -> Cut:
    """The better of two runs of 2-means on one cluster: from a cut through its centre, and from
    one that splits off its farthest row."""
    x = rows.take(members)
    cluster = Rows(x, None if rows.weight is None else rows.weight[members]).keep()
    farthest = x[int((distances[members] * rows.host_weights()[members].sign()).argmax())]
    halves = torch.stack([farthest, 2 * center - farthest, farthest, center]).view(2, 2, -1)
    for _ in range(CUT_STEPS):
        halves, mass, _ = cluster.step(halves, 1.0)
    mass, squared_gaps = mass.cpu(), halves.diff(dim=1).square().sum((1, 2)).cpu()
    gain, best = _ward(mass[:, 0], mass[:, 1], squared_gaps).max(0)
    return Cut(float(gain), halves[int(best)], mass[best, 1])


def _ward(first: Tensor, second: Tensor, squared_gap: Tensor) -> Tensor:
    return squared_gap / (1 / first + 1 / second)
