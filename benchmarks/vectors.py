"""Whole FuzzyCMeans fits beside scikit-fuzzy, fuzzy-c-means and scikit-learn's and faiss's k-means.

    python -m benchmarks.vectors [--mnist mnist | FILE.npz] [--sets iris digits ...]

Every fit starts from a NumPy array and ends with labels. The other FCM libraries get the m that
FuzzyCMeans chose for its centres, since they collapse at their own m = 2 on most of these sets;
choosing it counts against FuzzyCMeans alone. All else is each library's default or documented
setting.
"""

import argparse
import importlib.util
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.peers import faiss_k_means
from benchmarks.record import RESULTS
from fuzzyext import FuzzyCMeans
from fuzzyext.checks import resolve_device
from fuzzyext.fcm import solver
from fuzzyext.fcm.rows import Rows

SEEDS = 9
SECONDS_PER_FIGURE = 1.5  # no further seed is started after this long


def blobs(n_samples, n_features, n_clusters, spread):
    rng = np.random.default_rng(0)
    y = rng.integers(n_clusters, size=n_samples)
    means = spread * rng.standard_normal((n_clusters, n_features), np.float32)
    return means[y] + rng.standard_normal((n_samples, n_features), np.float32), y


def mnist(source, n_samples):
    from benchmarks.image_sets import load

    images, y = load(source, Path.home() / ".cache" / "fuzzyext")
    rows = np.random.default_rng(0).permutation(len(y))[:n_samples]
    return images[rows].reshape(n_samples, -1) / np.float32(255), y[rows]


SETS = {
    "iris": lambda: load_iris(return_X_y=True),
    "digits": lambda: load_digits(return_X_y=True),
    "blobs-100k": lambda: blobs(100_000, 64, 10, 0.5),
    "blobs-1m": lambda: blobs(1_000_000, 3, 8, 4),
    "many-blobs": lambda: blobs(10_000, 128, 100, 1),
}


def scikit_fuzzy(X, k, m, seed):
    import skfuzzy

    return skfuzzy.cmeans(X.T, k, m, error=0.005, maxiter=300, seed=seed)[1].argmax(0)


def fuzzy_c_means(X, k, m, seed):
    import fcmeans

    model = fcmeans.FCM(n_clusters=k, m=m, random_state=seed)
    model.fit(X)
    return model.u.argmax(1)


def libraries(device):
    """Each takes (X, K, m, seed) and returns labels."""
    fits = {
        "fuzzyext": lambda X, k, _, s: FuzzyCMeans(k, device=device, random_state=s).fit_predict(X),
        "KMeans": lambda X, k, _, s: KMeans(k, random_state=s).fit_predict(X),
        "KMeans n_init=10": lambda X, k, _, s: KMeans(k, n_init=10, random_state=s).fit_predict(X),
    }
    for name, module, fit in [
        ("scikit-fuzzy", "skfuzzy", scikit_fuzzy),
        ("fuzzy-c-means", "fcmeans", fuzzy_c_means),
        ("faiss", "faiss", lambda X, k, _, s: faiss_k_means(X, k, s)),
    ]:
        if importlib.util.find_spec(module):
            fits[name] = fit
        else:
            print(f"{name} is not installed, so it is left out")
    return fits


def measure(fit, X, y, k, m):
    """The median time and the mean NMI over seeds, after a warm-up on a few rows."""
    fit(X[:: len(X) // (2 * k)], k, m, 0)
    times, scores = [], []
    while len(times) < SEEDS and sum(times) < SECONDS_PER_FIGURE:
        start = time.perf_counter()
        labels = fit(X, k, m, len(times))
        times.append(time.perf_counter() - start)
        scores.append(normalized_mutual_info_score(y, labels))
    return {"ms": round(1e3 * np.median(times), 2), "nmi": np.mean(scores), "seeds": len(times)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", nargs="*", choices=SETS, default=list(SETS))
    parser.add_argument("--mnist", help="add 5,000 MNIST images: 'mnist' downloads, or an .npz")
    parser.add_argument("--device", type=resolve_device, default="auto")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    sets = {name: SETS[name] for name in options.sets}
    if options.mnist:
        sets["mnist"] = lambda: mnist(options.mnist, 5000)

    rows, fits = [], libraries(options.device)
    for name, make in sets.items():
        X, y = make()
        k = len(np.unique(y))
        table = Rows(torch.tensor(X)).keep()
        m = solver.converge(table, solver.start(table, k, "auto", None, 0), 300, solver.TOL).m
        problem = {"set": name, "n": len(X), "d": X.shape[1], "k": k, "m": m}
        for library, fit in fits.items():
            rows.append(problem | {"library": library} | measure(fit, X, y, k, m))
            print(*rows[-1].values(), flush=True)
    table = pd.DataFrame(rows).round({"nmi": 3})
    table["time_over_ours"] = (table.ms / table.groupby("set").ms.transform("first")).round(2)
    table["threads"] = torch.get_num_threads()
    out = options.out or RESULTS / f"vectors_{options.device.type}.csv"
    out.parent.mkdir(exist_ok=True)
    table.to_csv(out, index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
