"""Series whose cluster says little, however high their membership."""

from typing import Any

import numpy as np

from fuzzyext.explain.samples import series_of
from fuzzyext.readers.samples import data_of

SPARSE_SHARE = 0.25
FEWEST_READINGS = 3
ROUNDING = 1e-12
CHUNK_VALUES = 2**22


def flags(X: Any, n_channels: int | None = None) -> np.ndarray:
    """Return "sparse", "constant" or "" for each series [N].

    A series is sparse if it has readings at under a quarter of the share of steps that is usual
    in ``X``, or under three readings where that is unusual. Steps past its last reading count
    only on a shared clock, since a short series is not sparse. It is constant if no channel ever
    changes.

    Examples
    --------
    >>> import numpy as np
    >>> from fuzzyext.explain import flags
    >>> flags([[1, 3, 2, 5, 4], [2, 2, 2, 2, 2], [np.nan] * 4 + [7], [5, 1, 4]]).tolist()
    ['', 'constant', 'sparse', '']
    """
    data, parts = data_of(X), []
    n_chunks = min(len(data) * series_of(data, [0], n_channels).size // CHUNK_VALUES + 1, len(data))
    for rows in np.array_split(np.arange(len(data)), n_chunks):
        x = series_of(data, rows, n_channels)
        known = ~np.isnan(x).all(axis=1)
        low, high = np.fmin.reduce(x, axis=2), np.fmax.reduce(x, axis=2)
        changes = (high - low > ROUNDING * np.abs(high)).any(axis=1)
        parts.append((known.sum(axis=1), x.shape[2] - known[:, ::-1].argmax(axis=1), changes))
    counts, lengths, changes = map(np.concatenate, zip(*parts, strict=True))
    shares = counts / (lengths.max() if getattr(X, "shared_clock", False) else lengths)
    is_sparse = shares < SPARSE_SHARE * np.quantile(shares, 0.75)
    is_sparse |= (counts < FEWEST_READINGS) & (counts < np.quantile(counts, 0.75) / 2)
    return np.select([is_sparse, ~changes], ["sparse", "constant"], "").astype(object)
