"""What files cost: the time that a run spends outside its fit, and the memory of a long table.

    python -m benchmarks.files [CASE ...]

Each case runs in a fresh process. Time is CPU time over all threads, and includes importing
pandas. "whole-run" is a default `fuzzyext series`, from start to exit, against a process that only
imports torch and scikit-learn. The long table takes 1.2 GB in the temporary folder.
"""

import argparse
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import fuzzyext

RESULTS = Path(__file__).parent / "results" / "files.csv"
FEW_STEPS = ["--pretrain-steps", "10", "--joint-steps", "4"]  # the fit's own time is taken off
N_GROUPS, N_REPEATS = 8, 5


def curves(meters, n_steps):
    """A peak at one of eight places, and a ripple that differs from meter to meter."""
    steps = np.arange(n_steps)
    peaks = (meters[:, None] % N_GROUPS + 0.5) * n_steps / N_GROUPS
    ripple = np.sin(np.sqrt(meters[:, None] + 1.0) * steps)
    return (5 * np.exp(-(((steps - peaks) * 30 / n_steps) ** 2)) + ripple).round(3)


def write_series(folder, n_samples, n_steps=96):
    import pandas as pd
    import pyarrow.csv

    times = pd.date_range("2024-01-01", periods=n_steps, freq="15min").astype(str)
    with (folder / "readings.csv").open("wb") as file:
        for start in range(0, n_samples, 1000):
            meters = np.arange(start, min(start + 1000, n_samples))
            owners, steps = np.divmod(np.arange(len(meters) * n_steps), n_steps)
            columns = {
                "meter": pyarrow.array([f"M{meter:06}" for meter in meters]).take(owners),
                "time": pyarrow.array(list(times)).take(steps),
                "load": curves(meters, n_steps).ravel(),
            }
            style = pyarrow.csv.WriteOptions(include_header=start == 0, quoting_style="none")
            pyarrow.csv.write_csv(pyarrow.table(columns), file, style)
    return folder / "readings.csv"


def write_vectors(folder, n_samples):
    header = ",".join(f"x{j}" for j in range(32))
    path = folder / "vectors.csv"
    np.savetxt(path, curves(np.arange(n_samples), 32), "%.3f", ",", header=header, comments="")
    return path


def write_images(folder, n_samples):
    from PIL import Image

    (folder / "images").mkdir()
    for i, row in enumerate(curves(np.arange(n_samples), 32)):
        pixels = np.tile(35 * (row + 1), (32, 1)).astype(np.uint8)
        Image.fromarray(pixels).save(folder / "images" / f"{i}.png")
    return folder / "images"


def run_command(command, estimator, path, n_samples):
    """Run the whole command, and take off the fit and the import of its estimator."""
    kind = getattr(fuzzyext, estimator)
    fit, in_fit = kind.fit, []

    def timed_fit(model, X, known):
        before = time.process_time()
        fit(model, X, known=known)
        in_fit.append(time.process_time() - before)

    kind.fit = timed_fit
    start = time.process_time()
    from fuzzyext.cli import main

    out = path.parent / "results"
    options = ["-k", str(N_GROUPS), "--out", str(out), "--quiet"]
    status = main([command, str(path), *options, *FEW_STEPS * (command != "vectors")])
    seconds = time.process_time() - start - sum(in_fit)
    assert status == 0 and (out / "memberships.csv").read_bytes().count(b"\n") == n_samples + 1
    return {"cpu_seconds": seconds, "report_kb": (out / "report.html").stat().st_size / 1e3}


def whole_run(path, n_samples):
    """The medians of runs that take turns with the imports."""
    import pandas as pd

    def seconds(*words):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, *words], check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    out = path.parent / "results"
    command = ["-m", "fuzzyext", "series", path, "--out", out, "--overwrite"]
    seconds(*command)
    clusters = pd.read_csv(out / "memberships.csv")["cluster"]
    assert clusters.nunique() == N_GROUPS and len(clusters) == n_samples
    assert (clusters.groupby(clusters.index % N_GROUPS).nunique() == 1).all()
    pairs = [(seconds(*command), seconds("-c", "import torch, sklearn")) for _ in range(N_REPEATS)]
    run, imports = np.median(pairs, axis=0)
    return {"cpu_seconds": run, "against_imports": run / imports}


def load_long_table(path, n_samples, n_steps):
    start = time.process_time()
    samples = fuzzyext.readers.read_series(path)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    meters = np.arange(0, n_samples, 97)
    assert samples.data.shape == (n_samples, 1, n_steps)
    np.testing.assert_allclose(samples.data[meters, 0], curves(meters, n_steps), atol=1e-9)
    return {"cpu_seconds": seconds, "peak_mb": peak / (1e6 if sys.platform == "darwin" else 1e3)}


# name: samples, how to write the input, how to measure it
CASES = {
    "whole-run": (350, write_series, lambda *a: (whole_run, *a)),
    "series": (10_000, write_series, lambda *a: (run_command, "series", "FCACC", *a)),
    "images": (10_000, write_images, lambda *a: (run_command, "images", "DAFC", *a)),
    "vectors": (10_000, write_vectors, lambda *a: (run_command, "vectors", "FuzzyCMeans", *a)),
    "many-vectors": (
        100_000,
        write_vectors,
        lambda *a: (run_command, "vectors", "FuzzyCMeans", *a),
    ),
    "long-table": (50_000, lambda *a: write_series(*a, 672), lambda *a: (load_long_table, *a, 672)),
}


def main():
    # Imported here, so that a case's process starts without them.
    import pandas as pd
    import torch

    from benchmarks.timing import hardware

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--out", type=Path, default=RESULTS)
    args = parser.parse_args()
    rows = []
    for name in args.cases or CASES:
        n_samples, write, job = CASES[name]
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with tempfile.TemporaryDirectory() as folder, fresh:
            measured = fresh.submit(*job(write(Path(folder), n_samples), n_samples)).result()
        rows.append({"case": name, "samples": n_samples, **measured})
    table = pd.DataFrame(rows).round(2).assign(hardware=hardware(torch.device("cpu")))
    args.out.parent.mkdir(exist_ok=True)
    table.to_csv(args.out, index=False)
    print(table.to_string(index=False, na_rep=""))


if __name__ == "__main__":
    main()
