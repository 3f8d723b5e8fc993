"""Draw clusters.png from the demo's model.

fuzzyext demo --out demo-results
python docs/assets/clusters.py demo-results/model.fuzzyext
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import fuzzyext
from fuzzyext import plot
from fuzzyext.cli import demo

model, samples = fuzzyext.load(sys.argv[1]), demo.load()

figure = Figure((12, 4), layout="constrained")
left, right = figure.subfigures(1, 2, width_ratios=(5, 2))
left.suptitle(
    f"{len(samples)} hand gestures, clustered without labels: the most typical of each cluster"
)
axes = plot.typical_series(model, samples.data, n=5, axes=left.subplots(2, 5, sharey=True))
for ax in axes:
    ax.autoscale(axis="x")
    ax.tick_params(labelsize="small")
right.suptitle("Paler is less confident")
plot.cluster_map(model, X=samples.data, ax=right.subplots())
figure.savefig(Path(__file__).with_suffix(".png"), dpi=130, metadata={"Software": None})
