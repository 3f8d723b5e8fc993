"""Single samples, and the points that were clustered, from any form of input that `fit` takes."""

from typing import Any

import numpy as np

from fuzzyext.axes import image_channels_last


def check_training_data(model: Any, X: Any) -> None:
    if X is None or len(X) != len(model.labels_):
        got = "none" if X is None else f"{len(X):,}"
        raise ValueError(
            f"X must be the {len(model.labels_):,} samples that were fitted; got {got}"
        )


def take(X: Any, index: Any) -> np.ndarray:
    """One sample, or some rows of a table, as an array."""
    item = X.iloc[index] if hasattr(X, "iloc") else X[index]
    if isinstance(item, tuple):  # a torchvision data set gives (image, label)
        item = item[0]
    return np.asarray(item.detach().cpu().double() if hasattr(item, "detach") else item)


def take_rows(X: Any, rows: np.ndarray) -> np.ndarray:
    return take(np.asarray(X) if isinstance(X, list) else X, rows).astype(float)


def series_of(X: Any, index: int) -> np.ndarray:
    """One series as [C, T]."""
    return np.atleast_2d(take(X, int(index))).astype(float)


def images_of(X: Any, indices: Any) -> list[np.ndarray]:
    """Some images as uint8 [H, W, 3]. Those that were not uint8 share one scale."""
    images = [take(X, int(index)) for index in indices]
    images = [
        image if image_channels_last(image.shape) else np.array(image, ndmin=3).transpose(1, 2, 0)
        for image in images
    ]
    images = [image[..., :3] if image.shape[2] >= 3 else image[..., [0, 0, 0]] for image in images]
    if all(image.dtype == np.uint8 for image in images):
        return images
    low, high = min(float(i.min()) for i in images), max(float(i.max()) for i in images)
    return [((image - low) * (255 / (high - low or 1))).astype(np.uint8) for image in images]


def clustered_points(model: Any, X: Any, most: int) -> tuple[np.ndarray, np.ndarray]:
    """At most about `most` training samples: their rows, and their embeddings or scaled vectors.

    The draw is at random, but for a few extra rows that keep a rare cluster from vanishing.
    """
    is_deep = hasattr(model, "embedding_")
    if not is_deep:
        check_training_data(model, X)
    rows = model.embedding_rows_ if is_deep else np.arange(len(model.labels_))
    order = np.random.default_rng(0).permutation(len(rows))
    labels, chosen = model.labels_[rows[order]], order[:most]
    counts = np.bincount(labels[:most], minlength=model.n_clusters_)
    for cluster in np.flatnonzero(counts < 5)[:40]:
        chosen = np.union1d(chosen, order[labels == cluster][:5])
    chosen = np.sort(chosen)
    if is_deep:
        return rows[chosen], model.embedding_[chosen].astype(float)
    points = take_rows(X, chosen)
    return chosen, (points - model.mean_) / model.scale_ if model.standardize else points
