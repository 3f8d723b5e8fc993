"""Counts what a default FCACC fit asks of a GPU, on a machine without one.

    python -m benchmarks.launches

The fit runs on the tests' pretend GPU, which counts the waits and captures each kind of step.
The host simulator then takes the captured calls of fuzzyext's ops as an H100 would, and reports
each launch with its blocks. One of torch's own ops counts as one launch, and a view as no op.
"""

import argparse
import collections
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from tests import instrumented

OWN = "fuzzyext"


def captured_fit(n_series: int, steps: int) -> tuple[dict[str, list], list[str]]:
    """The calls of each kind of step, and the waits of the whole fit."""
    from fuzzyext import FCACC
    from tests.pretend_gpu import PretendGPU

    rng = np.random.default_rng(0)
    t = np.arange(steps) + rng.uniform(0, 100, (n_series, 1))
    X = np.sin(t * np.resize([0.1, 0.2, 0.4], (n_series, 1))) + rng.normal(0, 0.5, t.shape)
    with PretendGPU() as gpu:
        FCACC(3, random_state=0).fit(X)
    return {"pretraining": gpu.graphs[0].calls, "joint": gpu.graphs[-1].calls}, gpu.waits


def simulated_blocks(calls: list) -> list[tuple[str, list[int]]]:
    """For each of these calls of fuzzyext's ops, the blocks of each of its launches."""
    card = {"FUZZYEXT_SIMULATED_CARD": "90", "FUZZYEXT_SIMULATED_DRY_RUN": "1"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "calls.pt"
        torch.save([(call.op.overloadpacket.__name__, call.args) for call in calls], path)
        command = [sys.executable, "-m", "benchmarks.launches", "--simulate", path]
        output = subprocess.check_output(command, env=instrumented.environment("simulator") | card)
    found = (part.split() for part in output.decode().split("op ")[1:])
    return [(name, [int(blocks) for blocks in words[1::2]]) for name, *words in found]


def simulate(path: Path) -> None:
    instrumented.load_requested_build()
    for name, arguments in torch.load(path):
        print("op", name, flush=True)
        getattr(torch.ops.fuzzyext, name)(*arguments)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--series", type=int, default=2_250)
    parser.add_argument("--steps", type=int, default=131)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    parser.add_argument("--simulate", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.simulate:
        return simulate(options.simulate)

    stages, waits = captured_fit(options.series, options.steps)
    rows = []
    for stage, calls in stages.items():
        own = [call for call in calls if call.op.namespace == OWN]
        found = simulated_blocks(own)
        rows.append(
            {
                "step": stage,
                "ops": len(calls),
                "launches": len(calls) - len(own) + sum(len(blocks) for _, blocks in found),
                "blocks_per_convolution": dict(found)["dilated_blocks"][1],  # after the packing
                "waits_in_fit": len(waits),
            }
        )
    table = pd.DataFrame(rows).assign(series=options.series, length=options.steps)
    options.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(options.out / "launches.csv", index=False)
    print(table.to_string(index=False), "\n\nThe commonest waits:")
    for wait, count in collections.Counter(waits).most_common(5):
        print(f"{count:5} {wait}")


if __name__ == "__main__":
    main()
