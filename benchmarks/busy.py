"""Fits and predictions on a machine that other programs use too.

    python -m benchmarks.busy [--runs 5] [--work FCACC DAFC ...]

Each runs on torch's default threads and on one, in turns: first with the machine to itself, then
beside one busy process for each CPU. Its memberships must be the same under both loads.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import torch

from benchmarks import timing
from benchmarks.record import RESULTS, record
from fuzzyext import DAFC, FCACC, FuzzyCMeans

SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**5))"


def workloads() -> dict[str, Callable[[], Callable[[], np.ndarray]]]:
    """Each prepares a call that returns memberships."""
    rng = np.random.default_rng(0)
    periods = rng.choice([10, 20, 40], (5_000, 1))
    waves = np.sin(2 * np.pi * (np.arange(100) / periods + rng.random(periods.shape)))
    waves += 0.3 * rng.standard_normal(waves.shape)
    images = rng.integers(256, size=(500, 28, 28), dtype=np.uint8)
    vectors = rng.standard_normal((20, 32))[rng.integers(20, size=100_000)]
    vectors += rng.standard_normal(vectors.shape)

    def fit(model, X):
        return lambda: model.fit(X).memberships_

    def predict():
        model = FCACC(3, **steps | {"pretrain_steps": 10, "joint_steps": 0}).fit(waves[:300])
        return lambda: model.predict_proba(waves)

    steps = {"pretrain_steps": 60, "joint_steps": 30, "random_state": 0, "device": "cpu"}
    return {
        "FuzzyCMeans": lambda: fit(FuzzyCMeans(20, random_state=0, device="cpu"), vectors),
        "FCACC": lambda: fit(FCACC(3, **steps), waves[:600]),
        "DAFC": lambda: fit(DAFC(4, **steps), images),
        "predict": predict,
    }


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", SPIN]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def measure(name: str, call: Callable[[], np.ndarray], runs: int) -> Iterator[dict]:
    threads, results = torch.get_num_threads(), {}
    for count in (1, threads):
        torch.set_num_threads(count)
        results[count] = call()
    for busy in (0, joblib.cpu_count()):
        seconds = np.zeros((runs, 2))
        with busy_processes(busy):
            for run in range(runs):
                for column, count in enumerate((1, threads)):
                    torch.set_num_threads(count)
                    start = time.perf_counter()
                    found = call()
                    seconds[run, column] = time.perf_counter() - start
                    if not np.array_equal(found, results[count]):
                        raise SystemExit(f"{name}: the result changed with the load")
        one, default = np.median(seconds, 0)
        yield {
            "work": name,
            "busy_processes": busy,
            "one_thread_s": one,
            "default_s": default,
            "ratio": default / one,
            "worst_ratio": seconds[:, 1].max() / one,
            "hardware": timing.hardware(torch.device("cpu")),
        }


def main() -> None:
    work = workloads()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--work", nargs="+", choices=list(work), default=list(work))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--out", type=Path, default=RESULTS / "busy.csv")
    options = parser.parse_args()
    rows = [row for name in options.work for row in measure(name, work[name](), options.runs)]
    record(options.out, rows, ["work", "busy_processes"])
    print(pd.DataFrame(rows).to_string(index=False, float_format="%.2f"))


if __name__ == "__main__":
    main()
