"""Checkpoints of a FuzzyCMeans fit."""

import hashlib
import os
import time
from dataclasses import replace
from typing import Any

import torch

from fuzzyext import modelfile
from fuzzyext.cluster.rows import Rows
from fuzzyext.cluster.solver import Run

SAVE_EVERY = 1.0  # seconds


class Checkpoint:
    """The state of a fit on disk, tied to its data and settings. Rank 0 holds the file."""

    def __init__(self, path: str | os.PathLike[str], rows: Rows, settings: dict[str, Any]) -> None:
        self.path, self.rows = path, rows
        self.identity = {"data": rows.ranks.gather(_digest(rows)), **settings}
        self.saved_at = -SAVE_EVERY

    def load(self) -> tuple[Run, dict[int, float]] | None:
        """Return the saved run and the scores of K, or None if there is no file yet."""
        tree = self.rows.ranks.first(self._read)
        if tree is None:
            return None
        return moved(Run(**tree["run"]), self.rows.device), tree["k_scores"]

    def save(self, run: Run, k_scores: dict[int, float]) -> None:
        """Write the run if it has ended, or if the last save is old enough."""
        due = run.done or time.monotonic() - self.saved_at >= SAVE_EVERY
        if due and self.rows.ranks.rank == 0:
            tree = {"identity": self.identity, "run": vars(run), "k_scores": k_scores}
            modelfile.write(self.path, tree)
            self.saved_at = time.monotonic()

    def _read(self) -> dict[str, Any] | None:
        if not os.path.exists(self.path):
            folder = os.path.dirname(os.path.abspath(self.path))
            if not os.access(folder, os.W_OK):
                raise OSError(f"the checkpoint's folder {folder} is missing or not writable")
            return None
        tree = modelfile.read(self.path)
        if not isinstance(tree, dict) or tree.keys() != {"identity", "run", "k_scores"}:
            raise ValueError(f"{self.path} exists and is not a FuzzyCMeans checkpoint")
        changed = [n for n, value in self.identity.items() if tree["identity"].get(n) != value]
        if changed:
            raise ValueError(
                f"the checkpoint {self.path} is from a fit with other data or settings "
                f"({', '.join(changed)}); delete it or choose another path"
            )
        return tree


def moved(run: Run, device: torch.device) -> Run:
    """Return the run with its tensors on ``device``."""
    anchor = None if run.anchor is None else run.anchor.to(device)
    return replace(run, centers=run.centers.to(device), anchor=anchor)


def _digest(rows: Rows) -> str:
    values = hashlib.sha256(f"{len(rows)} {rows.n_features} {rows.dtype}".encode())
    for x, _ in rows.chunks():
        values.update(x.cpu().numpy())
    if rows.weight is not None:
        values.update(rows.weight.cpu().numpy())
    return values.hexdigest()
