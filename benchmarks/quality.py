"""Scores FCACC on labelled sets, beside its peers and the figures of its paper.

    python -m benchmarks.quality --data FOLDER --seeds 0 1 2     # .npz files with X and y
    python -m benchmarks.quality --sets Car Meat --variants default no-joint    # through aeon
    python -m benchmarks.quality --seeds                         # only the tables

Each fit is saved as it ends, and a rerun skips those already saved. The labels give the number of
clusters and the scores, and nothing else. Times are CPU seconds, so run it on one thread
(OMP_NUM_THREADS=1).
"""

import argparse
import functools
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from joblib import Parallel, delayed
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.metrics import rand_score
from sklearn.metrics.cluster import contingency_matrix

from benchmarks import peers, quality_report, series_sets
from benchmarks.record import RESULTS, record
from fuzzyext import FCACC
from fuzzyext.series.data import Series
from fuzzyext.series.recipe import default_recipe
from fuzzyext.spectral.partition import Partitioner

KEY = ["variant", "set", "seed"]
CONSTANT_KS = (2, 3, 4, 6, 8, 10, 14)
DEFAULT = default_recipe(1)
STEPS = DEFAULT.pretrain_steps + DEFAULT.joint_steps
ABLATIONS: dict[str, dict[str, Any]] = {
    "no-third-view": {"third_view": False},
    "no-hard-negatives": {"mix": None},
    "no-cluster-pairs": {"cluster_pairs": False},
    "no-core-sets": {"core_sets": False},
    "no-pretraining": {"pretrain_steps": 0, "joint_steps": STEPS},
    "no-joint": {"pretrain_steps": STEPS, "joint_steps": 0},
}
VARIANTS = {
    "default": {},
    "fast": {"preset": "fast"},
    "paper": {"preset": "paper"},
    "curve": {},
    "auto-k": {"n_clusters": "auto"},
    **ABLATIONS,
    **{f"r={r}": {"core_ratio": r} for r in (0, 0.25, 1)},
    **{f"theta={theta}": {"core_threshold": theta} for theta in (0.5, 0.8, 1)},
    **{f"alpha={alpha}": {"alpha": alpha} for alpha in (0, 0.2, 10)},
}


def evaluate(variant: str, name: str, path: Path | None, seed: int) -> dict[str, Any]:
    warnings.simplefilter("ignore")  # in some sets, the level is the class
    X, y = series_sets.load(name, path)
    n_clusters = int(y.max()) + 1
    row: dict[str, Any] = {"variant": variant, "set": name, "seed": seed, "k": n_clusters}
    warm_up(variant)
    if variant in peers.PEERS:
        seconds, labels = cpu_timed(peers.PEERS[variant], filled(X), n_clusters, seed)
        return row | {"seconds": seconds, "nmi": nmi(y, labels)}
    model = FCACC(**{"n_clusters": n_clusters, "random_state": seed} | VARIANTS[variant])
    curve = []
    if variant == "curve":
        model.callback = lambda p: curve.append(f"{p.step}:{nmi(y[p.rows], p.labels()):.3f}")
    row |= {"seconds": cpu_timed(model.fit, X)[0], "curve": " ".join(curve)}
    row |= {"nmi": nmi(y, model.labels_), "rand": rand_score(y, model.labels_)}
    row |= {"found_k": model.n_clusters_}
    if variant == "auto-k":
        return row | choices_of_k(model, y[model.embedding_rows_], seed)
    if variant not in ("paper", "fast"):
        row |= {"learned_nmi": learned_alone(model, y[model.embedding_rows_], seed)}
    return row | calibration(model, y)


@functools.cache
def warm_up(variant: str) -> None:
    if variant in peers.PEERS:
        return peers.warm_up(variant)
    FCACC(2, pretrain_steps=1, joint_steps=1).fit(np.eye(20))


def cpu_timed(function: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    start, result = time.process_time(), function(*args)
    return time.process_time() - start, result


def learned_alone(model: FCACC, y: np.ndarray, seed: int) -> float:
    """The NMI of the network's parts of the embedding, which come first."""
    parts = model.encoder_.projection.parts
    width = parts["output"].axes.shape[1] + parts["blocks"].axes.shape[1]
    partitioner = Partitioner(F.normalize(torch.tensor(model.embedding_[:, :width])), seed)
    return nmi(y, partitioner.partition(model.n_clusters_).labels)


def choices_of_k(model: FCACC, y: np.ndarray, seed: int) -> dict[str, float]:
    """The NMI of constant values of K, on the same embedding."""
    partitioner = Partitioner(torch.tensor(model.embedding_), seed)
    return {f"nmi_at_{k}": nmi(y, partitioner.partition(k).labels) for k in CONSTANT_KS}


def calibration(model: FCACC, y: np.ndarray) -> dict[str, float]:
    """The gain is the accuracy of the more confident half of the series, less the other's."""
    counts = contingency_matrix(y, model.labels_)
    classes, clusters = linear_sum_assignment(counts, maximize=True)
    matched = np.full(model.n_clusters_, -1)
    matched[np.unique(model.labels_)[clusters]] = classes
    confidence = model.memberships_.max(1)
    right = (matched[model.labels_] == y)[confidence.argsort()]
    gain = right[len(y) // 2 :].mean() - right[: len(y) // 2].mean()
    return {"accuracy": right.mean(), "confidence": confidence.mean(), "confidence_gain": gain}


def filled(X: Any) -> np.ndarray:
    """The series as one table, with the overall mean in gaps and padding."""
    data = Series(X)
    values = data.batch(np.arange(len(data))).values.flatten(1)
    return values.nan_to_num(float(values.nanmean())).float().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, nargs="*", default=[], help="folders of .npz files")
    parser.add_argument("--sets", nargs="*", help="by default, all that the folders hold")
    variants = [*VARIANTS, *peers.PEERS]
    parser.add_argument("--variants", nargs="*", choices=variants, default=["default"])
    parser.add_argument("--most-values", type=float, help="leave out sets that hold more")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0])
    parser.add_argument("--jobs", type=int, default=1, help="fits at once")
    parser.add_argument("--out", type=Path, default=RESULTS / "quality.csv")
    options = parser.parse_args()

    saved = pd.read_csv(options.out)[KEY] if options.out.exists() else pd.DataFrame()
    done = set(saved.itertuples(index=False, name=None))
    sets = series_sets.find(options.data, options.sets)
    if most := options.most_values:
        sets = {
            n: path for n, path in sets.items() if filled(series_sets.load(n, path)[0]).size <= most
        }
    fits = [
        delayed(evaluate)(variant, name, path, seed)
        for seed in options.seeds
        for variant in options.variants
        for name, path in sets.items()
        if (variant, name, seed) not in done
    ]
    for row in Parallel(options.jobs, return_as="generator_unordered", batch_size=1)(fits):
        record(options.out, [row], KEY)
        print(*(row[name] for name in KEY), f"NMI {row['nmi']:.3f}", flush=True)
    tables = quality_report.markdown(pd.read_csv(options.out))
    options.out.with_suffix(".md").write_text(tables, encoding="utf-8")
    quality_report.chart(pd.read_csv(options.out), options.out.with_suffix(".png"))
    print(tables)


if __name__ == "__main__":
    main()
