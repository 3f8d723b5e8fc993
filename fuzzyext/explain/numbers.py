"""Statistics that leave out NaN, and numbers as text."""

from collections.abc import Iterable

import numpy as np


def quantiles(x: np.ndarray, levels: list[float]) -> np.ndarray:
    """Over the first axis; NaN where there is no value. Far quicker than ``np.nanquantile``."""
    x = np.sort(x, axis=0) if len(x) else np.full((1, *x.shape[1:]), np.nan)
    places = np.multiply.outer(levels, np.maximum((~np.isnan(x)).sum(axis=0) - 1, 0))
    low, high = (np.take_along_axis(x, f(places).astype(int), 0) for f in (np.floor, np.ceil))
    return low + (high - low) * (places % 1)


def median(x: np.ndarray) -> np.ndarray:
    return quantiles(x, [0.5])[0]


def mean(x: np.ndarray) -> np.ndarray:
    """Over the last axis, which is kept."""
    counts = (~np.isnan(x)).sum(axis=-1, keepdims=True)
    return np.nansum(x, axis=-1, keepdims=True) / np.where(counts, counts, np.nan)


def deviation(x: np.ndarray) -> np.ndarray:
    """Over the last axis, which is kept. It holds for values whose squares would overflow."""
    x = x - mean(x)
    unit = np.fmax.reduce(np.abs(x), axis=-1, keepdims=True, initial=np.finfo(float).tiny)
    return np.sqrt(mean((x / unit) ** 2)) * unit


def standardised(x: np.ndarray) -> np.ndarray:
    spread = deviation(x)
    return (x - mean(x)) / np.where(spread > 1e-12 * np.abs(mean(x)), spread, np.inf)


def short_number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 10**digits - 1 < abs(value) < 1e9 else f"{value + 0.0:,.{digits}g}"


def against(own: float, rest: float) -> str:
    """Give "1,013.2 against 1,013.4", with as many digits as it takes to tell them apart."""
    digits = next((n for n in range(3, 13) if abs(own - rest) >= abs(own) * 10.0 ** (1 - n)), 3)
    return f"{short_number(own, digits)} against {short_number(rest, digits)}"


def enumerated(items: Iterable[object], conjunction: str) -> str:
    """Give "a, b or c"."""
    texts = list(map(str, items))
    return f" {conjunction} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 < share < 1 else f"{share:.0%}"
