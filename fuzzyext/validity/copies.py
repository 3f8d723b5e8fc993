"""Ties and copies, which make gaps in data that has no groups."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzyext.ops import nearest_neighbors

MOST_COPIES = 64  # of one item; more make a group
JUMP = 2.0  # from the distance to a point's last near-copy to that of the next point
MOST_GRID_COLUMNS = 16  # with more, hardly any two rows tie


class Items(NamedTuple):
    """Points with their copies and near-copies merged."""

    rows: Tensor  # one point of each item
    blur: float  # the distance between copies of an item, over that between neighbouring items


def distinct(
    points: Tensor, k: int, rounding: float = 0.0
) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
    """Merge the points that lie within ``rounding`` of each other.

    Returns the rows that stay, each point's place among them, and the squared distances and places
    of each one's k nearest others, all on the CPU.
    """
    rows = places = torch.arange(len(points))
    while True:
        found = nearest_neighbors(points, points, min(k + 1, len(points)))
        squares, indices = (x.cpu() for x in found)
        first = torch.where(squares <= rounding**2, indices, len(rows)).amin(1)
        if bool((first == torch.arange(len(rows))).all()):
            return rows, places, (squares[:, 1:], indices[:, 1:])
        kept, merged = first.unique(return_inverse=True)
        points, rows, places = points[kept.to(points.device)], rows[kept], merged[places]


def items(points: Tensor) -> Items:
    """Merge near-copies: points far closer to each other than items usually are to the next."""
    points = points - points.median(0).values
    points = (points / points.abs().max().clamp(min=torch.finfo(points.dtype).tiny)).float()
    rows, _, (squares, indices) = distinct(points, MOST_COPIES)
    distances = squares.sqrt()
    if len(rows) < 3:
        return Items(rows, 0.0)
    jumps, last = (distances[:, 1:] / distances[:, :-1]).max(1, keepdim=True)
    n_copies = torch.where(jumps > JUMP, last + 1, 0)
    beyond, order = distances.gather(1, n_copies)[:, 0].sort()
    share = (1 / (n_copies[order, 0] + 1)).cumsum(0)  # so that each item counts once
    spacing = float(beyond[torch.searchsorted(share, share[-1] / 2)])
    is_copy = (torch.arange(indices.shape[1]) < n_copies) & (distances < spacing / JUMP)
    if 2 * int(is_copy[:, 0].sum()) < len(rows):
        return Items(rows, 0.0)
    is_first = torch.where(is_copy, indices, len(rows)).amin(1) > torch.arange(len(rows))
    return Items(rows[is_first], float(distances[is_copy].median()) / spacing)


def unrounded(points: Tensor, n_clusters: int) -> Tensor:
    """Spread the values of each column that lies on a grid evenly over their grid cells.

    A single column of two values is left alone, since it does divide the rows in two. So are
    points that have no more distinct values than there are clusters.
    """
    if points.shape[1] > MOST_GRID_COLUMNS:
        return points
    steps, n_levels = np.zeros(points.shape[1]), np.zeros(points.shape[1], int)
    for j, column in enumerate(points.numpy().T):
        gaps = np.diff(np.unique(column).astype(float))
        if 0 < len(gaps) < len(column) / 2:
            multiples = gaps / gaps.min()
            if np.abs(multiples - multiples.round()).max() < 0.01 and np.median(multiples) < 1.5:
                steps[j], n_levels[j] = gaps.min(), len(gaps) + 1
    if (n_levels == 2).sum() == 1:
        steps[n_levels == 2] = 0
    if not steps.any() or len(np.unique(points.numpy(), axis=0)) <= n_clusters:
        return points
    offsets = np.random.default_rng(0).uniform(-0.5, 0.5, points.shape) * steps
    return points + torch.from_numpy(offsets).to(points.dtype)
