"""Times FCACC as users call it, beside plain PyTorch and aeon's clusterers.

    python -m benchmarks.fits                                   # on made-up series
    python -m benchmarks.fits --data FOLDER --sets FacesUCR     # or a set that aeon downloads

"twins" is the same code with every op in plain PyTorch. In "twins, compiled" the encoder's blocks
also go through torch.compile. The loss does not, since compiling it takes many minutes; see
benchmarks.kernels for what that would gain.
"""

import argparse
import contextlib
import importlib.util
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.preprocessing import scale

from benchmarks import series_sets, timing
from benchmarks.record import RESULTS, record
from fuzzyext import FCACC, reference, use_twins
from fuzzyext.backend import default_device
from fuzzyext.extras import require

Rows = Iterator[dict[str, Any]]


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


def steps(X: Any, k: int, device: torch.device) -> Rows:
    """One pretraining step: the time from step 50 to step 100 of a real fit."""

    @contextlib.contextmanager
    def compiled_twins() -> Iterator[None]:
        blocks = torch.compile(reference.dilated_blocks, dynamic=False)
        with use_twins(), mock.patch("fuzzyext.series.encoder.dilated_blocks", blocks):
            yield

    def run() -> tuple[float, float]:
        marks = []

        def mark(progress: Any) -> None:
            marks.append((time.perf_counter(), progress.loss))
            if len(marks) == 2:
                raise InterruptedError

        with contextlib.suppress(InterruptedError):
            FCACC(k, callback=mark, device=device, random_state=0).fit(X)
        return (marks[1][0] - marks[0][0]) / 50, marks[0][1]

    modes = {"fuzzyext": contextlib.nullcontext, "twins": use_twins}
    losses = []
    for name, mode in (modes | {"twins, compiled": compiled_twins}).items():
        with mode():
            seconds, loss = run()
        losses.append(torch.tensor(loss))
        timing.verify(losses[-1], losses[0], 0.05, f"{name}: the mean loss of the first 50 steps")
        yield {"task": "training step", "implementation": name, "seconds": seconds}


def k_shape(X: np.ndarray, k: int) -> np.ndarray:
    model = require("aeon.clustering").KShape(k, n_jobs=torch.get_num_threads(), random_state=0)
    return model.fit_predict(X[:, None].astype(float))


def r_clustering(X: np.ndarray, k: int) -> np.ndarray:
    """aeon has no such class, so this follows its recipe: 500 MiniRocket features, standardised,
    the principal components that each explain 1% of them, and k-means."""
    rocket = require("aeon.transformations.collection.convolution_based").MiniRocket
    features = rocket(500, n_jobs=torch.get_num_threads(), random_state=0).fit_transform(X[:, None])
    pca = PCA()
    components = pca.fit_transform(scale(features))[:, pca.explained_variance_ratio_ >= 0.01]
    return KMeans(k, n_init=10, random_state=0).fit_predict(components)


def fits(X: Any, y: np.ndarray, device: torch.device, peers: list[str]) -> Rows:
    k = int(y.max()) + 1
    model = FCACC(k, device=device, random_state=0)
    runs = {"fuzzyext": partial(model.fit_predict, X)}
    if "twins" in peers:
        runs["twins"] = use_twins()(runs["fuzzyext"])
    if "aeon" in peers and importlib.util.find_spec("aeon"):
        for name, rival in (("aeon k-Shape", k_shape), ("R-Clustering", r_clustering)):
            rival(X[:20], 2)  # numba compiles here
            runs[name] = partial(rival, X, k)
    for name, run in runs.items():
        seconds, labels = timed(run)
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
    tasks = ["step", "fit", "predict", "import"]
    parser.add_argument("--data", type=Path, nargs="*", default=[], help="folders of .npz files")
    parser.add_argument("--sets", nargs="*", default=[], help="of equal length and one channel")
    parser.add_argument("--tasks", nargs="*", choices=tasks, default=tasks)
    parser.add_argument("--peers", nargs="*", choices=["twins", "aeon"], default=["twins", "aeon"])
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
    for name, (X, y) in (sets or {"waves": made_up(1000, 150)}).items():
        X = np.reshape(X, (len(y), -1))
        data = f"{name}, {len(X)} x {X.shape[1]}"
        if "step" in options.tasks:
            save(steps(X, int(y.max()) + 1, device), data)
        if "fit" in options.tasks:
            save(fits(X, y, device, options.peers), data)
    if "predict" in options.tasks:
        save(predictions(device))
    if "import" in options.tasks:
        save(imports())


if __name__ == "__main__":
    main()
