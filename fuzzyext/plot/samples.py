"""A model's results for the samples that a plot shows."""

from typing import Any

import numpy as np

from fuzzyext.base import Labelled
from fuzzyext.explain.samples import images_of, take_rows
from fuzzyext.readers.samples import data_of
from fuzzyext.validity.stability import sampled_rows

__all__ = ["clustered_points", "images_of", "results_of"]


def results_of(model: Any, X: Any) -> Labelled:
    """The training results that the model holds. If it holds none, those of `X`."""
    if not hasattr(model, "labels_"):
        if X is None:
            raise ValueError("this model holds no results for its training samples: pass X")
        memberships, scores = model.assess(X)
        return Labelled(memberships, memberships.argmax(axis=1), scores)
    if X is not None and len(X) != len(model.labels_):
        raise ValueError(
            f"X must be the {len(model.labels_):,} samples that were fitted; got {len(X):,}"
        )
    return Labelled(model.memberships_, model.labels_, model.score_samples_)


def clustered_points(
    model: Any, X: Any, labels: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """About `most` samples of all clusters: their rows, and their embeddings or scaled vectors."""
    if hasattr(model, "embedding_"):
        chosen = sampled_rows(labels[model.embedding_rows_], most)
        return model.embedding_rows_[chosen], model.embedding_[chosen]
    if X is None:
        raise ValueError(f"X must be the {len(labels):,} samples that were fitted; got none")
    rows = sampled_rows(labels, most)
    if hasattr(model, "encoder_"):
        return rows, model.transform(X)[rows]
    points = take_rows(data_of(X), rows)
    return rows, (points - model.mean_) / model.scale_ if model.standardize else points
