"""The folder of results, and the tables in it."""

import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.cli.console import complain
from fuzzyext.cli.folder import DRAFT, locked, replace_with_draft
from fuzzyext.readers import Samples

MEMBERSHIPS, SKIPPED = "memberships.csv", "skipped.csv"
MODEL, REPORT = "model.fuzzyext", "report.html"
# All that a run may write. These are replaced together, and no other file is ever touched.
PREDICT_FILES = (MEMBERSHIPS, SKIPPED)
FIT_FILES = (*PREDICT_FILES, MODEL, REPORT)

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


class Results:
    """A folder that is checked before the work, and written after it as a whole or not at all."""

    def __init__(
        self,
        folder: Path,
        overwrite: bool,
        source: Path | None = None,
        names: Sequence[str] = FIT_FILES,
    ) -> None:
        self.folder, self._overwrite, self._names = folder, overwrite, names
        try:
            nearest = next(p for p in (folder, *folder.absolute().parents) if os.path.lexists(p))
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise OSError(f"cannot write to {folder}: {error.strerror}") from error
        if folder.is_dir():
            with locked(folder):
                if obstacle := self._obstacle():
                    raise FileExistsError(obstacle)
        if source and source.resolve() in {(folder / name).resolve() for name in names}:
            raise FileExistsError(f"the results would replace {source}; choose another --out")

    @staticmethod
    def default_folder(source: Path, ending: str) -> Path:
        source = source.resolve()
        stem = Path(re.sub(r"(?i)\.(gz|bz2|xz|zip)$", "", source.name)).stem
        return Path(f"{source.name if source.is_dir() else stem}-{ending}")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The files that are written inside this block appear together at its end.

        If another run has filled the folder meanwhile, they go to a new one beside it.
        """
        wanted = self.folder.resolve()
        for number in itertools.count(2):
            is_new = not self.folder.exists()
            self.folder.mkdir(parents=True, exist_ok=True)
            with locked(self.folder):
                if not self._obstacle():
                    if number > 2:
                        complain(f"{wanted} has been taken by another run; using {self.folder}")
                    with self._draft(is_new):
                        yield
                    return
            self.folder = wanted.with_name(f"{wanted.name}-{number}")

    @contextmanager
    def file(self, name: str) -> Iterator[Path]:
        """Where to write one of the files, inside `writing`."""
        assert name in self._names, f"{name} is not listed among the files of a run"
        try:
            yield self.folder / DRAFT / name
            with (self.folder / DRAFT / name).open("rb") as file:
                os.fsync(file.fileno())  # a full disk may only show here
        except OSError as error:
            cause = error.strerror or str(error).replace(f"{DRAFT}/", "")
            raise OSError(f"could not write {self.folder / name}: {cause}") from error

    def write_tables(self, samples: Samples, memberships: np.ndarray, scores: np.ndarray) -> None:
        names = [f"membership_{k}" for k in range(memberships.shape[1])]
        table = pd.DataFrame(memberships, columns=names).round(6)
        table.insert(0, "cluster", memberships.argmax(axis=1))
        table.insert(1, "confidence", memberships.max(axis=1).round(6))
        table.insert(2, "outlier_score", (0.0 - scores).astype(np.float32))
        self._write_csv(MEMBERSHIPS, table, samples.id_name, samples.ids)
        if left_out := samples.skipped_columns + samples.skipped:
            ids, reasons = zip(*left_out, strict=True)
            table = pd.DataFrame({"reason": map(as_text, reasons)})
            self._write_csv(SKIPPED, table, samples.id_name, ids)

    def write_report(self, html: str) -> None:
        with self.file(REPORT) as draft:
            draft.write_text(html, encoding="utf-8", errors="replace")

    def _write_csv(self, name: str, table: pd.DataFrame, heading: str, ids: Sequence[Any]) -> None:
        heading = "id" if heading in table else as_text(heading)
        texts = [] if isinstance(ids, range) else [as_text(str(item)) for item in ids]
        table.insert(0, heading, texts or ids)
        # Without a byte-order mark, a spreadsheet takes UTF-8 for a local code page.
        words = table.select_dtypes(exclude="number").to_numpy().flat
        is_ascii = all(map(str.isascii, itertools.chain(table.columns, words)))
        with self.file(name) as draft:
            table.to_csv(draft, index=False, encoding="utf-8" if is_ascii else "utf-8-sig")

    def _earlier(self) -> list[str]:
        return [name for name in FIT_FILES if os.path.lexists(self.folder / name)]

    def _obstacle(self) -> str | None:
        """Why the results cannot go into the folder as it is now."""
        for name in self._earlier():
            if (self.folder / name).is_dir():
                return f"cannot write {self.folder / name}: it is a folder"
            if name not in self._names:
                return (
                    f"{self.folder} holds the {name} of a fit, which these results would not "
                    "match; choose another --out"
                )
        if self._earlier() and not self._overwrite:
            return f"{self.folder} holds earlier results; choose another --out, or pass --overwrite"
        return None

    @contextmanager
    def _draft(self, folder_is_new: bool) -> Iterator[None]:
        draft = self.folder / DRAFT
        try:
            draft.mkdir()
            yield
            replace_with_draft(self.folder, self._earlier())
        except BaseException as error:
            # A report that fails or is interrupted should not cost the training.
            if not isinstance(error, OSError) and (draft / MODEL).exists():
                kept = tempfile.mkdtemp(prefix="unfinished-", dir=self.folder)
                (draft / MODEL).rename(Path(kept, MODEL))
                complain(f"The new model is kept in {self.folder / Path(kept).name}")
            shutil.rmtree(draft, ignore_errors=True)
            if folder_is_new:
                with suppress(OSError):
                    self.folder.rmdir()
            raise


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell
