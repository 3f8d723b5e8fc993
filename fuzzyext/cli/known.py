"""``--known``: labels from a column of the input, or from a file of ids and labels."""

import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from fuzzyext.cli.tables import LABEL, as_text
from fuzzyext.readers import Plan, Samples, text
from fuzzyext.readers.cells import MISSING, Kind, as_cell, column_kind
from fuzzyext.readers.cells import as_text as as_categories
from fuzzyext.readers.files import open_text, reading
from fuzzyext.readers.samples import counted, listed
from fuzzyext.readers.times import read_times

NO_LABEL = MISSING - {"None", "-"}  # which may well name a class


def read_known(samples: Samples, columns: pd.DataFrame, files: Sequence[Path]) -> dict[int, str]:
    """Each labelled sample's row, with its label. A note on `samples` says what was found."""
    sources = {
        f"`{name}`": column.dropna().convert_dtypes().astype(str)
        for name, column in columns.items()
    }
    for path in files:
        with reading(path):
            sources[str(path)] = _in_file(path, samples)
    known: dict[int, str] = {}
    for source, labels in sources.items():
        is_blank = labels.isin(NO_LABEL)
        if is_blank.all():
            raise ValueError(f"{source} holds no labels; fill some in, or leave out --known")
        for row, label in labels[~is_blank].items():
            if known.setdefault(row, label) != label:
                both = listed([known[row], label])
                raise ValueError(f"{source}: `{samples.ids[row]}` has two known labels, {both}")
        counts = labels[~is_blank].value_counts(sort=False).sort_index()
        shown = ", ".join(f"{n:,} `{label}`" for label, n in counts[:12].items())
        blanks = listed(set(labels[is_blank]) - {""})
        samples.notes.append(
            f"Known from {source}: {shown}{', ...' * (len(counts) > 12)}."
            + f" Taken as no label: {blanks}." * bool(blanks)
        )
    spellings: dict[str, str] = {}
    for label in sorted(set(known.values())):
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (other := spellings.setdefault(plain, label)) != label:
            warnings.warn(f"`{other}` and `{label}` count as two known labels", stacklevel=1)
    return known


def _in_file(path: Path, samples: Samples) -> pd.Series:
    """The labels, by the row of their sample."""
    ids = [as_cell(item) for item in samples.ids]
    spellings = {as_text(item): item for item in ids} | {item: item for item in ids}
    given = _two_columns(path, samples.id_name, {*spellings})
    rows = _rows_of([spellings.get(item, item) for item in given["id"]], ids)
    if len(strangers := given["id"][rows < 0]):
        if (rows < 0).all():
            raise ValueError(
                f"none of {listed(strangers, 3)} is the id of a sample; those are {listed(ids, 3)}"
            )
        warnings.warn(
            f"{path}: left out {counted(len(strangers), 'row')} whose id is no sample's: "
            + listed(strangers),
            stacklevel=1,
        )
    labels = given[LABEL].replace(r"^(-?\d+)\.0$", r"\1", regex=True)  # as pandas writes beside NaN
    return labels.set_axis(rows)[rows >= 0]


def _two_columns(path: Path, id_name: str, ids: set[str]) -> pd.DataFrame:
    """The rows that have a label. The right separator lays bare the most ids and headings."""
    id_names = {id_name.casefold(), as_text(id_name).casefold(), "id"} - ids

    def is_heading(cells: pd.DataFrame) -> pd.DataFrame:
        return cells[:100].map(lambda cell: cell.casefold() in {LABEL, *id_names})

    def recognised(cells: pd.DataFrame) -> tuple[int, int]:
        return cells.isin(ids).sum().sum() + is_heading(cells).sum().sum(), cells.shape[1]

    cells = max(map(_tidied, _readings(path)), key=recognised)
    names = pd.Series("", cells.columns)
    for row in cells[:100].index[is_heading(cells).any(axis=1)]:
        if (cells.loc[row] != "").sum() > 1:
            names, cells = cells.loc[row].str.casefold(), cells.loc[row + 1 :]
            break
    if len(names) < 2 or (len(names) > 2 and sum(names == LABEL) != 1):
        raise ValueError(f"expected two columns, of ids and labels, or one headed `{LABEL}`")
    id = names[names != LABEL].isin(id_names).idxmax()
    label = (names.drop(id) == LABEL).idxmax()
    return cells.loc[cells[label] != "", [id, label]].set_axis(["id", LABEL], axis=1)


def _readings(path: Path) -> Iterator[pd.DataFrame]:
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        yield pd.read_excel(path, header=None, dtype=object, na_filter=False, engine="calamine")
        return
    for separator in ",;\t|":
        with open_text(path, None) as file:
            columns = zip_longest(*text.split(file, separator, True), fillvalue="")
            yield pd.DataFrame(dict(enumerate(columns)), dtype=object)


def _tidied(table: pd.DataFrame) -> pd.DataFrame:
    table = table.map(as_cell).astype(object)
    return table.loc[(table != "").any(axis=1), (table != "").any()]


def _rows_of(given: list[str], ids: list[str]) -> np.ndarray:
    """The place of each among the ids, or -1. A spreadsheet respells numbers and dates."""
    rows = np.full(len(given), -1)
    for key in (list, _whole_numbers, _dates):
        if not len(lost := np.flatnonzero(rows < 0)):
            break
        keys = pd.Series(range(len(ids)), pd.Index(key(ids), object))
        if keys.index.hasnans:
            continue
        wanted, is_repeated = (
            pd.Index(key([given[i] for i in lost]), object),
            keys.index.duplicated(False),
        )
        for i in lost[wanted.isin(keys.index[is_repeated])][:1]:
            raise ValueError(f"`{given[i]}` is the id of several samples; see --id")
        rows[lost] = keys[~is_repeated].reindex(wanted, fill_value=-1)
    return rows


def _whole_numbers(cells: list[str]) -> list[int | None]:
    found = (re.fullmatch(r"(\d{1,3}(?:[,. ']\d{3})+)|(\d+)(?:[.,]00?)?", cell) for cell in cells)
    return [match and int(re.sub(r"\D", "", match[1] or match[2])) for match in found]


def _dates(cells: list[str]) -> np.ndarray:
    """All NaN unless the order of day and month is certain."""
    if column_kind(cells[:100]) == Kind.DATE:
        with suppress(ValueError):
            column = as_categories(pd.Series(cells))
            return read_times(pd.DataFrame({"id": column}), Plan(), Plan())[1]
    return np.full(len(cells), np.nan)
