"""Read a table that has one sample in each row, and what other columns say about a sample."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.readers.cells import Kind, loose_numbers
from fuzzyext.readers.plan import Plan
from fuzzyext.readers.samples import Samples
from fuzzyext.readers.table import Table


def read_rows(table: Table, plan: Plan) -> Samples:
    """The data as [N, columns]. A time column joins the id, as in one row per site and day."""
    naming, columns = [*(plan.id or ()), *(plan.time or ())], list(plan.data or ())
    text, values = table.read(columns)
    samples = Samples(values, range(1, len(values) + 1), columns=columns, notes=table.notes)
    samples.plan = replace(plan, decimal=table.plan.decimal)
    if naming:
        ids = zip(joined(text[naming]).tolist(), text.index, strict=True)
        samples.ids = [id or f"row {row}" for id, row in ids]
        is_named = table.has_header and not naming[0].startswith("unnamed ")
        samples.id_name = " ".join(naming) if is_named else "id"
    about(samples, text.drop(columns=list({*naming} - {plan.label})).reset_index(drop=True), table)
    return samples


def joined(text: pd.DataFrame) -> pd.Categorical:
    """The text of some columns as one."""
    if text.shape[1] < 2:
        return text.iloc[:, 0].array if text.shape[1] else pd.Categorical([""]).repeat(len(text))
    codes, parts = pd.MultiIndex.from_frame(text).factorize()
    names = pd.Series([" ".join(filter(None, part)) for part in parts])
    names[names.duplicated(keep=False)] = pd.Series([" | ".join(part) for part in parts])
    return pd.Categorical.from_codes(codes, names)


def about(samples: Samples, text: pd.DataFrame, table: Table) -> None:
    """Keep the label and the unused columns, given with a row for each sample."""
    if label := samples.plan.label:
        samples.labels = text.pop(label).astype(object).fillna("").to_numpy()
    text = text.astype("category").mask(text.isin([""])).dropna(axis=1, how="all")
    for name in (name for name in text if table.kinds[name] == Kind.NUMBER):
        numbers = loose_numbers([*text[name].cat.categories, ""], table.plan.decimal)
        text[name] = numbers[text[name].cat.codes]
    samples.extra = text


def by_channel(values: np.ndarray, table: Table, columns: list[str]) -> tuple[Any, list, list]:
    """Split the second axis into channels and titles, by the two rows of a header."""
    channels, titles = map(list, zip(*map(table.headings.get, columns), strict=True))
    if not any(channels):
        return values[:, None], [], titles
    places = pd.Series(range(len(columns)), [channels, titles]).unstack(fill_value=-1, sort=False)
    values = values[:, places.to_numpy()]
    values[:, places.to_numpy() < 0] = np.nan
    return values, list(places.index), list(places.columns)
