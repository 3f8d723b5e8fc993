"""Time and peak memory of a default fit, at one size and at ten times that size.

    python -m benchmarks.scale [--rows vectors series long-series images]

Each size runs in a fresh process on made-up data in four groups. ``extra_mb`` is the peak
resident memory during the fit, less the memory before it and the size of the results.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import normalized_mutual_info_score

import fuzzyext
from benchmarks.record import RESULTS, record
from fuzzyext.checks import resolve_device

GROUPS = 4


def vectors(rng, labels, shape):
    means = 2 * np.eye(GROUPS, dtype=np.float32).repeat(shape[0] // GROUPS, 1)
    return means[labels] + rng.standard_normal((len(labels), *shape), np.float32)


def waves(rng, labels, shape):
    periods = 8.0 * 1.6 ** labels[:, None]
    phases = np.arange(shape[0]) / periods + rng.random((len(labels), 1))
    return np.sin(2 * np.pi * phases) + 0.3 * rng.standard_normal(phases.shape)


def shapes(rng, labels, shape):
    """A disc, a ring, a horizontal bar or a vertical bar, near the middle."""
    y, x = np.indices(shape)[:, None] - rng.uniform(11, 16, (2, len(labels), 1, 1))
    radius = np.hypot(x, y)
    masks = [radius < 6, abs(radius - 8) < 1.5, abs(y) < 2, abs(x) < 2]
    return 200 * np.choose(labels[:, None, None], masks) + rng.integers(0, 30, x.shape)


# name: (estimator, maker, dtype, the small shape, the large shape)
ROWS = {
    "vectors": ("FuzzyCMeans", vectors, np.float32, (1_000_000, 32), (10_000_000, 32)),
    "series": ("FCACC", waves, np.float32, (20_000, 128), (200_000, 128)),
    "long-series": ("FCACC", waves, np.float32, (100, 10_000), (100, 100_000)),
    "images": ("DAFC", shapes, np.uint8, (20_000, 28, 28), (200_000, 28, 28)),
}


def make_data(maker, dtype, shape):
    """Fill the array in small pieces, so that making it does not raise the peak."""
    rng = np.random.default_rng(0)
    X, y = np.empty(shape, dtype), rng.integers(GROUPS, size=shape[0], dtype=np.uint8)
    piece = max(2**17 // X[0].size, 1)
    for start in range(0, len(X), piece):
        X[start : start + piece] = maker(rng, y[start : start + piece], shape[1:])
    return X, y


def peak_bytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def measure(name, shape, device):
    estimator, maker, dtype, *_ = ROWS[name]
    model = getattr(fuzzyext, estimator)(GROUPS, device=device, random_state=0)
    X, y = make_data(maker, dtype, shape)
    before, start = peak_bytes(), time.perf_counter()
    model.fit(X)
    seconds, peak = time.perf_counter() - start, peak_bytes()
    output = model.memberships_.nbytes + model.labels_.nbytes + model.score_samples_.nbytes
    return {
        "row": name,
        "estimator": estimator,
        "shape": " x ".join(map(str, shape)),
        "device": device.type,
        "threads": torch.get_num_threads(),
        "seconds": round(seconds, 2),
        "input_mb": round(X.nbytes / 1e6),
        "output_mb": round(output / 1e6),
        "extra_mb": round((peak - before - output) / 1e6),
        "gpu_mb": round(torch.cuda.max_memory_allocated() / 1e6) if device.type == "cuda" else 0,
        "nmi": round(normalized_mutual_info_score(y, model.labels_), 3),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--device", type=resolve_device, default="auto")
    parser.add_argument("--out", type=Path, default=RESULTS / "scale.csv")
    options = parser.parse_args()
    fresh_process = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    for name in options.rows:
        for shape in ROWS[name][-2:]:
            with fresh_process() as process:
                result = process.submit(measure, name, shape, options.device).result()
            print(result, flush=True)
            record(options.out, [result], ["row", "shape", "device"])


if __name__ == "__main__":
    main()
