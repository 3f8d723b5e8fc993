"""``fuzzyext demo``: FCACC on a data set that comes with aeon."""

from argparse import Namespace

import numpy as np

from fuzzyext.cli import fit, inputs
from fuzzyext.cli.console import say
from fuzzyext.cli.results import Results
from fuzzyext.extras import require
from fuzzyext.readers import Samples

NAME = "PickupGestureWiimoteZ"


def load() -> Samples:
    series, labels = require("aeon.datasets").load_pickup_gesture_wiimoteZ()
    return Samples(
        series, range(1, len(series) + 1), labels=np.asarray(labels, dtype=str), summary=NAME
    )


def run(args: Namespace) -> None:
    results = Results(args.out, args.overwrite) if args.out else None
    samples = load()
    inputs.announce(samples, args.quiet)
    args.n_clusters = len(np.unique(np.asarray(samples.labels)))
    fit.cluster("series", samples, args, results, f"Clusters in {NAME}")
    if not results:
        say("For a report with pictures: fuzzyext demo --out demo-results")
