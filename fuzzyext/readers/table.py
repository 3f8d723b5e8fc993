"""A table in any supported format, read a chunk at a time."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd

from fuzzyext.readers import cells, headings
from fuzzyext.readers.layout import find_layout, find_separator, split
from fuzzyext.readers.options import Options
from fuzzyext.readers.samples import listed

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", "")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_CHUNK_CELLS = 2_000_000
_HEAD_CELLS = 100_000


class Text(NamedTuple):
    """A column of text: the cell of row i is `distinct[codes[i]]`, and "" if it is empty."""

    codes: np.ndarray
    distinct: pd.Index

    def strings(self) -> np.ndarray:
        return np.array([cells.tidy(text) for text in self.distinct], dtype=object)[self.codes]


class Chunk(NamedTuple):
    rows: np.ndarray  # [n], numbered as a spreadsheet shows them
    text: dict[str, Text]
    values: np.ndarray  # [n, columns]


class Table:
    """Column names, the first rows as text, and the means to go through all rows."""

    def __init__(self, names: list[str], head: list[list[str]], options: Options) -> None:
        if not head:
            raise ValueError("the table has no rows of data")
        self.names = _distinct_names(names)
        self.has_header = True
        self.missing = cells.MISSING | set(options.na_values)
        self.decimal = options.decimal
        self.notes: list[str] = []
        padded = [row + [""] * (len(names) - len(row)) for row in head]
        self.head = dict(zip(self.names, zip(*padded, strict=False), strict=False))
        self.kinds = {
            name: cells.column_kind(column, self.missing) for name, column in self.head.items()
        }
        self._na_values = options.na_values

    def find(self, name: str) -> str | None:
        """The column with this heading, in any letter case, or at this position from 1."""
        wanted = cells.tidy(str(name))
        if wanted in self.head:
            return wanted
        alike = [known for known in self.names if known.casefold() == wanted.casefold()]
        if not alike and wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return self.names[int(wanted) - 1]
        return alike[0] if alike else None

    def head_numbers(self, name: str) -> np.ndarray:
        """The numbers among the first cells of a column."""
        values = (cells.number(cell, self.decimal or ".") for cell in self.head[name])
        return np.array([value for value in values if value is not None], dtype=float)

    def chunks(self, text: Sequence[str], numbers: Sequence[str]) -> Iterator[Chunk]:
        for frame in self._frames(text):
            if len(frame):
                columns = {name: _as_text(frame[name]) for name in text}
                yield Chunk(frame.index.to_numpy(), columns, self._values(frame[list(numbers)]))

    def _frames(self, text: Sequence[str]) -> Iterator[pd.DataFrame]:
        raise NotImplementedError

    def _values(self, frame: pd.DataFrame) -> np.ndarray:
        is_number = np.array([dtype.kind in "iuf" for dtype in frame.dtypes], dtype=bool)
        values = np.empty(frame.shape)
        values[:, is_number] = frame.loc[:, is_number].to_numpy(float, na_value=np.nan)
        for j in np.flatnonzero(~is_number):
            values[:, j] = cells.to_numbers(frame.iloc[:, j], self.decimal, self.missing)
        values = cells.without_sentinels(values, self._na_values)
        for i, j in np.argwhere(np.isinf(values))[:1]:
            raise ValueError(
                f"row {frame.index[i]}, column `{frame.columns[j]}` is infinite; "
                "pass --na-values inf to treat that as a missing value"
            )
        return values


class DelimitedTable(Table):
    """Delimited text, which is also the form that a sheet is put in."""

    def __init__(self, reopen: Callable[[], TextIO], options: Options, separator: str = "") -> None:
        with reopen() as file:
            self._separator = separator or find_separator(list(islice(file, 60)))
            file.seek(0)
            rows = _first_rows(file, self._separator)
            header, self._body = find_layout(
                rows, cells.MISSING | set(options.na_values), options.header
            )
            head = [row for row in rows[self._body :] if any(row)]
            if header is None:  # rows may be of any length, so look at them all
                file.seek(0)
                width = max(line.count(self._separator) for line in file) + 1
                if self._separator == " ":
                    file.seek(0)
                    width = max(len(line.split()) for line in file)
                names = [str(position + 1) for position in range(width)]
            else:
                names = rows[header]
        super().__init__(names, head, options)
        self.has_header = header is not None
        self._reopen = reopen
        self._width = max(len(names), *map(len, head)) + 1
        self._settle_decimal()
        passed = [i + 1 for i in range(self._body) if i != header and any(rows[i])]
        if passed:
            self.notes.append(f"Skipped above the data: row {', '.join(map(str, passed))}.")
        if header is None:
            self.notes.append("There is no header row, so columns go by their position.")

    def _settle_decimal(self) -> None:
        numeric = [name for name in self.names if self.kinds[name] == cells.Kind.NUMBER]
        sample = [cell for name in numeric[:200] for cell in self.head[name]]
        self.decimal = self.decimal or cells.decimal_mark(sample)
        # Semicolons come from places where 1.234 is more than a thousand.
        if self.decimal is None and self._separator == ";":
            for cell in sample:
                if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell):
                    raise cells.ambiguous_number(repr(cell))

    def _frames(self, text: Sequence[str]) -> Iterator[pd.DataFrame]:
        wordy = (cells.Kind.TEXT, cells.Kind.DATE, cells.Kind.CLOCK)
        as_text = {i for i, n in enumerate(self.names) if n in text or self.kinds[n] in wordy}
        with self._reopen() as file:
            for _ in islice(split(file, self._separator), self._body):
                pass
            reader = pd.read_csv(
                file,
                sep=self._separator,
                header=None,
                names=range(self._width),
                index_col=False,
                dtype=dict.fromkeys(as_text, "category"),
                na_values={i: {""} if i in as_text else self.missing for i in range(self._width)},
                keep_default_na=False,
                decimal=self.decimal or ".",
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
                chunksize=max(_CHUNK_CELLS // self._width, 500),
            )
            previous = None
            for frame in map(self._named_rows, reader):
                if len(frame):
                    if previous is not None:
                        yield previous
                    previous = frame
            if previous is not None:
                yield self._without_totals(self._without_footnotes(previous))

    def _named_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy()  # joins the columns into blocks, without which wide tables crawl
        frame.index += self._body + 1
        filled = frame.notna().to_numpy()
        for row in frame.index[filled[:, len(self.names) :].any(axis=1)][:1]:
            raise ValueError(
                f"row {row} has more cells than the {len(self.names)} that the header names"
            )
        return frame.iloc[filled.any(axis=1), : len(self.names)].set_axis(self.names, axis=1)

    def _without_footnotes(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Drop lone cells of text that an empty row sets off from the table."""
        after_gaps = np.flatnonzero(np.diff(frame.index[-20:]) > 1) + 1 + max(len(frame) - 20, 0)
        for start in after_gaps:
            rows = [row.dropna().map(str) for _, row in frame.iloc[start:].iterrows()]
            if all([cells.kind_of(cell) for cell in row] == [cells.Kind.TEXT] for row in rows):
                self.notes.append(
                    f"Skipped the text below the data, from row {frame.index[start]}."
                )
                return frame.iloc[:start]
        return frame

    def _without_totals(self, frame: pd.DataFrame) -> pd.DataFrame:
        while len(frame):
            words = [cell for cell in frame.iloc[-1, :50] if isinstance(cell, str)]
            above = set(frame.iloc[-3:-1, :50].to_numpy().ravel())
            if not any(headings.is_total(word) and word not in above for word in words):
                break
            self.notes.append(f"Skipped row {frame.index[-1]}, which sums up the others.")
            frame = frame.iloc[:-1]
        return frame


