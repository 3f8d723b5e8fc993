"""Measures what a few known labels gain on labelled sets of series.

    python -m benchmarks.known --data FOLDER          # .npz files with X and y
    python -m benchmarks.known --sets Car Meat        # through aeon

Every accuracy is on the series that were given no label. Sets with fewer than ten series for each
class are left out.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier

from benchmarks import series_sets
from benchmarks.record import RESULTS, record
from fuzzyext import FCACC
from fuzzyext.metrics import clustering_accuracy

LABELS_PER_CLASS = (2, 5)
WRONG_SHARE = 0.1
DRAWS = 5  # of the random labels, and of the wrong ones


def evaluate(X: Any, y: np.ndarray, seed: int, refit: bool) -> Iterator[dict[str, float]]:
    """The accuracies for each number of labels."""
    n_classes, rng = int(y.max()) + 1, np.random.default_rng(seed)
    model = FCACC(n_classes, random_state=seed).fit(X)

    def accuracy(found: np.ndarray, labelled: np.ndarray) -> float:
        return float(np.delete(found == y, labelled).mean())

    def named(guided: FCACC, labelled: np.ndarray) -> float:
        return accuracy(guided.cluster_names_[guided.labels_], labelled)

    def reclustered(rows: np.ndarray, labels: np.ndarray) -> float:
        return named(model.recluster(X, known=dict(zip(rows, labels, strict=True))), rows)

    def classified(rows: np.ndarray) -> float:
        return accuracy(
            RidgeClassifier().fit(model.embedding_[rows], y[rows]).predict(model.embedding_), rows
        )

    def spoilt(labels: np.ndarray) -> np.ndarray:
        shifts = rng.integers(1, n_classes, len(labels)) * (rng.random(len(labels)) < WRONG_SHARE)
        return (labels + shifts) % n_classes

    for each in LABELS_PER_CLASS:
        rows = model.suggest(X, each * n_classes)
        draws = [rng.choice(len(y), len(rows), replace=False) for _ in range(DRAWS)]
        start = time.process_time()
        found = {"per_class": each, "recluster": reclustered(rows, y[rows])}
        found["recluster_seconds"] = time.process_time() - start
        found["no_labels"] = clustering_accuracy(np.delete(y, rows), np.delete(model.labels_, rows))
        found["some_wrong"] = np.mean([reclustered(rows, spoilt(y[rows])) for _ in range(DRAWS)])
        found["random_labels"] = np.mean([reclustered(draw, y[draw]) for draw in draws])
        found["classifier"] = np.mean([classified(draw) for draw in draws])
        if refit:
            found["fit"] = named(clone(model).fit(X, known={row: y[row] for row in rows}), rows)
        yield found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, nargs="*", default=[], help="folders of .npz files")
    parser.add_argument("--sets", nargs="*", help="by default, all that the folders hold")
    parser.add_argument("--rows", type=int, default=2_000, help="the most series from one set")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-fit", action="store_true", help="do not train again with the labels")
    parser.add_argument("--out", type=Path, default=RESULTS / "known.csv")
    options = parser.parse_args()

    warnings.simplefilter("ignore", UserWarning)  # in some sets, the level is the class
    for name, path in series_sets.find(options.data, options.sets).items():
        X, y = series_sets.load(name, path)
        rows = np.sort(np.random.default_rng(0).permutation(len(y))[: options.rows])
        X, y = [X[row] for row in rows], np.unique(y[rows], return_inverse=True)[1]
        if len(y) >= 10 * (y.max() + 1):
            found = evaluate(X, y, options.seed, not options.no_fit)
            about = {"set": name, "seed": options.seed, "n": len(y)}
            record(options.out, [about | row for row in found], ["set", "seed", "per_class"])
    table = pd.read_csv(options.out)
    print(f"Means over {table['set'].nunique()} sets")
    print(table.drop(columns=["set", "seed", "n"]).groupby("per_class").mean().round(3).to_string())


if __name__ == "__main__":
    main()
