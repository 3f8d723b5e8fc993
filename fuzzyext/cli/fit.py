"""``fuzzyext series``, ``images`` and ``vectors``."""

import time
from argparse import Namespace
from contextlib import nullcontext
from typing import Any

import fuzzyext
from fuzzyext.axes import image_shape
from fuzzyext.cli import inputs
from fuzzyext.cli.console import complain, plain_warnings, say
from fuzzyext.cli.parser import RECOMMENDED_BACKBONE
from fuzzyext.cli.preview import preview
from fuzzyext.cli.results import MEMBERSHIPS, MODEL, REPORT, Results
from fuzzyext.readers import Samples


def run(args: Namespace) -> None:
    folder = args.out or Results.default_folder(args.input, "clusters")
    results = None if args.dry_run else Results(folder, args.overwrite, args.input)
    with plain_warnings():
        samples = inputs.read(args.command, args)
    if args.dry_run:
        return preview(samples)
    if args.command == "images":
        _ask_for_backbone(args, samples)
    if args.command == "series":
        _ask_for_window(args, samples)
    if args.command == "vectors":
        samples.notes.append(
            "Each column is standardised, so all count alike (see --no-standardize)."
            if args.standardize
            else "The columns keep their own scales."
        )
    inputs.announce(samples, args.quiet)
    cluster(args.command, samples, args, results, f"Clusters in {args.input.resolve().name}")


def cluster(
    kind: str, samples: Samples, args: Namespace, results: Results | None, title: str
) -> None:
    """Fit, sum up, and write the results. The report comes last, as the model is worth more."""
    # These import torch, which a mistake in the input should not have to wait for.
    from fuzzyext.cli.summary import summarize
    from fuzzyext.report import render

    model: Any = getattr(fuzzyext, fuzzyext.ESTIMATORS[kind])()
    model.set_params(**inputs.given(args, model.get_params()), verbose=not args.quiet)
    start = time.perf_counter()
    with plain_warnings() as warned:
        model.fit(samples.data)
    seconds = time.perf_counter() - start
    with results.writing() if results else nullcontext(), plain_warnings():
        if results:
            with results.file(MODEL) as path:
                model.save(path, metadata={"reader": samples.settings})
            results.write_tables(samples, model.memberships_, model.score_samples_)
            if not args.quiet:
                complain("Drawing the report.")
        structure = model.structure(samples.data)
        if results:
            about = {"title": title, "warnings": warned, "command": args.command_line}
            results.write_report(render(model, samples, structure=structure, **about))
    summarize(samples, model.memberships_, seconds)
    if not structure.is_clear and model.n_clusters_ > 1:
        say("No clear structure: take the clusters as a way to divide the data, not as groups.")
    if results:
        say(f"Wrote {results.folder / REPORT}, with {MEMBERSHIPS} and {MODEL} beside it")


def _ask_for_window(args: Namespace, samples: Samples) -> None:
    """One or two long recordings were probably meant to be cut up."""
    fewest = args.n_clusters if isinstance(args.n_clusters, int) else 3
    if len(samples) >= fewest or samples.plan.window or samples.steps is None:
        return
    window = "STEPS"
    if samples.steps.dtype.kind in "mM" and len(samples.steps) > 1:
        days = (samples.steps[1] - samples.steps[0]).total_seconds() / 86_400
        window = "1D" if days < 1 else "7D" if days == 1 else "1Y"
    raise ValueError(
        f"{args.input} holds only {len(samples)} series; pass --window {window}, or another span, "
        "to cut recordings into samples"
    )


def _ask_for_backbone(args: Namespace, samples: Samples) -> None:
    is_colour = image_shape(samples.data.shape[1:])[0] in (3, 4)
    if is_colour and not (args.backbone or args.from_scratch):
        raise ValueError(
            f"these are colour images: pass --backbone {RECOMMENDED_BACKBONE} (recommended for "
            "photos; downloads about 90 MB once), or --from-scratch to learn from them alone"
        )
