"""Scores FCACC on labelled sets, beside the figures of its paper.

    python -m benchmarks.quality --data FOLDER --seeds 0 1 2     # .npz files with X and y
    python -m benchmarks.quality --sets Car Meat --variants default no-joint    # through aeon
    python -m benchmarks.quality --seeds                         # only the tables

Each fit is saved as it ends, and a rerun skips those already saved. The labels give the number of
clusters and the scores, and nothing else.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from fuzzyext.spectral.space import Space
from joblib import Parallel, delayed
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.metrics import rand_score
from sklearn.metrics.cluster import contingency_matrix

from benchmarks import quality_report, series_sets
from benchmarks.record import RESULTS, record
from fuzzyext import FCACC
from fuzzyext.series.data import Series
from fuzzyext.series.recipe import default_recipe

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
    "paper": {"preset": "paper"},
    "curve": {},
    "auto-k": {"n_clusters": "auto", "joint_steps": 0},
    **ABLATIONS,
    **{f"r={r}": {"core_ratio": r} for r in (0, 0.25, 1)},
    **{f"theta={theta}": {"core_threshold": theta} for theta in (0.5, 0.8, 1)},
    **{f"alpha={alpha}": {"alpha": alpha} for alpha in (0, 0.2, 10)},
}


def evaluate(variant: str, name: str, path: Path | None, seed: int) -> dict[str, Any]:
    warnings.simplefilter("ignore", UserWarning)  # in some sets, the level is the class
    X, y = series_sets.load(name, path)
    n_clusters = int(y.max()) + 1
    row: dict[str, Any] = {"variant": variant, "set": name, "seed": seed, "k": n_clusters}
    model = FCACC(**{"n_clusters": n_clusters, "random_state": seed} | VARIANTS[variant])
    curve = []
    if variant == "curve":
        model.callback = lambda p: curve.append(f"{p.step}:{nmi(y[p.rows], p.labels()):.3f}")
    start = time.perf_counter()
    model.fit(X)
    row |= {"seconds": time.perf_counter() - start, "curve": " ".join(curve)}
    row |= {"nmi": nmi(y, model.labels_), "rand": rand_score(y, model.labels_)}
    row |= {"found_k": model.n_clusters_}
    if variant not in ("paper", "auto-k"):
        row |= parts_alone(model, y[model.embedding_rows_], seed)
    if variant == "default":
        row |= {"confidence_gain": confidence_gain(model, y), "raw_nmi": raw_kmeans(X, y, seed)}
    if variant == "auto-k":
        row |= choices_of_k(model, y[model.embedding_rows_], seed)
    return row


def graph_nmi(space: Space, n_clusters: int, y: np.ndarray) -> float:
    return nmi(y, space.partition(n_clusters).memberships.argmax(1))


def parts_alone(model: FCACC, y: np.ndarray, seed: int) -> dict[str, float]:
    """The NMI of the learned features and of the random kernels, each clustered alone."""
    widths = {name: p["axes"].shape[1] for name, p in model.encoder_["projections"].items()}
    parts = dict(
        zip(widths, torch.tensor(model.embedding_).split([*widths.values()], 1), strict=True)
    )
    groups = {"learned_nmi": ("output", "blocks"), "kernels_nmi": ("values", "slopes")}
    spaces = {
        k: Space(torch.cat([parts[n] for n in names], 1), seed) for k, names in groups.items()
    }
    return {key: graph_nmi(space, model.n_clusters_, y) for key, space in spaces.items()}


def choices_of_k(model: FCACC, y: np.ndarray, seed: int) -> dict[str, float]:
    """The NMI of constant values of K, on the same embedding."""
    space = Space(torch.tensor(model.embedding_), seed)
    return {f"nmi_at_{k}": graph_nmi(space, k, y) for k in CONSTANT_KS}


def confidence_gain(model: FCACC, y: np.ndarray) -> float:
    """The accuracy of the more confident half of the series, less that of the other half."""
    counts = contingency_matrix(y, model.labels_)
    classes, clusters = linear_sum_assignment(counts, maximize=True)
    matched = np.full(model.n_clusters_, -1)
    matched[np.unique(model.labels_)[clusters]] = classes
    right = (matched[model.labels_] == y)[model.memberships_.max(1).argsort()]
    return right[len(y) // 2 :].mean() - right[: len(y) // 2].mean()


def raw_kmeans(X: Any, y: np.ndarray, seed: int) -> float:
    """k-means on the series as they are, with the overall mean in gaps and padding."""
    values = Series(X).batch(np.arange(len(y))).values.flatten(1)
    values = values.nan_to_num(float(values.nanmean())).float().numpy()
    return nmi(y, KMeans(y.max() + 1, n_init=3, random_state=seed).fit_predict(values))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, nargs="*", default=[], help="folders of .npz files")
    parser.add_argument("--sets", nargs="*", help="by default, all that the folders hold")
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=["default"])
    parser.add_argument("--seeds", type=int, nargs="*", default=[0])
    parser.add_argument("--jobs", type=int, default=1, help="fits at once")
    parser.add_argument("--out", type=Path, default=RESULTS / "quality.csv")
    options = parser.parse_args()

    saved = pd.read_csv(options.out)[KEY] if options.out.exists() else pd.DataFrame()
    done = set(saved.itertuples(index=False, name=None))
    fits = [
        delayed(evaluate)(variant, name, path, seed)
        for seed in options.seeds
        for variant in options.variants
        for name, path in series_sets.find(options.data, options.sets).items()
        if (variant, name, seed) not in done
    ]
    for row in Parallel(options.jobs, return_as="generator_unordered", batch_size=1)(fits):
        record(options.out, [row], KEY)
        print(*(row[name] for name in KEY), f"NMI {row['nmi']:.3f}", flush=True)
    tables = quality_report.markdown(pd.read_csv(options.out))
    options.out.with_suffix(".md").write_text(tables, encoding="utf-8")
    print(tables)


if __name__ == "__main__":
    main()
