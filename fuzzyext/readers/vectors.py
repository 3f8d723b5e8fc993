"""Read one vector per row."""

import os
from typing import Any

import numpy as np

from fuzzyext.readers import arrays
from fuzzyext.readers.files import reading
from fuzzyext.readers.options import Options
from fuzzyext.readers.roles import Roles
from fuzzyext.readers.rows import id_source, read_rows
from fuzzyext.readers.samples import Samples, counted, listed
from fuzzyext.readers.table import open_table

_MOST_ROWS_SKIPPED = 0.2


def read_vectors(
    path: str | os.PathLike[str], *, like: dict[str, Any] | None = None, **options: Any
) -> Samples:
    """Read the rows of a CSV, TSV, xlsx, Parquet, npy or npz file as vectors [N, D].

    Parameters
    ----------
    path : path
    like : dict, optional
        The ``settings`` of an earlier read, to take the same columns in the same order.
    **options
        See `Options`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from fuzzyext.readers import read_vectors
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "fruit.csv")
    ...     _ = file.write_text("name;weight;sugar\\nfig;50,5;16\\nplum;66,1;9,9\\n")
    ...     read_vectors(file)
    Samples(2 rows, 2 columns, ids from `name`)
    """
    given = Options(**options)
    with reading(path) as file:
        if file.suffix.lower() in arrays.SUFFIXES:
            merged = arrays.inherited_options(given, like)
            samples = arrays.read_array(file, merged, (1, 2), "[N, D]")
            samples.data = samples.data.reshape(len(samples), -1)
            samples.settings, source = merged.settings(), ""
        else:
            merged = given.inherit(like)
            roles = Roles(open_table(file, merged), given, like)
            roles.find_row_id()
            samples = read_rows(roles, roles.data("vectors"))
            if not roles.columns:
                _drop_empty_columns(samples)
            samples.settings = merged.settings(id=roles.id, columns=samples.columns)
            source = id_source(roles)
        _handle_gaps(samples, merged.fill_missing, (like or {}).get("medians"))
    n_columns = samples.data.shape[1]
    samples.summary = f"{counted(len(samples), 'row')}, {counted(n_columns, 'column')}{source}"
    return samples


def _drop_empty_columns(samples: Samples) -> None:
    empty = np.isnan(samples.data).all(axis=0)
    if empty.all():
        raise ValueError("there are no values")
    if empty.any():
        names = np.array(samples.columns, dtype=object)
        samples.data, samples.columns = samples.data[:, ~empty], list(names[~empty])
        if named := [name for name in names[empty] if not name.startswith("unnamed ")]:
            samples.notes.append(f"Empty, and so not used: {listed(named)}.")


def _handle_gaps(samples: Samples, fill: bool, medians: list[float] | None) -> None:
    if fill:
        medians = medians or np.nanmedian(samples.data, axis=0).tolist()
        samples.settings["medians"] = medians
    if not np.isnan(samples.data.min()):  # the usual case, found without a mask of the data's size
        return
    samples.leave_out(np.isnan(samples.data).all(axis=1), "no values")
    gaps = np.isnan(samples.data)
    incomplete = gaps.any(axis=1)
    if fill and gaps.any():
        samples.data = np.where(gaps, np.array(medians), samples.data)
        samples.notes.append(f"Filled {counted(gaps.sum(), 'gap')} with the column's median.")
    elif not len(samples) or incomplete.mean() > _MOST_ROWS_SKIPPED:
        worst = gaps.sum(axis=0).argmax()
        raise ValueError(
            f"{incomplete.sum():,} of {len(samples):,} rows lack a value, most often in column "
            f"`{samples.columns[worst] if samples.columns else worst + 1}`; leave that column out "
            "with --ignore, or pass --fill-missing to use each column's median"
        )
    else:
        samples.leave_out(incomplete, "a value is missing (see --fill-missing)")
