"""Finds wild values in a table, such as a typing error or 999 for "unknown"."""

import numpy as np
import torch
from torch import Tensor

from fuzzyext.fcm.ranks import Ranks
from fuzzyext.fcm.tables import Table, host_rows

TAIL_SHARE = 0.05  # of a column's values, at either end, lie outside its usual range
FENCE = 1.5  # usual ranges from the median: values past it are looked at
JUMP = 3.0
COMPANY = 0.05  # a value has company if another lies within this share of its offset


def wild_rows(table: Table, ranks: Ranks) -> Tensor | None:
    """Which of this rank's rows hold a wild value, or None if no rank has one.

    A wild value is three times as far from its column's median as any value before it, or further
    still, and no different value is near it. So a long tail is spared, and a rare group too.
    """
    probe = host_rows(table.probe(), torch.float64).take(slice(None)).cpu().numpy()
    probe = np.sort(np.concatenate(ranks.gather(probe)), 0)
    if not (tail := int(TAIL_SHARE * len(probe))):
        return None
    median, usual = probe[len(probe) // 2], probe[-1 - tail] - probe[tail]
    reach = np.abs(table.extremes.numpy() - median).max(0) * (len(table) > 0)
    suspect = np.any(ranks.gather((reach > JUMP * FENCE * usual) & (usual > 0)), 0).nonzero()[0]
    if not len(suspect):
        return None

    found, start = [], 0
    for x, _ in host_rows(table.values, torch.float64).chunks():
        offsets = (x.cpu().numpy()[:, suspect] - median[suspect]) / usual[suspect]
        rows, columns = (np.abs(offsets) > FENCE).nonzero()
        found.append((start + rows, columns, offsets[rows, columns]))
        start += len(x)
    rows, columns, offsets = map(np.concatenate, zip(*found, strict=True))
    all_columns, all_offsets = map(
        np.concatenate, zip(*ranks.gather((columns, offsets)), strict=True)
    )
    is_wild = torch.zeros(len(table), dtype=torch.bool)
    for column in range(len(suspect)):
        wild = _wild_values(np.unique(all_offsets[all_columns == column]))
        is_wild[rows[(columns == column) & np.isin(offsets, wild)]] = True
    return is_wild if any(ranks.gather(bool(is_wild.any()))) else None


def _wild_values(offsets: np.ndarray) -> np.ndarray:
    """Of a column's distinct values past the fence, sorted, in usual ranges from its median."""
    sizes = np.sort(np.abs(offsets))
    past_jump = sizes[sizes > JUMP * np.append(FENCE, sizes[:-1])]
    gaps = np.diff(offsets, prepend=-np.inf, append=np.inf)
    is_alone = np.minimum(gaps[:-1], gaps[1:]) > np.maximum(COMPANY * np.abs(offsets), 1)
    return offsets[is_alone & (np.abs(offsets) >= past_jump.min(initial=np.inf))]
