"""Open an input, and put its name on whatever goes wrong in reading it."""

import bz2
import csv
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED = (EOFError, csv.Error, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error)


@contextmanager
def reading(source: Any, *, folder_allowed: bool = False) -> Iterator[Any]:
    """Give the path of a file, or a DataFrame."""
    if isinstance(source, pd.DataFrame | pd.Series):
        yield pd.DataFrame(source)
        return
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
    except (ValueError, *_DAMAGED) as error:
        raise ValueError(f"{path}: {error}") from error


def suffix_of(source: Path | pd.DataFrame) -> str | None:
    return source.suffix.lower() if isinstance(source, Path) else None


def open_text(path: Path, encoding: str | None) -> IO[str]:
    encoding = "utf-8-sig" if (encoding or "utf8").lower() in ("utf8", "utf-8") else encoding
    if suffix_of(path) != ".zip":
        return _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding)
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files; unpack it, and name the one to read")
        return zipfile.Path(archive, names[0]).open(encoding=encoding)
