"""The folder of results, and the tables in it."""

import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from fuzzyext.cli import tables
from fuzzyext.cli.console import complain
from fuzzyext.cli.folder import DRAFT, locked, replace_with_draft
from fuzzyext.cli.parser import MODEL
from fuzzyext.readers import Samples

MEMBERSHIPS, SKIPPED = "memberships.csv", "skipped.csv"
CLUSTERS, CONFLICTS, TO_LABEL = "clusters.csv", "conflicts.csv", "to_label.csv"
REPORT, FEATURES = "report.html", "features.npy"
# All that a run may write. These are replaced together, and no other file is ever touched.
PREDICT_FILES = (MEMBERSHIPS, SKIPPED)
FIT_FILES = (*PREDICT_FILES, MODEL, REPORT, CLUSTERS, CONFLICTS, TO_LABEL, FEATURES)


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
        self.written: list[str] = []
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
        self.written.append(name)

    def write_table(self, name: str, table: pd.DataFrame, float_format: str | None = None) -> None:
        with self.file(name) as draft:
            tables.write_csv(table, draft, float_format)

    def write_skipped(self, samples: Samples) -> None:
        if len(table := tables.skipped_table(samples)):
            self.write_table(SKIPPED, table)

    def _holds_labels(self) -> bool:
        """Whether to_label.csv may have been filled in, which makes it the user's own file."""
        with suppress(OSError, ValueError):
            table = pd.read_csv(self.folder / TO_LABEL, dtype=str, keep_default_na=False)
            return [*table][1:3] != [tables.LABEL, "cluster"] or any(table[tables.LABEL])
        return (self.folder / TO_LABEL).is_file()

    def _earlier(self) -> list[str]:
        names = [name for name in FIT_FILES if os.path.lexists(self.folder / name)]
        return [name for name in names if name != TO_LABEL or not self._holds_labels()]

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
            if TO_LABEL in self.written and self._holds_labels():
                (draft / TO_LABEL).unlink()
                self.written.remove(TO_LABEL)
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
