"""Breaks the clusters down by what else is known about the samples."""

import calendar
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.explain.contrasts import TELLING, Phrase
from fuzzyext.explain.numbers import enumerated, percent, short_number
from fuzzyext.readers import Samples
from fuzzyext.readers.samples import listed

FEW_VALUES, MOST_VALUES, VALUES_NAMED = 12, 200, 7
MOST_COLUMNS = 40
FEWEST_REPEATS = 5  # a rarer text may be about one person
TELLING_SHARE = 0.25  # how much more common a value must be in a cluster to be worth a word
OTHER, MISSING = "(other)", "(missing)"


def named_columns(samples: Samples, by: Any) -> pd.DataFrame:
    """The columns that ``by`` names among those that are not data, or that it holds itself."""
    if isinstance(by, pd.Series | pd.DataFrame | dict):
        table = pd.DataFrame(by)
        if len(table) != len(samples):
            raise ValueError(f"by has {len(table):,} rows, for {len(samples):,} samples")
        ids = pd.Index(samples.ids)
        is_shuffled = table.index.is_unique and ids.is_unique and ids.isin(table.index).all()
        has_index = not isinstance(by, dict) and not isinstance(samples.ids, range)
        return (table.loc[ids] if is_shuffled and has_index else table).reset_index(drop=True)
    extra = pd.DataFrame(index=range(len(samples))) if samples.extra is None else samples.extra
    if samples.labels is not None:
        extra = extra.assign(**{samples.plan.label or "label": samples.labels})
    folded, names = {str(name).casefold(): name for name in extra}, []
    for name in [by] if isinstance(by, str) else () if by is None else by:
        if name not in extra and str(name).casefold() not in folded:
            others = (
                f"; those are {listed(extra, 12)}" if extra.shape[1] else ", and there are none"
            )
            raise ValueError(
                f"cannot describe the clusters by `{name}`: it is not among the columns that are "
                f"not data and have one value for each sample{others}"
            )
        names.append(name if name in extra else folded[str(name).casefold()])
    return extra[list(dict.fromkeys(names))]


def groupings(samples: Samples, named: pd.DataFrame) -> dict[str, pd.Categorical]:
    """Each sample's value, out of a few, in every column by which to break the clusters down."""
    found = {str(name): _few_values(named[name]) for name in named}
    if samples.labels is not None:
        labels = pd.Series(samples.labels).replace("", None)
        found.setdefault(samples.plan.label or "label", _few_values(labels))
    for name, column in () if samples.extra is None else samples.extra.items():
        counts = column.value_counts()
        common = counts[counts >= FEWEST_REPEATS]
        is_few = len(common) <= FEW_VALUES and common.sum() > 0.8 * counts.sum()
        if (
            is_few
            and str(name) not in [*found, *(samples.plan.categories or ())]
            and len(found) < MOST_COLUMNS
        ):
            found[str(name)] = _few_values(column, FEWEST_REPEATS)
    for name, values in _of_windows(samples):
        found.setdefault(name, values.remove_unused_categories())
    return {name: x for name, x in found.items() if len(x.categories) > 1 or name in named}


def counts_of(values: pd.Categorical, labels: np.ndarray, n_clusters: int) -> pd.DataFrame:
    """How many members of each cluster [K] have each value."""
    n = len(values.categories)
    counts = np.bincount(labels * n + values.codes, minlength=n_clusters * n)
    return pd.DataFrame(counts.reshape(-1, n), columns=values.categories).rename_axis("cluster")


def association(counts: pd.DataFrame) -> float:
    """Cramér's V, from 0 to 1, less what chance gives."""
    n = counts.to_numpy()[counts.any(axis=1)]
    expected = np.outer(n.sum(axis=1), n.sum(axis=0)) / n.sum()
    excess = ((n - expected) ** 2 / expected).sum() - np.prod(np.subtract(n.shape, 1))
    return float(np.sqrt(max(excess, 0) / n.sum() / max(min(n.shape) - 1, 1)))


def about_values(name: str, counts: pd.DataFrame, cluster: int) -> Phrase:
    """Give "weekday: Sat or Sun (88% against 2%)", for values that are common in a cluster."""
    own = counts.to_numpy()[cluster]
    rest = counts.to_numpy().sum(axis=0) - own
    inside, outside = own / max(own.sum(), 1), rest / max(rest.sum(), 1)
    is_common = (inside > 1.25 * outside) & (inside > outside + 0.03)
    is_common[np.argsort(outside - inside, kind="stable")[VALUES_NAMED:]] = False
    share, elsewhere = inside[is_common].sum(), outside[is_common].sum()
    lead, noise = (
        share - elsewhere,
        np.sqrt(min(len(own), FEW_VALUES) / max(min(own.sum(), rest.sum()), 1)) / 2,
    )
    values = enumerated(counts.columns[is_common], "or")
    text = f"{name}: {values} ({percent(share)} against {percent(elsewhere)})"
    return Phrase(TELLING * lead / TELLING_SHARE if lead > min(2 * noise, 0.99) else 0, text)


def _few_values(column: pd.Series, fewest: int = 1) -> pd.Categorical:
    """Many numbers become quartiles. Of many texts the most common stay."""
    counts = column.value_counts()
    counts = counts[counts >= fewest]
    is_number = column.dtype.kind in "iuf"
    if is_number and len(counts) > FEW_VALUES:
        ranges = column.groupby(pd.qcut(column.rank(), 4, labels=False, duplicates="drop"))
        low, high = ranges.min().map(short_number), ranges.max().map(short_number)
        codes, names = ranges.ngroup().fillna(-1), list(low.where(low == high, low + " to " + high))
    else:
        kept = counts.index[:MOST_VALUES]
        kept = pd.Index(sorted(kept, key=None if is_number else str))
        codes = kept.get_indexer(column)
        names = [f"{value:.12g}" if is_number else str(value) for value in kept]
    texts = np.array([*names, MISSING, OTHER], object)
    values = texts[np.where(column.isna(), -2, codes).astype(int)]
    return pd.Categorical(values, pd.unique(texts)).remove_unused_categories()


def _of_windows(samples: Samples) -> Iterator[tuple[str, pd.Categorical]]:
    """The source, and the parts of the calendar that a window fits into."""
    if samples.sources is not None:
        yield "source", _few_values(pd.Series(samples.sources))
    starts, days = samples.starts, window_days(samples)
    if not isinstance(starts, pd.DatetimeIndex):
        return
    if days <= 1:
        yield "weekday", pd.Categorical.from_codes(starts.day_of_week, list(calendar.day_abbr))
    if days <= 31:
        yield "month", pd.Categorical.from_codes(starts.month - 1, calendar.month_abbr[1:])
    if days <= 366:
        yield "year", _few_values(pd.Series(starts.year))


def window_days(samples: Samples) -> float:
    """How long the series last, if they start at different times. Otherwise infinity."""
    steps = samples.steps
    if not isinstance(steps, pd.TimedeltaIndex) or len(steps) < 2:
        return np.inf
    return (steps[-1] + steps[1] - steps[0]) / pd.Timedelta(days=1)
