"""A check of finished clusters for a common surprise."""

import warnings

import torch
from torch import Tensor

from fuzzyext.series.data import Batch
from fuzzyext.series.profiles import profile
from fuzzyext.series.scaling import moments
from fuzzyext.spectral.neighbors import own_neighbors
from fuzzyext.validity.pairs import pair_counts

WIDE_LEVELS = 1.0  # their spread, in typical sizes
WIDE_SIZES = 0.4  # the spread of their logarithm
SHAPE_VALUES = 256
# How often a series shares the cluster of its nearest neighbour, from 0 at chance to 1.
EXPLAINS, FAILS_TO_EXPLAIN = 0.7, 0.5


def warn_if_scale_decides(batch: Batch, labels: Tensor) -> None:
    """Warn if series differ widely in level or size, and most are in a cluster that those tell
    from another while shape does not."""
    counts = labels.bincount()
    if len(labels) < 10 or counts.max() > 0.995 * len(labels):
        return
    levels, sizes, shapes = _split(batch)
    typical = sizes.median(0).values + 1e-6
    levels, sizes = levels / typical, (sizes / typical + 0.01).log()
    wide = torch.cat([levels.std(0) > WIDE_LEVELS, sizes.std(0) > WIDE_SIZES])
    if not wide.any():
        return

    def agreement(points: Tensor) -> Tensor:
        """For each two clusters, [K, K]."""
        nearest = own_neighbors(points, 1).indices[:, 0]
        links = pair_counts(labels, labels[nearest], len(counts))
        across, within = links + links.T, links.diagonal() + links.diagonal()[:, None]
        by_chance = 2 * counts * counts[:, None] / (counts + counts[:, None]).square()
        return 1 - across / (across + within) / by_chance

    scales = torch.cat([levels, sizes], 1)[:, wide]
    scales = (scales - scales.mean(0)) / scales.std(0)
    by_scale = (agreement(scales) > EXPLAINS) & (agreement(shapes) < FAILS_TO_EXPLAIN)
    if counts[by_scale.any(1)].sum() > len(labels) / 2:
        warnings.warn(
            "the level or size of the series alone tells some of these clusters apart; "
            'to group them by shape, use scale="series"',
            stacklevel=4,
        )


def _split(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """Each series' level [n, C] and size [n, C], and its profile without them."""
    level, size = moments(batch.values.where(batch.real(), torch.nan))
    shape = Batch((batch.values - level) / (size + 1e-6), batch.lengths)
    stretched = profile(shape, batch.lengths[:, None, None], max(SHAPE_VALUES // size.shape[1], 8))
    return level[..., 0], size[..., 0], stretched.nan_to_num(0)
