"""The rows of a table that are no samples: totals and footnotes."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from fuzzyext.readers.cells import VALUES, Kind, as_cell, kind_of

_TOTAL = re.compile(
    r"(?i)(.*\b)?(total[est]?|totaal|sum(me?a?)?|(ins)?gesamt|all|overall|average|mean)\b.*"
)


def plain_rows(rows: list[list[str]]) -> list[list[str]]:
    """The first rows to judge the columns by: none that is empty, or may be a total or a note."""
    rows = [row for row in rows if any(row)]
    while len(rows) > 1:
        usual, own = (sum(kind_of(cell) in VALUES for cell in rows[i][:9]) for i in (0, -1))
        is_total = len(rows) > 2 and any(map(_TOTAL.fullmatch, set(rows[-1][:3]) - set(rows[-2])))
        if 2 * own >= usual and not is_total:
            break
        rows.pop()
    return rows


def find(frame: pd.DataFrame, kinds: dict, data: Sequence[str], convert: Callable) -> Iterator:
    """Yield the number and cells of each such row, and what it is."""
    tail = frame[-30:].astype(object)
    rows, gaps, end = (
        [list(map(as_cell, row)) for row in tail.to_numpy()],
        np.diff(tail.index),
        None,
    )
    for i in range(len(rows) - 1, 0, -1):  # a lone cell of text, or text below an empty row
        found = [
            (kind_of(cell), kinds.get(name))
            for name, cell in zip(tail, rows[i], strict=True)
            if cell
        ]
        n_values = sum(own == usual and own in VALUES for own, usual in found)
        if n_values > (len(data) > 2) or Kind.TEXT not in dict(found):
            break
        if gaps[i - 1] > gaps.min() or (len(found) == 1 and (end or len(rows)) == i + 1):
            end = i
    for i in range(end or len(rows), len(rows)):
        yield tail.index[i], rows[i], "no values"
    frame = frame[: end - len(rows)] if end else frame
    if not data or kinds[data[0]] == Kind.LIST or len(frame) < 3:
        return
    ends = frame.iloc[np.unique([0, 1, *range(max(len(frame) - 4, 0), len(frame))])].astype(object)
    ends_cells = {i: list(filter(None, map(as_cell, row))) for i, row in ends.iterrows()}
    words = {i: [c for c in cells if kind_of(c) != Kind.NUMBER] for i, cells in ends_cells.items()}
    counts = Counter(sum(words.values(), []))  # a word that several rows share names no total
    named = [i for i in words if any(counts[c] == 1 and _TOTAL.fullmatch(c) for c in words[i])]
    last = frame.index[-1]
    for i in named or [last] * (len(frame) > 5 and (len(frame) < 10**5 or not words[last])):
        own = convert((row := frame.loc[[i], data]).mask(row.isin(words[i])))[0]
        if _sums_up(own, convert(frame[data].drop(named or i)), words[i]):
            yield i, ends_cells[i], "it sums up the others"


def _sums_up(row: np.ndarray, others: np.ndarray, words: list[str]) -> bool | np.bool_:
    row, rest = row[~np.isnan(row)], pd.DataFrame(others[:, ~np.isnan(row)])
    sums, named = rest.sum().to_numpy(), [bool(_TOTAL.fullmatch(word)) for word in words]
    if not any(named):  # under any other name, it takes a match that cannot be chance
        return np.count_nonzero(row > 20) > bool(words) and np.allclose(row, sums, rtol=1e-9)
    decimals = np.argmax([row.round(n) == row for n in range(7)] + [row == row], axis=0)
    is_mean = np.abs(row - rest.mean().to_numpy()) <= 0.51 * 10.0**-decimals
    is_mean &= rest.std().to_numpy() > 2 * 10.0**-decimals  # or any row would be near it
    is_sum = np.isclose(row, sums, rtol=2e-3)  # which a column of shares or prices need not be
    return (
        len(rest) > 1
        and row.any()
        and (is_sum.mean() >= 0.5 or (all(named) and (is_sum | is_mean).all()))
    )
