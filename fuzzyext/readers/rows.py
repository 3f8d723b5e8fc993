"""Read a table that has one sample in each row."""

import numpy as np

from fuzzyext.readers.roles import Roles
from fuzzyext.readers.samples import Samples


def read_rows(roles: Roles, data: list[str]) -> Samples:
    """The data as [N, columns]. A time column joins the id, as in one row per site and day."""
    naming = [name for name in (roles.id, *roles.time) if name]
    text = [*naming, roles.label] if roles.label else naming
    chunks = list(roles.table.chunks(text, data))
    if not chunks:
        raise ValueError("the table has no rows of data")
    strings = {
        name: np.concatenate([chunk.text[name].strings() for chunk in chunks]) for name in text
    }
    values = np.concatenate([chunk.values for chunk in chunks])
    samples = Samples(values, range(1, len(values) + 1), columns=data, notes=roles.table.notes)
    if naming:
        rows = np.concatenate([chunk.rows for chunk in chunks])
        parts = zip(*(strings[name] for name in naming), strict=True)
        samples.ids = [
            " ".join(part).strip() or f"row {row}" for part, row in zip(parts, rows, strict=True)
        ]
        is_named = roles.table.has_header and not naming[0].startswith("unnamed ")
        samples.id_name = " ".join(naming) if is_named else "id"
    if roles.label:
        samples.labels = strings[roles.label]
    return samples


def id_source(roles: Roles) -> str:
    """The end of a summary: where ids and labels came from."""
    ids = f", ids from `{roles.id}`" if roles.id else ""
    return ids + (f", labels from `{roles.label}`" if roles.label else "")
