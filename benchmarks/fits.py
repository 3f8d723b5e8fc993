"""Times FCACC as users call it, beside plain PyTorch and aeon's clusterers.

    python -m benchmarks.fits                                   # on made-up series
    python -m benchmarks.fits --data FOLDER --sets FacesUCR     # or a set that aeon downloads

"twins" is the same code with every op in plain PyTorch.
"""

import argparse
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.metrics import normalized_mutual_info_score as nmi

from benchmarks import peers, series_sets, timing
from benchmarks.record import RESULTS, record
from fuzzyext import FCACC, use_twins
from fuzzyext.backend import default_device

Rows = Iterator[dict[str, Any]]
SHAPES = ((60, 300), (250, 700), (1200, 80), (1500, 300), (5000, 140), (20_000, 96))


def made_up(n_series: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy waves of six frequencies."""
    rng = np.random.default_rng(0)
    y = np.arange(n_series) % 6
    t = np.arange(steps) + rng.uniform(0, 100, (n_series, 1))
    return (np.sin(0.1 * 1.3 ** y[:, None] * t) + rng.normal(0, 1, t.shape)).astype("f4"), y


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def best_of(run: Callable[[], Any]) -> tuple[float, Any]:
    """The shortest of up to five runs. No further one starts after three seconds."""
    runs = [timed(run)]
    while len(runs) < 5 and sum(seconds for seconds, _ in runs) < 3:
        runs.append(timed(run))
    return min(runs, key=lambda run: run[0])


def fits(X: Any, y: np.ndarray, device: torch.device, rivals: list[str]) -> Rows:
    k = int(y.max()) + 1
    runs = {
        name: partial(FCACC(k, preset=preset, device=device, random_state=0).fit_predict, X)
        for name, preset in (("fuzzyext", "default"), ("fuzzyext, fast", "fast"))
    }
    for name in rivals:
        if name == "twins":
            runs[name] = use_twins()(runs["fuzzyext"])
        else:
            peers.PEERS[name](X[:20], 2, 0)  # aeon compiles for this type of array
            runs[name] = partial(peers.PEERS[name], X, k)
    for name, run in runs.items():
        seconds, labels = best_of(run)
        yield {"task": "fit", "implementation": name, "seconds": seconds, "nmi": nmi(y, labels)}


def predictions(device: torch.device) -> Rows:
    X, y = made_up(100_000, 128)
    model = FCACC(6, device=device, random_state=0).fit(X[:2000])
    one = np.median([timed(partial(model.predict, X[i : i + 1]))[0] for i in range(50)])
    yield {"task": "predict", "data": "1 x 128", "seconds": one}
    seconds, labels = timed(partial(model.predict, X))
    yield {"task": "predict", "data": "100000 x 128", "seconds": seconds, "nmi": nmi(y, labels)}


def imports() -> Rows:
    for line in ("import fuzzyext", "from fuzzyext import FCACC", "import torch, sklearn.base"):
        run = partial(subprocess.run, [sys.executable, "-c", line], check=True)
        yield {"task": "import", "data": line, "seconds": min(timed(run)[0] for _ in range(2))}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    tasks = ["fit", "predict", "import"]
    parser.add_argument("--data", type=Path, nargs="*", default=[], help="folders of .npz files")
    parser.add_argument("--sets", nargs="*", default=[], help="of equal length and one channel")
    parser.add_argument("--tasks", nargs="*", choices=tasks, default=tasks)
    parser.add_argument(
        "--peers", nargs="*", choices=["twins", *peers.PEERS], default=["R-Clustering"]
    )
    parser.add_argument("--device", type=torch.device, default=default_device())
    parser.add_argument("--out", type=Path, default=RESULTS, help="folder for the results")
    options = parser.parse_args()
    device = options.device
    warnings.simplefilter("ignore")

    def save(rows: Rows, data: str = "") -> None:
        for row in rows:
            row = {"task": "", "data": data, "implementation": "fuzzyext"} | row
            print(*row.values(), sep=" | ", flush=True)
            row["hardware"] = timing.hardware(device)
            record(options.out / f"fits_{device.type}.csv", [row], list(row)[:3])

    files = series_sets.find(options.data, options.sets) if options.sets else {}
    sets = {name: series_sets.load(name, path) for name, path in files.items()}
    FCACC(2, pretrain_steps=5, joint_steps=5, device=device).fit(made_up(50, 20)[0])  # warm up
    for name, (X, y) in sets.items() or (("waves", made_up(*shape)) for shape in SHAPES):
        X = np.reshape(X, (len(y), -1))
        data = f"{name}, {len(X)} x {X.shape[1]}"
        if "fit" in options.tasks:
            save(fits(X, y, device, options.peers), data)
    if "predict" in options.tasks:
        save(predictions(device))
    if "import" in options.tasks:
        save(imports())


if __name__ == "__main__":
    main()
