"""Check that an input exists, and put its name on whatever goes wrong in reading it."""

import csv
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def reading(source: str | os.PathLike[str], *, folder_allowed: bool = False) -> Iterator[Path]:
    path = Path(source)
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    if path.is_dir() and not folder_allowed:
        raise IsADirectoryError(f"{path} is a folder; name a file in it")
    try:
        yield path
    except UnicodeError as error:
        raise ValueError(
            f"{path}: not text in the expected encoding; save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16"
        ) from error
    except (ValueError, EOFError, csv.Error, zipfile.BadZipFile) as error:
        raise ValueError(f"{path}: {error}") from error
