"""The folder of results, and the tables in it."""

import itertools
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.cli.console import complain
from fuzzyext.readers import Samples

MEMBERSHIPS, MODEL, REPORT, SKIPPED = (
    "memberships.csv",
    "model.fuzzyext",
    "report.html",
    "skipped.csv",
)
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


class Results:
    """A folder that is checked before the work, and written after it."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder, self._overwrite = folder, overwrite
        if self._earlier() and not overwrite:
            raise FileExistsError(
                f"{folder} holds earlier results; choose another --out, or pass --overwrite"
            )
        for path in self._earlier():
            if path.is_dir():
                raise IsADirectoryError(f"cannot write {path}: it is a folder")
        try:
            nearest = next(p for p in (folder, *folder.absolute().parents) if os.path.lexists(p))
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise OSError(f"cannot write to {folder}: {error.strerror}") from error

    @staticmethod
    def default_folder(source: Path, ending: str) -> Path:
        source = source.resolve()
        return Path(f"{source.name if source.is_dir() else source.stem}-{ending}")

    def open(self) -> None:
        """Make the folder. If another run has filled it meanwhile, take a new one beside it."""
        wanted = self.folder.resolve()
        for number in itertools.count(2):
            if self._overwrite or not self._earlier():
                break
            self.folder = wanted.with_name(f"{wanted.name}-{number}")
        if self.folder.resolve() != wanted:
            complain(f"{wanted} has been taken by another run; using {self.folder}")
        self.folder.mkdir(parents=True, exist_ok=True)

    def write_tables(self, samples: Samples, memberships: np.ndarray, scores: np.ndarray) -> None:
        names = [f"membership_{k}" for k in range(memberships.shape[1])]
        table = pd.DataFrame(memberships, columns=names).round(6)
        table.insert(0, "cluster", memberships.argmax(axis=1))
        table.insert(1, "confidence", memberships.max(axis=1).round(6))
        table.insert(2, "outlier_score", (0.0 - scores).astype(np.float32))
        self._write_csv(MEMBERSHIPS, table, samples.id_name, samples.ids)
        if samples.skipped:
            ids, reasons = zip(*samples.skipped, strict=True)
            self._write_csv(SKIPPED, pd.DataFrame({"reason": reasons}), samples.id_name, ids)
        else:
            (self.folder / SKIPPED).unlink(missing_ok=True)

    def write_report(self, html: str) -> None:
        with self._replacing(REPORT) as draft:
            draft.write_text(html, encoding="utf-8", errors="replace")

    def _write_csv(self, name: str, table: pd.DataFrame, heading: str, ids: Sequence[Any]) -> None:
        heading = "id" if heading in table else as_text(heading)
        texts = [] if isinstance(ids, range) else [as_text(str(item)) for item in ids]
        table.insert(0, heading, texts or ids)
        # Without a byte-order mark, a spreadsheet takes UTF-8 for a local code page.
        is_ascii = heading.isascii() and all(map(str.isascii, texts))
        with self._replacing(name) as draft:
            table.to_csv(draft, index=False, encoding="utf-8" if is_ascii else "utf-8-sig")

    def _earlier(self) -> list[Path]:
        paths = (self.folder / name for name in (MEMBERSHIPS, MODEL, REPORT, SKIPPED))
        return [path for path in paths if os.path.lexists(path)]

    @contextmanager
    def _replacing(self, name: str) -> Iterator[Path]:
        draft = self.folder / f".{name}.{os.getpid()}.tmp"
        try:
            yield draft
            draft.replace(self.folder / name)
        finally:
            draft.unlink(missing_ok=True)


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell
