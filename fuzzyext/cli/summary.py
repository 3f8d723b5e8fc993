"""The few lines that end a run."""

from collections.abc import Collection

import numpy as np

from fuzzyext.cli.console import say
from fuzzyext.cli.results import CLUSTERS, CONFLICTS
from fuzzyext.explain import Explanation
from fuzzyext.readers import Samples
from fuzzyext.readers.samples import counted
from fuzzyext.report import findings

_SIZES_SHOWN, _CLUSTERS_SHOWN, _CONFLICTS_SHOWN = 20, 12, 5


def summarize(
    samples: Samples, memberships: np.ndarray, seconds: float, known: Collection[int] = ()
) -> None:
    clusters, n_clusters = memberships.argmax(axis=1), memberships.shape[1]
    sizes = np.bincount(clusters, minlength=n_clusters)
    shown = ", ".join(map(str, sizes[:_SIZES_SHOWN])) + ", ..." * (n_clusters > _SIZES_SHOWN)
    say(
        f"Put {counted(len(samples), 'sample')} in {counted(n_clusters, 'cluster')} "
        f"in {seconds:.1f} s. Sizes: {shown}"
    )
    say(
        f"Mean confidence {memberships.max(axis=1).mean():.2f}; "
        f"{len(findings.between_clusters(memberships)):,} between clusters"
        + (f"; {len(samples.skipped):,} left out" if samples.skipped else "")
    )
    if scores := findings.agreement(samples.labels, clusters, known):
        shown = ", ".join(f"{name} {x:.3f}" for name, x in scores.items())
        say(f"Against the labels{' of the samples that were not known' * bool(known)}: {shown}")


def explain(e: Explanation, known: dict[int, str]) -> None:
    """What was chosen, what each cluster is, and whether to trust them."""
    if e.kind == "series" and e.model.alignment_:
        say(e.model.alignment_)
    if e.kind == "images":
        backbone = e.model.backbone_
        say(f"Used the pretrained backbone {backbone}." if backbone else "Trained from scratch.")
    for k in range(min(e.n_clusters, _CLUSTERS_SHOWN)):
        name = "" if e.names[k] is None else f" {e.names[k]}"
        say(f"  {k}{name} ({e.sizes[k]:,}): {'; '.join(filter(None, [e.words[k], e.context[k]]))}")
    if e.n_clusters > _CLUSTERS_SHOWN:
        say(f"  and {e.n_clusters - _CLUSTERS_SHOWN:,} more in {CLUSTERS}")
    if flagged := [f"{n:,} {x}" for x in ("sparse", "constant") if (n := (e.flags == x).sum())]:
        say(f"Flagged series, whose cluster says little: {', '.join(flagged)}")
    if len(e.conflicts):
        count = counted(len(e.conflicts), "known sample")
        say(f"{count} ended up under another name (see {CONFLICTS}):")
    for row in e.conflicts[:_CONFLICTS_SHOWN].tolist():
        name = e.names[e.labels[row]] or "no name"
        say(f"  {e.samples.ids[row]}: known as {known[row]}, in cluster {e.labels[row]} ({name})")
    if e.structure.is_clear:
        say("Clear structure: the clusters are stable, and the data thins out between them.")
    elif e.n_clusters > 1:
        say("No clear structure: take the clusters as a way to divide the data, not as groups.")
