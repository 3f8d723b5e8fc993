"""Replaces a file as a whole or not at all."""

import contextlib
import errno
import glob
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a hidden draft beside ``path``, which takes its place once the block ends."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(target.parent))
    prefix = f".{target.name[:64]}."
    _remove_abandoned(target.parent.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 8}.tmp"))
    draft = target.with_name(f"{prefix}{secrets.token_hex(4)}.tmp")
    try:
        with _lock(draft), draft.open("xb") as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
            file.close()
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        _remove(draft)


def _remove_abandoned(drafts: Iterator[Path]) -> None:
    """A writer holds its draft's lock until it ends or is killed."""
    for draft in drafts:
        with contextlib.suppress(Timeout, OSError):
            with _lock(draft):
                draft.unlink()
            _remove(draft)


def _lock(draft: Path) -> FileLock:
    return FileLock(draft.with_suffix(".lock"), timeout=0)


def _remove(draft: Path) -> None:
    for path in (draft, draft.with_suffix(".lock")):
        with contextlib.suppress(OSError):
            path.unlink()
