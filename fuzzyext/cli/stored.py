"""What the command line keeps in a model's metadata, to treat a later input alike."""

import hashlib
from argparse import Namespace
from typing import Any

import numpy as np

import fuzzyext
from fuzzyext.cli.inputs import Input
from fuzzyext.readers import Samples


def metadata(kind: str, read: Input, has_features: bool) -> dict[str, Any]:
    found = {"kind": kind, "reader": read.samples.settings, "describe": list(read.described)}
    return found | ({"images": digest(read.samples)} if has_features else {})


def opened(args: Namespace, device: str) -> tuple[Any, dict[str, Any]]:
    """The model of a command, and its metadata, made up if it was saved from Python."""
    model = fuzzyext.load(args.model, device=device).set_params(verbose=not args.quiet)
    kind = next(k for k, name in fuzzyext.ESTIMATORS.items() if name == type(model).__name__)
    # The reader finds the columns of a DataFrame by name, and hands them on as an array.
    names = list(vars(model).pop("feature_names_in_", []))
    categories = getattr(model, "categories_", None) or {}
    names = names[: len(names) - sum(map(len, categories.values()))] + list(categories)
    return model, {
        "reader": {"columns": names, "categories": categories or None} if names else {},
        **model.metadata_,
        "kind": kind if getattr(model, "takes_images", True) else "vectors",
    }


def digest(samples: Samples) -> str:
    """Tells whether a file of features belongs to these images, in this order."""
    found = hashlib.sha256()
    for image in samples.data:
        found.update(np.ascontiguousarray(image).data)
    return found.hexdigest()
