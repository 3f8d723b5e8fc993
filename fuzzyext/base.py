"""What the three estimators share: prediction, scores, the verdict on structure, and saving."""

import copy
import math
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from typing_extensions import Self

import fuzzyext
from fuzzyext import checks, records
from fuzzyext.columns import Column, stack
from fuzzyext.fcm.ranks import Ranks
from fuzzyext.fcm.starts import kmeans
from fuzzyext.modelfile import models
from fuzzyext.readers.samples import data_of
from fuzzyext.spectral.partition import Partitioner
from fuzzyext.steering.known import MOST_USED, Known, read_known
from fuzzyext.steering.suggestion import suggestions
from fuzzyext.threads import shared_threads
from fuzzyext.validity import stability as resampling
from fuzzyext.validity.choice import Choice
from fuzzyext.validity.stability import Structure

FEWEST_HIDDEN = 5  # a mean of fewer samples gives them away


class Labelled(NamedTuple):
    """The results for the training samples."""

    memberships: np.ndarray
    labels: np.ndarray
    scores: np.ndarray


class FuzzyClusterer(
    ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, BaseEstimator
):
    """A model that maps samples to points, and gives each point its memberships.

    A subclass supplies ``fit``, ``transform``, and the private methods that raise here. Its
    ``fit`` ends with ``_commit``. It annotates each fitted attribute as :mod:`fuzzyext.records`
    describes; anything rebuilt from them belongs in ``_cache``.

    ``clusters_`` is a record with ``sizes``, the number of samples behind each point that it
    holds, and the methods ``memberships``, ``assess`` and ``objective``.
    """

    n_clusters: Any
    device: Any
    random_state: Any
    clusters_: Any
    n_clusters_: int
    m_: float
    objective_: float
    k_scores_: dict[int, float]
    history_: dict[str, list[Any]]
    metadata_: Any
    cluster_names_: Annotated[np.ndarray, "K", str] | None
    cluster_sizes_: Annotated[np.ndarray, "K", int]
    labels_: Annotated[np.ndarray, "N", int]
    memberships_: Annotated[np.ndarray, "N K"]
    score_samples_: Annotated[np.ndarray, "N"]
    conflicts_: Annotated[np.ndarray, "Some", int]  # known rows that ended up under another name

    def predict(self, X: Any) -> np.ndarray:
        """Return each sample's cluster [N]: the one in which its membership is highest."""
        data = self._checked(X)
        with self._working():
            return stack((u.argmax(1) for u in self._memberships(data)), data)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the memberships [N, K]. Each row sums to 1."""
        data = self._checked(X)
        with self._working():
            return stack(self._memberships(data), data)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return a score [N] that is low for samples that fit no cluster."""
        data = self._checked(X)
        with self._working():
            return stack((scores for _, scores in self._assessments(self._points(data))), data)

    def assess(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return ``predict_proba(X)`` and ``score_samples(X)``, in one pass over the samples."""
        data = self._checked(X)
        with self._working():
            memberships, _, scores = self._assessed(data)
        return memberships, scores

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the FCM objective of ``X`` at the fitted clusters. ``y`` is ignored."""
        data = self._checked(X)
        weights = checks.check_weights(sample_weight, len(data))
        objective, start = 0.0, 0
        with self._working():
            clusters = records.moved(self.clusters_, self._device())
            for points in self._points(data):
                part = None if weights is None else weights[start : start + len(points)].to(points)
                objective += float(clusters.objective(points, self.m_, part))
                start += len(points)
        return -objective

    def recluster(self, X: Any, n_clusters: Any = None, *, known: Any = None) -> Self:
        """Return a new model with other clusters of ``X``. No network is trained again.

        ``n_clusters`` is as in the constructor. By default K stays, or rises to the number of
        names. ``known`` is as in ``fit``; that of an earlier fit is not remembered.
        """
        data = self._checked(X)
        labelled, model = read_known(known, len(data), self._ranks()), copy.copy(self)
        if n_clusters is None:
            n_clusters = max(self.n_clusters_, len(labelled.names) if labelled else 0)
        model.n_clusters = n_clusters
        model._recluster(X, data, labelled)
        if "metadata_" in vars(self):
            model.metadata_ = self.metadata_
        return model

    def suggest(self, X: Any, n: int, *, known: Any = None) -> np.ndarray:
        """Return the ``n`` rows of ``X`` that are most worth labelling, the best first.

        Each is typical of a different part of the data. With ``known``, they are the rows that
        those labels leave most in doubt. Copies count once, so there may be fewer than ``n``.
        """
        if not checks.is_count(n):
            raise ValueError(f"n must be a positive integer; got {n!r}")
        data = self._checked(X)
        labelled = read_known(known, len(data))
        with self._working():
            rows, points = self._sampled(data, labelled)
            partitioner = Partitioner(self._as_embedding(points), 0)
            return rows[suggestions(partitioner, n, labelled and labelled.within(rows)).numpy()]

    def stability(self, X: Any) -> np.ndarray:
        """Return how well each cluster comes back when ``X`` is resampled: [K], from 0 to 1.

        Twelve times, 80% of up to 2,000 samples are partitioned afresh, with no training. A
        cluster's stability is its mean Jaccard index with the closest of the new clusters.
        """
        data = self._checked(X)
        with self._working():
            points, labels, _ = self._judged(data)
            return resampling.stability(points, labels, self.n_clusters_, self._partition)

    def structure(self, X: Any) -> Structure:
        """Say whether the clusters of ``X`` are groups, or only a way to divide it.

        ``is_clear`` is true if the clusters are stable, and the data thins out between them more
        than a structureless cloud does. See :class:`fuzzyext.validity.stability.Structure`.
        """
        data = self._checked(X)
        with self._working():
            points, labels, _ = self._judged(data)
            stabilities = resampling.stability(points, labels, self.n_clusters_, self._partition)
            return resampling.structure(points, labels, stabilities)

    def save(
        self,
        path: str | os.PathLike[str],
        metadata: dict[str, Any] | None = None,
        *,
        results: bool = False,
    ) -> None:
        """Write the fitted model to one file, atomically. :func:`fuzzyext.load` opens it.

        By default the file holds what ``predict`` needs, and no single training sample; a warning
        says when that cannot be. ``results=True`` adds ``labels_``, ``memberships_`` and the other
        results for the training samples, from which those may be rebuilt. ``metadata`` is a dict
        of plain values that comes back as ``metadata_``.
        """
        check_is_fitted(self)
        sizes = self.clusters_.sizes
        if not results and bool(((sizes > 0) & (sizes < FEWEST_HIDDEN)).any()):
            cause = f"a cluster has fewer than {FEWEST_HIDDEN} members"
            cause = getattr(self.clusters_, "exposure", cause)
            warnings.warn(
                f"the saved model gives single training samples away, since {cause}: "
                "share it only as you would the data",
                stacklevel=2,
            )
        models.save(self, path, metadata, results)

    def check_state(self) -> None:
        """Raise if the parts of a model that came from a file do not fit together."""
        if self.n_clusters_ != len(self.cluster_sizes_) or not 1 < self.m_ < math.inf:
            raise ValueError(f"it has n_clusters_={self.n_clusters_} and m_={self.m_}")
        with own_modes(torch.device("cpu")):
            _finite(self.clusters_.assess(self._blank_point(), self.m_)[0])

    def _repr_html_(self) -> str:
        """What a notebook shows: a summary once fitted, and before that scikit-learn's diagram."""
        return fuzzyext.report.summary(self) if "clusters_" in vars(self) else super()._repr_html_()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        return bundle | {"text/html": self._repr_html_()} if "text/html" in bundle else bundle

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__().items()
        return {n: v.cpu() if isinstance(v, Tensor) else v for n, v in state if n != "_cache"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A model that was fitted on a GPU runs on a machine without that GPU."""
        super().__setstate__(state)
        name, _, index = str(self.device).partition(":")
        if name == "cuda" and int(index or 0) >= torch.cuda.device_count():
            self.device = "auto"

    def __getattr__(self, name: str) -> Any:
        is_fitted = "clusters_" in vars(self) and name.endswith("_") and not name.startswith("_")
        if is_fitted and records.has_row_per_sample(models.attributes(type(self)).get(name)):
            raise AttributeError(
                f"{name} was not saved with this model: call predict, or save with results=True"
            )
        return object.__getattribute__(self, name)

    # For subclasses.

    def _prepare(self, X: Any) -> Any:
        """Check new samples and convert them for ``_points``. The result has a length."""
        raise NotImplementedError

    def _points(self, data: Any) -> Iterator[Tensor]:
        """Yield the samples' points [n, D] in order, on the model's device."""
        raise NotImplementedError

    def _sampled(self, data: Any, known: Known | None = None) -> tuple[np.ndarray, Tensor]:
        """A bounded sample of the rows, in order and with the known ones, and their points."""
        raise NotImplementedError

    def _judged(self, data: Any) -> tuple[Tensor, Tensor, np.ndarray]:
        """A small sample of the points on the CPU, with their labels and their rows."""
        raise NotImplementedError

    def _recluster(self, X: Any, data: Any, known: Known | None) -> None:
        """Replace the clusters. ``data`` is ``X`` as ``_prepare`` returns it."""
        raise NotImplementedError

    def _choice(self, points: Tensor, candidates: list[int], seed: int) -> Choice:
        """Compare these values of K on ``points``, as ``fit`` would."""
        raise NotImplementedError

    def _blank_point(self) -> Tensor:
        """The point [1, D] of a sample of zeros, on the CPU."""
        raise NotImplementedError

    def _partition(self, points: Tensor, n_clusters: int, seed: int) -> Tensor:
        """Label ``points`` afresh, as ``fit`` would."""
        return kmeans(points, n_clusters, seed)[1]

    def _plain(self, X: Any) -> Any:
        """New samples in a form that ``_prepare`` takes."""
        return data_of(X)

    def _as_embedding(self, points: Tensor) -> Tensor:
        """The points in a space where they have about unit length."""
        return points

    def _assessed(self, data: Any) -> Labelled:
        return self._labelled(self._points(data), data)

    def _ranks(self) -> Ranks:
        return Ranks()

    def _device(self) -> torch.device:
        return checks.resolve_device(self.device)

    def _working(self) -> Any:
        return own_modes(self._device())

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._prepare(self._plain(X))

    def _draft(self, **fitted: Any) -> Self:
        """A copy with these fitted attributes and no others."""
        return copy.copy(self)._replace(fitted)

    def _labelled(self, points: Iterable[Tensor], data: Any) -> Labelled:
        columns = [Column(data) for _ in Labelled._fields]
        for u, scores in self._assessments(points):
            for column, part in zip(columns, (u, u.argmax(1), scores), strict=True):
                column.append(part)
        return Labelled(*(column.values() for column in columns))

    def _commit(self, draft: Self, results: Labelled, warning: str | None, **more: Any) -> Self:
        """Take the draft's fitted attributes and the results, all at once. Warns first, also of
        empty clusters, so that a warning turned into an error changes nothing."""
        wanted = results.memberships.shape[1]
        fitted = {
            "n_clusters_": wanted,
            "cluster_names_": None,
            "conflicts_": np.zeros(0, np.int64),
            "cluster_sizes_": np.bincount(results.labels, minlength=wanted),
            "labels_": results.labels,
            "memberships_": results.memberships,
            "score_samples_": results.scores,
            **{name: value for name, value in vars(draft).items() if name.endswith("_")},
            **more,
        }
        if (found := int(np.count_nonzero(fitted["cluster_sizes_"]))) < wanted:
            warnings.warn(
                f"only {found} distinct cluster{'s' * (found > 1)} found, fewer than "
                f"n_clusters={wanted}: the data may hold too few different samples",
                ConvergenceWarning,
                stacklevel=3,
            )
        if warning:
            warnings.warn(warning, stacklevel=3)
        return self._replace(fitted)

    # Internals.

    def _replace(self, fitted: dict[str, Any]) -> Self:
        kept = {n: v for n, v in vars(self).items() if not n.endswith("_") and n != "_cache"}
        self.__dict__ = kept | fitted
        return self

    def _memberships(self, data: Any) -> Iterator[np.ndarray]:
        clusters = records.moved(self.clusters_, self._device())
        return (_finite(clusters.memberships(points, self.m_)) for points in self._points(data))

    def _assessments(self, chunks: Iterable[Tensor]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        clusters = records.moved(self.clusters_, self._device())
        for points in chunks:
            memberships, scores = clusters.assess(points, self.m_)
            yield _finite(memberships), scores.cpu().numpy()


def bounded_rows(n_samples: int, size: int, seed: int, known: Known | None) -> np.ndarray:
    """A random sample of the rows, in order, with the known ones."""
    rows = np.random.default_rng(seed).choice(n_samples, min(size, n_samples), replace=False)
    return np.union1d(rows, known.some(MOST_USED).rows) if known else np.sort(rows)


@contextmanager
def own_modes(device: torch.device) -> Iterator[None]:
    """Shield the work from other programs' load, and from the caller's autocast and inference
    modes. Some of it is always on the CPU."""
    with ExitStack() as modes:
        modes.enter_context(shared_threads())
        modes.enter_context(torch.inference_mode(False))
        modes.enter_context(torch.no_grad())
        for kind in {"cpu", device.type}:
            modes.enter_context(torch.autocast(kind, enabled=False))
        yield


def _finite(memberships: Tensor) -> np.ndarray:
    memberships = memberships.cpu()
    if not math.isfinite(memberships.sum()):
        raise ValueError("memberships are not finite: some values are NaN or too large")
    return memberships.numpy()