class ParquetTable(Table):
    def __init__(self, path: Path, options: Options) -> None:
        self._path = path
        first = next(self._batches(_HEAD_CELLS), pd.DataFrame()).iloc[:2000]
        head = first.astype(object).where(first.notna(), "").map(str).to_numpy().tolist()
        super().__init__([cells.tidy(name) for name in first.columns], head, options)

    def _batches(self, n_cells: int) -> Iterator[pd.DataFrame]:
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(self._path) as file:
            for batch in file.iter_batches(max(n_cells // max(len(file.schema), 1), 20)):
                yield batch.to_pandas(ignore_metadata=True)  # an index is a column like any other

    def _frames(self, text: Sequence[str]) -> Iterator[pd.DataFrame]:
        n_rows = 0
        for frame in self._batches(_CHUNK_CELLS):
            frame.index += n_rows + 1
            n_rows += len(frame)
            yield frame.set_axis(self.names, axis=1).dropna(how="all")


def open_table(path: Path, options: Options) -> Table:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return ParquetTable(path, options)
    if suffix in _WORKBOOKS:
        name, text = _sheet_as_csv(path, options.sheet)
        table = DelimitedTable(partial(io.StringIO, text), options, ",")
        table.notes.insert(0, f"Read the sheet `{name}`.")
        return table
    if suffix in _TEXT:
        return DelimitedTable(lambda: path.open(encoding=options.encoding), options)
    raise ValueError(f"cannot read {suffix} files; use CSV, TSV, xlsx, Parquet, npy or npz")


def _sheet_as_csv(path: Path, wanted: str | None) -> tuple[str, str]:
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise ValueError(f"not a readable workbook ({error})") from error
    if wanted is None:
        sizes = {
            name: sum(
                cells.kind_of(str(c)) == cells.Kind.NUMBER for c in sheet.iloc[:100, :50].stack()
            )
            for name, sheet in sheets.items()
        }
        with_data = [name for name in sheets if 5 * sizes[name] >= max(sizes.values())]
        if len(with_data) > 1:
            raise ValueError(f"the sheets {listed(with_data)} all hold data; pick one with --sheet")
        wanted = with_data[0]
    if wanted not in sheets:
        raise ValueError(f"there is no sheet `{wanted}`; the sheets are {listed(sheets)}")
    return wanted, sheets[wanted].to_csv(index=False, header=False, lineterminator="\n")


def _first_rows(file: TextIO, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    n_cells = 0
    for row in islice(split(file, separator), 2000):
        rows.append([cells.tidy(cell) for cell in row])
        n_cells += len(row)
        if n_cells > _HEAD_CELLS and len(rows) >= 12:
            break
    return rows


def _distinct_names(names: list[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        name = name or f"unnamed {position}"
        distinct[f"{name} ({position})" if name in distinct else name] = None
    return list(distinct)


def _as_text(column: pd.Series) -> Text:
    codes, distinct = pd.factorize(column)
    texts = pd.Index(np.asarray(distinct) if column.dtype == "category" else distinct).astype(str)
    if (codes < 0).any():  # the code of an empty cell is -1, which picks the last text
        texts = texts.append(pd.Index([""]))
    return Text((codes % len(texts)).astype(np.int32), texts.str.strip())
