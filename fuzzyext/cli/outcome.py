"""From a fitted model to the folder of results and the summary."""

import shlex
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np

from fuzzyext import report
from fuzzyext.cli import results as files
from fuzzyext.cli import stored, summary, tables
from fuzzyext.cli.console import plain_warnings, say
from fuzzyext.cli.inputs import Input
from fuzzyext.cli.results import Results
from fuzzyext.explain import Explanation

SUGGESTED_PER_CLUSTER, MOST_SUGGESTED = 5, 200


class Fit(NamedTuple):
    model: Any
    features: np.ndarray | None  # what its backbone makes of the images
    seconds: float
    warnings: list[str]


def conclude(kind: str, fit: Fit, read: Input, args: Namespace, results: Results | None) -> None:
    if results is None:
        return _summarize(fit, read, _explained(fit, read))
    with results.writing(), plain_warnings():
        # The model comes first, since it is kept if a later step fails.
        with results.file(files.MODEL) as path:
            fit.model.save(path, stored.metadata(kind, read, fit.features is not None))
        if fit.features is not None:
            with results.file(files.FEATURES) as path:
                np.save(path, fit.features)
        explanation = _explained(fit, read)
        _write(results, explanation, read)
        title = f"Clusters in {args.input.resolve().name}"
        about = {"title": title, "warnings": fit.warnings, "command": args.command_line}
        page = report.render(fit.model, read.samples, explanation=explanation, **about)
        with results.file(files.REPORT) as path:
            path.write_text(page, encoding="utf-8", errors="replace")
    _summarize(fit, read, explanation)
    others = [name for name in results.written if name != files.REPORT]
    say(f"Wrote {results.folder / files.REPORT}, and beside it {', '.join(sorted(others))}")
    if fit.features is not None:
        say(f"{files.FEATURES} holds data on each image: share it only as you would the images.")
    if files.TO_LABEL not in results.written:
        say(f"{files.TO_LABEL} has been filled in, so it stays as it is.")
    elif args.command != "demo" and len(read.known) < len(read.samples):
        known = [*(args.known or ()), results.folder / files.TO_LABEL]
        words = ["fuzzyext", "recluster", results.folder, args.input, "--known", *known]
        say(f"To steer and name them, fill in {files.TO_LABEL}: {shlex.join(map(str, words))}")


def _explained(fit: Fit, read: Input) -> Explanation:
    by, known = list(read.described), read.known or None
    return Explanation(
        fit.model, read.samples, by, known=known, features=fit.features, is_training=True
    )


def _write(results: Results, e: Explanation, read: Input) -> None:
    samples, described, known = read
    flags = e.flags if e.kind == "series" else None
    table = tables.memberships_table(
        e.model, samples, e.memberships, e.scores, described, flags, known
    )
    results.write_table(files.MEMBERSHIPS, table)
    results.write_table(files.CLUSTERS, e.table(flat=True).reset_index(), "%.7g")
    results.write_skipped(samples)
    if len(e.conflicts):
        results.write_table(files.CONFLICTS, table.iloc[e.conflicts])
    count = min(SUGGESTED_PER_CLUSTER * e.n_clusters, MOST_SUGGESTED)
    rows = e.model.suggest(e.X, count, known=known or None)
    results.write_table(files.TO_LABEL, tables.to_label_table(samples, rows, e.labels, described))


def _summarize(fit: Fit, read: Input, explanation: Explanation) -> None:
    summary.summarize(read.samples, explanation.memberships, fit.seconds, read.known)
    summary.explain(explanation, read.known)
