"""The state of an unfinished fit on disk."""

import os
import time
from typing import Any

from fuzzyext.modelfile import container

SAVE_EVERY = 1.0  # seconds
SAVE_SHARE = 0.02  # of the running time, at most


class Checkpoint:
    """A file tied to ``identity``: plain values that describe the fit's data and settings."""

    def __init__(self, path: str | os.PathLike[str], identity: dict[str, Any]) -> None:
        self.path, self.identity = path, identity
        self.next_save = 0.0

    def load(self) -> Any:
        """Return the saved state, or None if there is no file yet."""
        if not os.path.exists(self.path):
            folder = os.path.dirname(os.path.abspath(self.path))
            if not os.access(folder, os.W_OK):
                raise OSError(f"the checkpoint's folder {folder} is missing or not writable")
            return None
        tree, version = container.read(self.path)
        if not isinstance(tree, dict) or tree.keys() != {"identity", "state"}:
            raise ValueError(f"{self.path} exists and is not a checkpoint")
        if version != container.FORMAT_VERSION:
            raise ValueError(
                f"the checkpoint {self.path} is from an earlier fuzzyext; delete it to start afresh"
            )
        changed = [n for n, value in self.identity.items() if tree["identity"].get(n) != value]
        if changed:
            raise ValueError(
                f"the checkpoint {self.path} is from a fit with other data or settings "
                f"({', '.join(changed)}); delete it or choose another path"
            )
        return tree["state"]

    def is_due(self) -> bool:
        """Whether the last save is old enough for another."""
        return time.monotonic() >= self.next_save

    def save(self, state: Any) -> None:
        """Replace the file, atomically."""
        start = time.monotonic()
        container.write(self.path, {"identity": self.identity, "state": state})
        self.next_save = start + max(SAVE_EVERY, (time.monotonic() - start) / SAVE_SHARE)
