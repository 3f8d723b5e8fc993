"""The one converter for tables of vectors: checks them and picks the precision to work in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_array
from torch import Tensor

from fuzzyext.fcm.ranks import Ranks
from fuzzyext.fcm.rows import Rows

# Squares of values outside this range overflow or vanish in float32.
FLOAT32_RANGE = (1e-10, 1e12)
FLOAT64_RANGE = (1e-100, 1e100)
# Further from the origin than this many standard deviations, float32 centres are too coarse.
FLOAT32_OFFSET = 64
PROBE_ROWS = 255
FOLDED_COLUMNS = 256


@dataclass
class Table:
    """Checked values [N, D]: the caller's own array or tensor wherever that is possible."""

    values: Any
    extremes: Tensor  # [2, D] in float64: each column's lowest and highest value
    wide: bool  # whether float32 would round the values

    @property
    def largest(self) -> float:
        return float(self.extremes.abs().max()) if len(self) else 0.0

    def probe(self) -> Any:
        """A few hundred evenly spaced rows."""
        return self.values[:: (len(self) // PROBE_ROWS) | 1]

    def __len__(self) -> int:
        return len(self.values)


def check_table(X: Any, name: str = "X", allow_empty: bool = False) -> Table:
    """Refuse what is not a finite numeric table, without copying one that is."""
    if isinstance(X, Tensor) and X.layout == torch.strided and not X.is_complex() and X.ndim == 2:
        values: Any = X.detach()
        if not X.shape[1] or not (len(X) or allow_empty):
            raise ValueError(f"{name} is empty: its shape is {tuple(X.shape)}")
    else:
        values = _as_array(X.detach().cpu() if isinstance(X, Tensor) else X, name, allow_empty)
    floating = (
        values.is_floating_point() if isinstance(values, Tensor) else values.dtype.kind == "f"
    )
    wide = values.dtype.itemsize > (4 if floating else 2)
    return Table(values, _extremes(values, wide, name), wide)


def _as_array(X: Any, name: str, allow_empty: bool) -> np.ndarray:
    if np.ma.is_masked(X):
        raise ValueError(f"{name} has masked values: fill them or drop their rows")
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"):
        fewest = 0 if allow_empty else 1
        X = check_array(X, ensure_all_finite=False, ensure_min_samples=fewest, input_name=name)
    if X.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold numbers; got {X.dtype}")
    return X.astype(np.float64) if X.dtype.kind == "O" or X.dtype.itemsize > 8 else X


def _extremes(values: Any, wide: bool, name: str) -> Tensor:
    found, start = [], 0
    for x, _ in host_rows(values, torch.float64 if wide else torch.float32).chunks():
        found.append(_column_extremes(x).to("cpu", torch.float64))
        if not found[-1].abs().max() <= FLOAT64_RANGE[1]:
            row, column = (~(x.double().abs() <= FLOAT64_RANGE[1])).nonzero()[0].tolist()
            value = float(x[row, column])
            fault = "NaN" if np.isnan(value) else "infinity (an infinite value)"
            fault = f"{value:g}, which is too large," if np.isfinite(value) else fault
            raise ValueError(f"{name} contains {fault} in row {start + row}, column {column}")
        start += len(x)
    return _column_extremes(torch.cat(found))


def _column_extremes(x: Tensor) -> Tensor:
    if not len(x):
        return x.new_zeros(2, x.shape[1])
    fold = max(FOLDED_COLUMNS // x.shape[1], 1)  # torch is slow to reduce a few long columns
    if whole := len(x) - len(x) % fold:
        folded = x[:whole].view(-1, fold * x.shape[1])
        x = torch.cat([folded.amin(0).view(fold, -1), folded.amax(0).view(fold, -1), x[whole:]])
    return torch.stack([x.amin(0), x.amax(0)])


def host_rows(values: Any, dtype: torch.dtype) -> Rows:
    """Read ``values`` on the device where they already are."""
    device = values.device if isinstance(values, Tensor) else torch.device("cpu")
    return Rows(values, device=device, dtype=dtype)


def working_dtype(table: Table, ranks: Ranks, standardize: bool, reach: float) -> torch.dtype:
    """float32 where the input has no more than that and it is safe; otherwise float64.

    ``reach`` is the largest value among any given centres.
    """
    parts = ranks.gather((table.wide and len(table) > 0, max(table.largest, reach)))
    largest = max(part[1] for part in parts)
    if 0 < largest < FLOAT64_RANGE[0]:
        raise ValueError(f"X is too small to square: its largest value is {largest:g}")
    if any(part[0] for part in parts):
        return torch.float64
    if standardize or largest == 0:
        return torch.float32
    mean, deviation = column_moments(table.probe(), None, ranks)
    near_origin = mean.abs().max() <= FLOAT32_OFFSET * deviation.max()
    in_range = FLOAT32_RANGE[0] <= largest <= FLOAT32_RANGE[1]
    return torch.float32 if near_origin and in_range else torch.float64


def column_moments(values: Any, weight: Tensor | None, ranks: Ranks) -> tuple[Tensor, Tensor]:
    """Return the columns' weighted mean and standard deviation over all ranks, in float64."""
    rows = host_rows(values, torch.float64)
    rows.weight = None if weight is None else weight.to(rows.device)

    def average(center: Tensor, power: int) -> Tensor:
        total = torch.zeros(rows.n_features, dtype=torch.float64)
        for x, w in rows.chunks():
            terms = (x - center.to(x.device)).pow_(power)
            total += (terms.sum(0) if w is None else w @ terms).cpu()
        total, mass = ranks.add(total, rows.host_weights().sum())
        return total / mass

    # Measured from a real row, a constant column has exactly that mean and no deviation.
    first = slice(1) if weight is None else weight.nonzero()[:1, 0]
    heads = [head for head in ranks.gather(rows.take(first).cpu().numpy()) if len(head)]
    origin = torch.tensor(heads[0][0])
    mean = origin + average(origin, 1)
    return mean, average(mean, 2).sqrt()


def standard_scaling(table: Table, weight: Tensor | None, ranks: Ranks) -> tuple[Tensor, Tensor]:
    """Return the (mean, scale) that standardise the columns. A constant one keeps a scale of 1."""
    mean, deviation = column_moments(table.values, weight, ranks)
    return mean, torch.where(deviation > 1e-15 * mean.abs(), deviation, 1.0)
