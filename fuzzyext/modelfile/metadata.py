"""Looks at a model's metadata without importing torch."""

import json
import os
from contextlib import suppress
from typing import Any

import safetensors


def peek(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Metadata of dicts, lists and plain values. It is unchecked, and empty if it cannot be read:
    :func:`fuzzyext.load` says what is wrong with a file."""
    with suppress(OSError, LookupError, TypeError, ValueError, safetensors.SafetensorError):
        with safetensors.safe_open(path, "numpy") as stored:
            tree = json.loads(stored.metadata()["fuzzyext"])["tree"]
        tree = json.loads(tree, object_hook=lambda node: dict(node.get("dict", node)))
        return dict(tree["fitted"]["metadata_"])
    return {}
