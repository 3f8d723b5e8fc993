"""The tables of results, and their form in a file that a spreadsheet opens."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.readers import Samples

LABEL = "label"
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


def memberships_table(
    model: Any,
    samples: Samples,
    memberships: np.ndarray,
    scores: np.ndarray,
    described: pd.DataFrame,
    flags: np.ndarray | None,
    known: dict[int, str] | None = None,
) -> pd.DataFrame:
    """A row for each sample. Of the input's text it has only the columns that were asked for."""
    clusters, names = memberships.argmax(axis=1), model.cluster_names_
    sources = samples.sources
    own = {
        "cluster": clusters,
        "confidence": memberships.max(axis=1).round(6),
        "outlier_score": (0.0 - scores).astype(np.float32),
        **{f"membership_{k}": column for k, column in enumerate(memberships.round(6).T)},
        "cluster_name": None if names is None else pd.Series(names)[clusters].array,
        "known": pd.Series(known).reindex(range(len(samples))) if known else None,
        "flag": flags,
        "source": None if sources is None or not any(sources) else sources,
        "start": None if sources is None else samples.starts,
    }
    if samples.labels is not None:
        described = pd.DataFrame({samples.plan.label or LABEL: samples.labels} | dict(described))
    return _with_input(own, samples, np.arange(len(samples)), described)


def to_label_table(
    samples: Samples, rows: np.ndarray, clusters: np.ndarray, described: pd.DataFrame
) -> pd.DataFrame:
    """These rows, with an empty column for their labels. A repeated id could not be read back."""
    rows = rows[~pd.Index(samples.ids).duplicated(keep=False)[rows]]
    return _with_input(
        {LABEL: [""] * len(rows), "cluster": clusters[rows]}, samples, rows, described
    )


def skipped_table(samples: Samples) -> pd.DataFrame:
    heading = "id" if samples.id_name == "reason" else samples.id_name
    return pd.DataFrame(samples.skipped_columns + samples.skipped, columns=[heading, "reason"])


def write_csv(table: pd.DataFrame, path: Path, float_format: str | None = None) -> None:
    table = table.rename(columns=as_text)
    is_ascii = all(map(str.isascii, table.columns))
    for j in (j for j, dtype in enumerate(table.dtypes) if dtype.kind in "OU"):
        codes, values = pd.factorize(table.iloc[:, j])
        texts = [as_text(str(value)) for value in values.tolist()]
        table.isetitem(j, np.array([*texts, ""], object)[codes])
        is_ascii &= all(map(str.isascii, texts))
    # Without a byte-order mark, a spreadsheet takes UTF-8 for a local code page.
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    table.to_csv(path, index=False, encoding=encoding, float_format=float_format)


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell


def _with_input(
    own: dict[str, Any], samples: Samples, rows: np.ndarray, described: pd.DataFrame
) -> pd.DataFrame:
    """Put the ids before our own columns and the input's after them, each under its own heading."""
    columns = {name: column for name, column in own.items() if column is not None}
    heading = "id" if samples.id_name in columns else samples.id_name
    columns = {heading: pd.Index(samples.ids)[rows], **columns}
    for name, column in described.iloc[rows].convert_dtypes().items():
        columns[f"{name} (input)" if name in columns else name] = column.array
    return pd.DataFrame(columns)
