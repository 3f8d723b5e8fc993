"""Other ways to cluster series [N, T] of equal length. Each takes them, K and a seed, returns
labels, and uses as many threads as torch does."""

from collections.abc import Callable

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from fuzzyext.extras import require


def r_clustering(X: np.ndarray, k: int, seed: int = 0) -> np.ndarray:
    """aeon has no such class, so this follows its recipe: 500 MiniRocket features, standardised,
    the principal components that each explain 1% of them, and k-means."""
    rocket = require("aeon.transformations.collection.convolution_based").MiniRocket
    features = rocket(500, n_jobs=torch.get_num_threads(), random_state=seed).fit_transform(
        X[:, None]
    )
    pca = PCA()
    components = pca.fit_transform(scale(features))[:, pca.explained_variance_ratio_ >= 0.01]
    return KMeans(k, n_init=10, random_state=seed).fit_predict(components)


def k_shape(X: np.ndarray, k: int, seed: int = 0) -> np.ndarray:
    model = require("aeon.clustering").KShape(k, n_jobs=torch.get_num_threads(), random_state=seed)
    return model.fit_predict(X[:, None].astype(float))


def kasba(X: np.ndarray, k: int, seed: int = 0) -> np.ndarray:
    """On standardised series, as its authors run it. It has one thread."""
    model = require("aeon.clustering").KASBA(k, random_state=seed)
    return model.fit_predict(scale(X.astype(float), axis=1)[:, None])


def k_means(X: np.ndarray, k: int, seed: int = 0) -> np.ndarray:
    return KMeans(k, n_init=3, random_state=seed).fit_predict(X)


def faiss_k_means(X: np.ndarray, k: int, seed: int = 0) -> np.ndarray:
    """Needs ``pip install faiss-cpu``."""
    import faiss

    faiss.omp_set_num_threads(torch.get_num_threads())
    model = faiss.Kmeans(X.shape[1], k, seed=seed, min_points_per_centroid=1)
    model.train(X := np.ascontiguousarray(X, np.float32))
    return model.assign(X)[1]


PEERS: dict[str, Callable[[np.ndarray, int, int], np.ndarray]] = {
    "R-Clustering": r_clustering,
    "KASBA": kasba,
    "k-Shape": k_shape,
    "k-means": k_means,
    "faiss": faiss_k_means,
}


def warm_up(name: str) -> None:
    """aeon's code is compiled on its first call."""
    PEERS[name](np.random.default_rng(0).normal(size=(20, 30)).astype("f4"), 2, 0)
