"""Three overlapping crops of each series in a batch."""

from typing import NamedTuple

import torch
from torch import Tensor


class Views(NamedTuple):
    """Views b, c and a of B series, each starting at step 0 of a buffer of W steps."""

    starts: Tensor  # [3, B] within the series
    lengths: Tensor  # [3, B]
    overlap: Tensor  # [B]: the number of steps that all three share
    lead: Tensor  # [B]: the steps that view b has before the overlap


def draw_views(lengths: Tensor, window: int, draws: Tensor) -> Views:
    """Place the views inside a random window of each series. ``draws`` [5, B] is uniform.

    View a is the overlap, b extends it to the left and c to the right. The whole batch shares
    one relative size of overlap, so that its series have steps in common to contrast.
    """
    span = lengths.clamp(max=window)
    overlap = (2 + draws[0, 0] * (span - 1)).long().minimum(span)
    before = (draws[1] * (span - overlap + 1)).long()
    room = torch.stack([lengths - span, before, span - overlap - before])
    offset, lead, tail = (draws[2:] * (room + 1)).long().minimum(room)
    start = offset + before
    return Views(
        torch.stack([start - lead, start, start]),
        torch.stack([overlap + lead, overlap + tail, overlap]),
        overlap,
        lead,
    )
