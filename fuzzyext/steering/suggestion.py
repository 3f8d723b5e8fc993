"""Picks the samples whose labels would tell most about the others."""

import torch
from torch import Generator, Tensor

from fuzzyext.fcm.rows import Rows
from fuzzyext.fcm.starts import best_start
from fuzzyext.spectral.partition import Partitioner
from fuzzyext.steering.known import Known
from fuzzyext.steering.propagation import Propagator

STEPS = 6
RESTARTS = 2


def suggestions(partitioner: Partitioner, count: int, known: Known | None) -> Tensor:
    """The most typical member of each of ``count`` k-means clusters, the largest first.

    Once some labels are known, a point weighs more the further it lies from them and the more they
    leave it in doubt.
    """
    propagator = Propagator(partitioner)
    smoothed, points = propagator.smoothed(propagator.points, STEPS), propagator.points
    weights = torch.ones(len(points))
    if known:
        rows, labels = torch.tensor(known.rows), torch.tensor(known.labels)
        scores = propagator.scores(rows, labels, len(known.names) + 1)[0][partitioner.rows]
        doubts = 1 + scores.clamp_(0, 0.99).topk(2).values.diff()[:, 0]
        places = partitioner.places[rows]
        weights = doubts**4 * Rows(smoothed).nearest(smoothed[places])[0].clamp_(min=1e-6)
        weights[places] = 0
    is_open = weights > 0
    smoothed, points, weights = smoothed[is_open], points[is_open], weights[is_open]
    if count >= len(points):
        return partitioner.rows[is_open]
    table = Rows(smoothed, weights).keep()
    centers = best_start(table, count, RESTARTS, Generator().manual_seed(partitioner.seed))
    cells = table.nearest(centers)[1]
    sums = torch.zeros_like(centers).index_add_(0, cells, weights[:, None] * points)
    # The best of each cell comes first, then the second best, in case some cells are empty.
    order = (points * sums[cells]).sum(1).argsort(descending=True, stable=True)
    grouped, regroup = cells[order].sort(stable=True)
    ranks = torch.arange(len(cells)) - torch.searchsorted(grouped, grouped)
    best = order[regroup[ranks.argsort(stable=True)[:count]]]
    best = best[cells.bincount(weights)[cells[best]].argsort(descending=True, stable=True)]
    return partitioner.rows[is_open][best]
