"""``fuzzyext recluster``."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from fuzzyext.cli import inputs, stored
from fuzzyext.cli.console import complain, plain_warnings
from fuzzyext.cli.outcome import Fit, conclude
from fuzzyext.cli.results import FEATURES, MODEL, Results
from fuzzyext.readers import Samples


def run(args: Namespace) -> None:
    ending = f"k{args.n_clusters}" if isinstance(args.n_clusters, int) else "reclustered"
    home = args.model.parent if args.model.name == MODEL else args.model
    folder = args.out or Results.default_folder(home, ending)
    if (folder / MODEL).resolve() == args.model.resolve():
        raise ValueError(f"recluster leaves {folder} as it is; choose another --out")
    results = Results(folder, args.overwrite, args.input)
    with plain_warnings():
        earlier, metadata = stored.opened(args, args.device)
        read = inputs.read(metadata["kind"], args, metadata)
    if earlier.cluster_names_ is not None and not read.known:
        complain("warning: the new clusters have no names; pass --known again to keep them")
    inputs.announce(read.samples, args.quiet)
    start = time.perf_counter()
    with plain_warnings() as warned:
        features = _features(earlier, read.samples, args.model.with_name(FEATURES), args.quiet)
        X = read.samples if features is None else features
        model = earlier.recluster(X, args.n_clusters, known=read.known or None)
    fit = Fit(model, features, time.perf_counter() - start, warned)
    conclude(metadata["kind"], fit, read, args, results)


def _features(model: Any, samples: Samples, path: Path, quiet: bool) -> np.ndarray | None:
    """What the model's backbone, if it has one, makes of the images."""
    if getattr(model, "backbone_", None) is None:
        return None
    if path.is_file() and model.metadata_.get("images") == stored.digest(samples):
        try:
            features = np.load(path, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise ValueError(f"{path} is damaged; delete it to run the backbone again") from error
        if len(features) != len(samples):
            raise ValueError(f"{path} is of other images; delete it to run the backbone again")
        return features
    if not quiet:
        complain(f"There is no {FEATURES} of these images, so the backbone runs again.")
    return model.backbone_features(samples)
