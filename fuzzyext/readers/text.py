"""Split delimited text into cells."""

import contextlib
import csv
import re
import warnings
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from fuzzyext.readers.cells import VALUES, Kind, kind_of
from fuzzyext.readers.files import open_text, suffix_of
from fuzzyext.readers.plan import Plan


def split(lines: Iterable[str], separator: Any, quotes: bool | None) -> Any:
    csv.field_size_limit(2**30)  # a cell may hold a whole series
    lines = (line.strip() + "\n" for line in lines) if separator == " " else lines
    quoting: Any = csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting)


def find_separator(lines: list[str]) -> str:
    """Of the separators that split most lines, take the one that lays bare the most values."""
    lines = [line[:2000] for line in lines if line.strip()]
    if re.match(r'\s*(\{\s*"|\[\s*[\[{]|<[?!])', "".join(lines[:2])):
        raise ValueError("not a table; load it with pandas, and pass the DataFrame to the reader")

    def score(separator: str) -> int:
        rows = [next(split([line], separator, True)) for line in lines]
        if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
            return -(separator != ",")
        return sum(len(cell) for row in rows for cell in row if kind_of(cell) in VALUES)

    return max(",;\t| ", key=score)


def swallows_rows(cell: str, separator: Any, width: int) -> bool:
    """Whether a cell runs from one stray quotation mark to another, over rows of numbers."""
    parts = re.split(f"[{separator}\n]", cell) if "\n" in cell and cell[0] != "[" else []
    return len(parts) > min(width, 8) and Kind.NUMBER in map(kind_of, parts[:100])


def count_cells(path: Path, plan: Plan) -> int:
    """No row has more cells than this."""
    with open_text(path, plan.encoding) as file:
        return max(
            len(line.split(None if plan.separator == " " else plan.separator)) for line in file
        )


def load(path: Path, body: int, head: list, plan: Plan, text: Collection[int], missing: Any) -> Any:
    """The rows after the first `body`. Arrow is fast, and pandas takes ragged and padded rows."""
    with open_text(path, plan.encoding) as file:
        list(islice(rows := split(file, plan.separator, plan.quotes), body))
        is_padded = plan.separator == " " or f"{plan.separator} " in file.read(2**16)
    width, frame = max(map(len, head)), None
    if not is_padded and suffix_of(path) not in (".zip", ".xz"):
        with contextlib.suppress(pa.ArrowInvalid):
            frame = _by_arrow(path, rows.line_num, width, plan, text, missing)
    if frame is None:
        try:
            frame = _by_pandas(path, rows.line_num, width, plan, text, missing)
        except pd.errors.ParserError:  # a longer row may yet be a footnote
            frame = _by_pandas(path, rows.line_num, count_cells(path, plan), plan, text, missing)
    for column in (frame[j].astype("category") for j in text if j < width and plan.quotes is None):
        for cell in column.cat.categories.tolist():
            if "\n" in cell and swallows_rows(cell, plan.separator, width):
                raise ValueError(
                    f'row {(column == cell).argmax() + body + 1} has a " that takes in the rows '
                    "below it; pass --no-quotes if it is an ordinary character"
                )
    return frame.set_axis(frame.index + body + 1)


def _by_arrow(path: Path, skip: int, width: int, plan: Plan, text: Any, missing: Any) -> Any:
    word, number = pa.dictionary(pa.int32(), pa.string()), "double" if plan.decimal else "int64"
    types = {str(j): word if j in text else number for j in range(width)}
    reading = pa.csv.ReadOptions(skip_rows=skip, column_names=[*types], block_size=2**22)
    parsing = pa.csv.ParseOptions(delimiter=plan.separator, ignore_empty_lines=False)
    typing = pa.csv.ConvertOptions(column_types=types, null_values=[*missing], check_utf8=False)
    reading.encoding, typing.decimal_point = plan.encoding or "utf8", plan.decimal or "."
    parsing.quote_char = plan.quotes is not False and '"'
    columns = dict(enumerate(pa.csv.read_csv(path, reading, parsing, typing).columns))
    for j in columns:  # one at a time, so that the table is not held twice
        chunks = columns[j].unify_dictionaries().chunks
        columns[j] = np.concatenate([chunk.indices if j in text else chunk for chunk in chunks])
        if j in text:
            columns[j] = pd.Categorical.from_codes(columns[j], chunks[0].dictionary.to_pylist())
        del chunks
        pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=width > 20)


def _by_pandas(path: Path, skip: int, width: int, plan: Plan, text: Any, missing: Any) -> Any:
    words = text if plan.decimal else range(width + 1)
    with open_text(path, plan.encoding) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # text among the numbers
        list(islice(file, skip))
        frame = pd.read_csv(
            file,
            sep=plan.separator,
            quoting=csv.QUOTE_NONE if plan.quotes is False else csv.QUOTE_MINIMAL,
            names=(columns := range(width + 1)),
            dtype=dict.fromkeys(words, str),  # as a category, 007 would become a number
            na_values={j: () if j in text else missing for j in columns},
            keep_default_na=False,
            decimal=plan.decimal or ".",
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    # The copy joins the columns into blocks, without which wide tables crawl.
    return frame.astype({j: "category" for j in words if j in frame}).copy()
