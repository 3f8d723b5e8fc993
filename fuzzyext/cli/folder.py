"""Replace some files of a folder together, and leave all its other files alone.

The new files are written to a hidden draft. Then the old ones all move out before any new one
moves in, so the folder never holds files of two runs. The names of the hidden folders record how
far that got, and after a kill the next run undoes it or finishes it.
"""

import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DRAFT, _OLD, _READY = ".fuzzyext-draft", ".fuzzyext-old", ".fuzzyext-ready"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other run writes here, and put right what a killed one has left."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems cannot lock a folder
            fcntl.flock(handle, fcntl.LOCK_EX)
        _settle(folder)
        yield
    finally:
        os.close(handle)


def replace_with_draft(folder: Path, old_names: Iterable[str]) -> None:
    """Put the draft's files in the place of these, or raise and change nothing."""
    (folder / _OLD).mkdir()
    moves = [(folder / name, folder / _OLD / name) for name in old_names]
    moves.append((folder / DRAFT, folder / _READY))
    moves += [(folder / _READY / name, folder / name) for name in os.listdir(folder / DRAFT)]
    done = []
    try:
        for source, target in moves:
            os.replace(source, target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            os.replace(target, source)
        raise
    finally:
        _settle(folder)


def _settle(folder: Path) -> None:
    # Only files that wait in _READY outrank the old ones, and _READY is removed last.
    waiting = folder / (_READY if (folder / _READY).is_dir() else _OLD)
    for path in list(waiting.iterdir()) if waiting.is_dir() else ():
        os.replace(path, folder / path.name)
    for name in (_OLD, DRAFT, _READY):
        with suppress(FileNotFoundError):
            shutil.rmtree(folder / name)
