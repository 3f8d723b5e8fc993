"""The few lines that end a run."""

import numpy as np

from fuzzyext.cli.console import say
from fuzzyext.readers import Samples
from fuzzyext.readers.samples import counted
from fuzzyext.report import findings

_SIZES_SHOWN = 20


def summarize(samples: Samples, memberships: np.ndarray, seconds: float) -> None:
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
    if scores := findings.agreement(samples.labels, clusters):
        say("Against the labels: " + ", ".join(f"{name} {x:.3f}" for name, x in scores.items()))
