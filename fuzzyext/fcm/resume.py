"""Checkpoints of a FuzzyCMeans fit."""

import hashlib
import os
from typing import Any

from fuzzyext.checkpoint import Checkpoint
from fuzzyext.fcm.rows import Rows
from fuzzyext.fcm.solver import Run
from fuzzyext.validity.choice import Choice


class SavedRun:
    """A run on disk, tied to its settings and to all ranks' rows. Rank 0 holds the file."""

    def __init__(self, path: str | os.PathLike[str], rows: Rows, settings: dict[str, Any]) -> None:
        self.rows = rows
        self.file = Checkpoint(path, {"data": rows.ranks.gather(_digest(rows)), **settings})

    def load(self) -> tuple[Run, Choice] | None:
        """Return the saved run and its choice of K, or None if there is no file yet."""
        state = self.rows.ranks.first(self.file.load)
        return state and (Run(**state["run"]).to(self.rows.device), Choice(**state["choice"]))

    def save(self, run: Run, choice: Choice) -> None:
        """Write the run if it has ended, or if the last save is old enough."""
        if self.rows.ranks.rank == 0 and (run.done or self.file.is_due()):
            self.file.save({"run": vars(run), "choice": choice})


def _digest(rows: Rows) -> str:
    values = hashlib.sha256(f"{len(rows)} {rows.n_features} {rows.dtype}".encode())
    for x, _ in rows.chunks():
        values.update(x.cpu().numpy().data)
    if rows.weight is not None:
        values.update(rows.weight.cpu().numpy().data)
    return values.hexdigest()
