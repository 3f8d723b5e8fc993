"""``fuzzyext series``, ``images`` and ``vectors``."""

import time
from argparse import Namespace
from typing import Any

import fuzzyext
from fuzzyext.cli import inputs
from fuzzyext.cli.console import plain_warnings
from fuzzyext.cli.inputs import Input
from fuzzyext.cli.results import Results
from fuzzyext.cli.startup import imported
from fuzzyext.readers import Samples


def run(args: Namespace) -> None:
    folder = args.out or Results.default_folder(args.input, "clusters")
    results = Results(folder, args.overwrite, args.input)
    is_plain = args.command == "vectors" and not args.embeddings
    if is_plain and inputs.given(args, ("preset", "pretrain_steps", "joint_steps")):
        raise ValueError("--preset and the numbers of steps apply only with --embeddings")
    with plain_warnings():
        read = inputs.read(args.command, args)
    if args.command == "series":
        _ask_for_window(args, read.samples)
    if is_plain:
        read.samples.notes.append(
            "Each column is standardised, so all count alike (see --no-standardize)."
            if args.standardize
            else "The columns keep their own scales."
        )
    inputs.announce(read.samples, args.quiet)
    cluster(args.command, read, args, results)


def cluster(kind: str, read: Input, args: Namespace, results: Results | None) -> None:
    # This imports torch, which a mistake in the input should not have to wait for.
    outcome = imported("fuzzyext.cli.outcome")
    name = "DAFC" if getattr(args, "embeddings", False) else fuzzyext.ESTIMATORS[kind]
    model: Any = getattr(fuzzyext, name)()
    model.set_params(**inputs.given(args, model.get_params()), verbose=not args.quiet)
    if kind == "images":
        model.backbone = args.backbone
    start = time.perf_counter()
    with plain_warnings() as warned:
        model.fit(read.samples, known=read.known or None)
    features = getattr(model, "features_", None)
    fit = outcome.Fit(model, features, time.perf_counter() - start, warned)
    outcome.conclude(kind, fit, read, args, results)


def _ask_for_window(args: Namespace, samples: Samples) -> None:
    """One or two long recordings were probably meant to be cut up."""
    fewest = args.n_clusters if isinstance(args.n_clusters, int) else 3
    if len(samples) >= fewest or samples.plan.window or samples.steps is None:
        return
    window, n_steps = "STEPS", 4.0
    if samples.steps.dtype.kind in "mM" and len(samples.steps) > 1:
        days = (samples.steps[1] - samples.steps[0]).total_seconds() / 86_400
        window, span = ("1D", 1) if days < 1 else ("7D", 7) if days == 1 else ("1Y", 365)
        n_steps = span / days
    if len(samples.steps) <= n_steps:
        return
    raise ValueError(
        f"{args.input} holds only {len(samples)} series; pass --window {window}, or another span, "
        "to cut recordings into samples"
    )
