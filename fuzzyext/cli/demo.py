"""``fuzzyext demo``: FCACC on a data set that comes with aeon."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

from fuzzyext.cli import fit, inputs
from fuzzyext.cli.console import say
from fuzzyext.cli.results import Results
from fuzzyext.extras import require
from fuzzyext.readers import Samples

NAME = "PickupGestureWiimoteZ"
N_GESTURES = 10


def load() -> Samples:
    series, labels = require("aeon.datasets").load_pickup_gesture_wiimoteZ()
    lengths = [one.shape[-1] for one in series]
    return Samples(
        series,
        ids=range(1, len(series) + 1),
        labels=np.asarray(labels, dtype=str),
        summary=f"{len(series)} series of {min(lengths)} to {max(lengths)} steps, from `{NAME}`",
        notes=[
            f"Each is the acceleration of a hand making one of {N_GESTURES} gestures.",
            "The fit does not see which gesture; that is only used to score it.",
        ],
    )


def run(args: Namespace) -> None:
    results = Results(args.out, args.overwrite) if args.out else None
    samples = load()
    inputs.announce(samples, args.quiet)
    args.n_clusters, args.input = N_GESTURES, Path(NAME)
    fit.cluster(
        "series", inputs.Input(samples, pd.DataFrame(index=range(len(samples))), {}), args, results
    )
    if not results:
        say("For a report with pictures: fuzzyext demo --out demo-results")
