"""Read one vector per row."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.categories import encoded, find_categories
from fuzzyext.readers import arrays, tagged
from fuzzyext.readers.cells import Kind
from fuzzyext.readers.files import reading, suffix_of
from fuzzyext.readers.plan import CLOCK_OPTIONS, Options, Plan
from fuzzyext.readers.roles import Roles
from fuzzyext.readers.rows import read_rows
from fuzzyext.readers.samples import Samples, counted, listed
from fuzzyext.readers.table import Table

_MOST_ROWS_SKIPPED = 0.2


def read_vectors(path: Any, *, like: dict[str, Any] | None = None, **options: Any) -> Samples:
    """Read the rows of a file or a DataFrame as vectors [N, D]. The arguments are `read_series`'s.

    A text column named in ``keep`` or ``columns`` becomes a column of 0 and 1 for each category.

    Examples
    --------
    >>> import pandas as pd
    >>> from fuzzyext.readers import read_vectors
    >>> read_vectors(pd.DataFrame({"name": ["fig", "plum"], "mass": [50, 66], "sugar": [16, 9.9]}))
    Samples(2 rows, 2 columns, ids from `name`)
    """
    given, earlier = Options(**options), Plan.from_settings(like)
    given.refuse(["layout", "window", *CLOCK_OPTIONS], "vectors")
    with reading(path) as source:
        if suffix_of(source) in arrays.SUFFIXES:
            samples = arrays.read_array(source, given, earlier, (1, 2), "[N, D]")
            samples.data = samples.data.reshape(len(samples), -1)
        else:
            roles = Roles(tagged.open_any(source, earlier.with_options(given), earlier))
            roles.find_row_id()
            plan = roles.plan(None)
            texts = _text_features(roles.table, plan)
            numbers = [name for name in plan.data or () if name not in texts]
            samples = read_rows(roles.table, replace(plan, data=numbers))
            roles.account(samples)
            _features(samples)
            samples = _with_categories(samples, texts, earlier) if texts else samples
        samples = _without_gaps(samples)
    size = f"{counted(len(samples), 'row')}, {counted(samples.data.shape[1], 'column')}"
    return samples.summed_up(size)


def _text_features(table: Table, plan: Plan) -> list[str]:
    table.kinds |= dict.fromkeys(
        filter(None, map(table.find, table.earlier.categories or ())), Kind.TEXT
    )
    return [name for name in plan.data or () if table.kinds[name] == Kind.TEXT]


def _with_categories(samples: Samples, names: list[str], earlier: Plan) -> Samples:
    """Add a column of 0 and 1 for each category of these text columns."""
    text = pd.DataFrame(samples.extra).reindex(columns=names)
    known = {name.casefold(): shares for name, shares in (earlier.categories or {}).items()}
    found = {n: known.get(n.casefold()) or find_categories(text, [n])[n] for n in names}
    more = encoded(text, found)
    samples.notes.append(f"Used as categories: {listed(names)}.")
    samples.plan = replace(
        samples.plan, data=[*(samples.plan.data or ()), *names], categories=found
    )
    return replace(samples, data=np.hstack([samples.data, more]), columns=[*samples.columns, *more])


def _features(samples: Samples) -> None:
    """Spread lists over columns, and drop empty columns."""
    if samples.data.dtype == object:
        sizes = np.vectorize(len)(samples.data)
        widths = sizes.max(axis=0)
        for i in np.flatnonzero(((sizes != widths) & (sizes > 1)).any(axis=1))[:1]:
            raise ValueError(f"the lists differ in length: that of `{samples.ids[i]}` is too short")
        columns = zip(samples.columns, samples.data.T, widths, strict=True)
        parts = {name: np.array([np.resize(x, n) for x in lists]) for name, lists, n in columns}
        names = [f"{name} {j}" for name, part in parts.items() for j in range(part.shape[1])]
        samples.data, samples.columns = np.hstack(list(parts.values())), names
    elif not samples.plan.columns and 0 < (empty := np.isnan(samples.data).all(axis=0)).mean() < 1:
        known = pd.Index(samples.columns)
        samples.data, samples.columns = samples.data[:, ~empty], list(known[~empty])
        samples.plan = replace(samples.plan, data=samples.columns)
        if named := [name for name in known[empty] if not name.startswith("unnamed ")]:
            samples.notes.append(f"Empty, and so not used: {listed(named)}.")


def _without_gaps(samples: Samples) -> Samples:
    if fill := samples.plan.fill_missing:
        medians = samples.plan.medians or np.nanmedian(samples.data, axis=0).tolist()
        samples.plan = replace(samples.plan, medians=medians)
    if not np.isnan(samples.data.min()):  # the usual case, found without a mask of the data's size
        return samples
    samples = samples.without(np.isnan(samples.data).all(axis=1), "no values")
    incomplete = (gaps := np.isnan(samples.data)).any(axis=1)
    if fill and len(samples):
        samples.notes.append(f"Filled {counted(gaps.sum(), 'gap')} with the column's median.")
        return replace(samples, data=np.where(gaps, np.array(medians), samples.data))
    if not len(samples) or incomplete.mean() > _MOST_ROWS_SKIPPED:
        worst = gaps.sum(axis=0).argmax()
        raise ValueError(
            f"{incomplete.sum():,} of {len(samples):,} rows lack a value, most often in column "
            f"`{samples.columns[worst] if samples.columns else worst + 1}`; leave that column out "
            "with --ignore, or pass --fill-missing to use each column's median"
        )
    return samples.without(incomplete, "a value is missing (see --fill-missing)")
