"""Text columns of a table as columns of 0 and 1. Nothing here imports torch."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

Categories = dict[str, dict[str, float]]  # for each text column, the share of each category

MOST_CATEGORIES = 50


def text_columns(X: Any) -> list[Any]:
    """The columns of a DataFrame that are categorical, or hold text that is not a number."""

    def is_text(column: pd.Series) -> bool:
        if isinstance(column.dtype, pd.CategoricalDtype):
            return True
        words = [x for x in column.dropna().astype(object) if isinstance(x, str) and x.strip()]
        return bool(pd.to_numeric(pd.Series(list(set(words))), errors="coerce").isna().any())

    columns = X.items() if isinstance(X, pd.DataFrame) else ()
    return [name for name, column in columns if column.dtype.kind in "OU" and is_text(column)]


def find_categories(frame: pd.DataFrame, names: Iterable[Any]) -> Categories:
    """Refuses a column that looks like ids or free text."""
    found = {}
    for name in names:
        counts = _as_text(frame[name]).value_counts().drop("", errors="ignore").sort_index()
        if not 0 < len(counts) <= MOST_CATEGORIES or len(counts) == counts.sum() > 5:
            raise ValueError(
                f"column `{name}` is not numeric, and with {len(counts):,} different values in "
                f"{len(frame):,} rows it is no category: correct it, or leave it out"
            )
        found[str(name)] = (counts / counts.sum()).to_dict()
    return found


def encoded(frame: pd.DataFrame, categories: Categories) -> pd.DataFrame:
    """The numeric columns, then one named "column=category" for each category.

    A blank or an unseen category gets the shares, which is the column's mean.
    """
    frame = frame.rename(columns=str)
    for name in (name for name in categories if name not in frame):
        raise ValueError(f"the column `{name}` is missing")
    parts = [frame.drop(columns=list(categories))]
    for name, shares in categories.items():
        text = _as_text(frame[name])
        codes = pd.Index(list(shares)).get_indexer(text)
        if len(unseen := text[(codes < 0) & (text != "")]):
            warnings.warn(
                f"column `{name}` has a category that the model has not seen, such as "
                f"`{unseen.iloc[0]}`, in {len(unseen):,} of the rows: it counts as the average",
                stacklevel=2,
            )
        values = np.vstack([np.eye(len(shares)), list(shares.values())])[codes]
        parts.append(pd.DataFrame(values, frame.index, [f"{name}={x}" for x in shares]))
    return pd.concat(parts, axis=1)


def scales(categories: Categories) -> np.ndarray:
    """For each column of 0 and 1, the divisor that gives its text column a variance of 1 in all."""
    variances = np.array([1 - sum(p * p for p in x.values()) for x in categories.values()])
    return np.sqrt(np.where(variances > 0, variances, 1)).repeat([*map(len, categories.values())])


def _as_text(column: pd.Series) -> pd.Series:
    codes, values = column.factorize()
    texts = np.array([*(str(value).strip() for value in values), ""], object)
    return pd.Series(texts[codes], dtype=object)
