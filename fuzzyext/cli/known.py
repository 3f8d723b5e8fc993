"""``--known``: labels from a column of the input, or from a file of ids and labels."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.cli.tables import LABEL, as_text
from fuzzyext.readers import Plan, Samples, text
from fuzzyext.readers.cells import MISSING, as_cell, loose_numbers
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
    return known


def _in_file(path: Path, samples: Samples) -> pd.Series:
    """The labels, by the row of their sample."""
    ids = [as_cell(item) for item in samples.ids]
    spellings = {as_text(item): item for item in ids} | {item: item for item in ids}
    id_names = {samples.id_name.casefold(), as_text(samples.id_name).casefold(), "id"}

    def recognised(cells: pd.DataFrame) -> np.ndarray:
        return cells.map(lambda c: c in spellings or c.casefold() in {*id_names, LABEL}).to_numpy()

    cells = max(_readings(path), key=lambda cells: (recognised(cells).sum(), cells.shape[1] > 1))
    headed = cells.map(str.casefold).isin([LABEL]).any(axis=1) & ((cells != "").sum(axis=1) > 1)
    if headed.any():
        names = cells.loc[headed.idxmax()].str.casefold()
        label = (names == LABEL).idxmax()
        others = names.drop(label)
        given = cells.loc[headed.idxmax() + 1 :, [others.isin(id_names).idxmax(), label]]
    elif cells.shape[1] == 2:
        is_turned = np.diff(cells.isin(spellings).apply(lambda x: cells[x.name][x].nunique())) > 0
        given = cells.iloc[:, ::-1] if is_turned[0] else cells
    else:
        raise ValueError(f"expected two columns, of ids and labels, or a column headed `{LABEL}`")
    given = given.set_axis(["id", LABEL], axis=1)[lambda table: table[LABEL] != ""]
    if not headed.any() and len(given) and given["id"].iloc[0].casefold() in id_names - {*ids}:
        given = given[1:]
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
    return given[LABEL].set_axis(rows)[rows >= 0]


def _readings(path: Path) -> list[pd.DataFrame]:
    """The cells under each possible separator, without the empty rows and columns."""
    tables: list[Any] = []
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        as_they_are = {"header": None, "dtype": object, "keep_default_na": False}
        tables = [pd.read_excel(path, engine="calamine", **as_they_are)]
    for separator in () if tables else ",;\t|":
        with open_text(path, None) as file:
            tables.append(pd.DataFrame(text.split(file, separator, True), dtype=object))
    tables = [table.map(as_cell).astype(object) for table in tables]
    return [table.loc[(table != "").any(axis=1), (table != "").any()] for table in tables]


def _rows_of(given: list[str], ids: list[str]) -> np.ndarray:
    """The place of each among the ids, or -1. A spreadsheet respells numbers and dates."""
    rows = np.full(len(given), -1)
    for key in (list, loose_numbers, _times):
        if not len(lost := np.flatnonzero(rows < 0)):
            break
        keys = pd.Series(range(len(ids)), key(ids))
        if keys.index.hasnans:
            continue
        wanted, is_repeated = pd.Index(key([given[i] for i in lost])), keys.index.duplicated(False)
        for i in lost[wanted.isin(keys.index[is_repeated])][:1]:
            raise ValueError(f"`{given[i]}` is the id of several samples; see --id")
        rows[lost] = keys[~is_repeated].reindex(wanted, fill_value=-1)
    return rows


def _times(cells: list[str]) -> np.ndarray:
    column = pd.DataFrame({"id": as_categories(pd.Series(cells, range(1, len(cells) + 1)))})
    with suppress(ValueError):
        return read_times(column, Plan(), Plan())[1]
    return np.full(len(cells), np.nan)
