"""What the three estimators share: prediction, scores, seeds, devices and saving."""

import copy
import math
import operator
import os
import secrets
import warnings
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from typing_extensions import Self

from fuzzyext import modelfile
from fuzzyext.backend import default_device
from fuzzyext.fcm.ranks import Ranks
from fuzzyext.ops import fcm_distances, fcm_memberships, fcm_sums

Chunk = tuple[Tensor, Tensor | None]
# A cluster with under this share of the mean size is a handful of outliers, not a group.
STRAY_SHARE = 0.02


class FuzzyClusterer(ClusterMixin, TransformerMixin, BaseEstimator):
    """A model that maps samples to points, and holds FCM centres among those points.

    A subclass supplies ``fit``, ``transform`` and ``_locate``. Its ``fit`` ends with ``_finish``,
    or with ``_commit`` if it has labelled the training data itself. Fitted attributes hold what
    :mod:`fuzzyext.modelfile` can store; anything rebuilt from them belongs in ``_cache``.
    """

    device: Any
    random_state: Any
    cluster_centers_: np.ndarray
    labels_: np.ndarray
    memberships_: np.ndarray
    m_: float

    def predict(self, X: Any) -> np.ndarray:
        """Return each sample's cluster [N]: the one in which its membership is highest."""
        X = self._checked(X)
        return stack((u.argmax(1) for u in self._memberships(X)), X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the memberships [N, K]. Each row sums to 1."""
        X = self._checked(X)
        return stack(self._memberships(X), X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return a score [N] that is low for samples that fit no cluster."""
        X = self._checked(X)
        return self._outlier_scores(X)

    def assess(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return ``predict_proba(X)`` and ``score_samples(X)``, in one pass over the samples."""
        X = self._checked(X)
        memberships, outlier_scores = Column(X), Column(X)
        groups = np.flatnonzero(self._groups()).tolist()
        for points, centers, scores in self._with_centers(X):
            memberships.append(_finite(fcm_memberships(points, centers, self.m_)))
            scores = _closeness(points, centers[groups]) if scores is None else scores
            outlier_scores.append(_numpy(scores))
        return memberships.values(), outlier_scores.values()

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the FCM objective of ``X`` at the fitted centres. ``y`` is ignored."""
        X = self._checked(X)
        weights = check_weights(sample_weight, operator.length_hint(X))
        objective, start = 0.0, 0
        for points, centers, _ in self._with_centers(X):
            part = None if weights is None else weights[start : start + len(points)].to(points)
            objective += float(fcm_sums(points, centers, self.m_, part)[2])
            start += len(points)
        return -objective

    def save(self, path: str | os.PathLike[str], metadata: dict[str, Any] | None = None) -> None:
        """Write the fitted model to one file, atomically. :func:`fuzzyext.load` opens it.

        ``metadata`` is a dict of plain values that comes back as ``metadata_``.
        """
        check_is_fitted(self)
        settings = self.get_params(deep=False)
        fitted = {name: value for name, value in vars(self).items() if self._is_state(name)}
        fitted = {name: value for name, value in fitted.items() if name not in settings}
        fitted["metadata_"] = fitted.get("metadata_", {}) if metadata is None else metadata
        modelfile.write_model(path, type(self), settings, fitted)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__().items()
        return {n: v.cpu() if isinstance(v, Tensor) else v for n, v in state if n != "_cache"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._leave_absent_device()

    # For subclasses.

    def _prepare(self, X: Any) -> Any:
        """Check new samples and convert them for ``_locate``."""
        return X

    def _locate(self, X: Any) -> Iterator[Chunk]:
        """Yield points [n, D] in cluster space, with outlier scores [n] or None for the default."""
        raise NotImplementedError

    def _centers(self) -> np.ndarray:
        """The centres in cluster space."""
        return self.cluster_centers_

    def _device(self) -> torch.device:
        return resolve_device(self.device)

    def _seed(self) -> int:
        return resolve_seed(self.random_state)

    def _commit(self, **fitted: Any) -> Self:
        """Replace the fitted attributes, all at once. Warns if some clusters are empty."""
        if "labels_" in fitted:
            sizes = fitted.get("cluster_sizes_")
            wanted = len(fitted["cluster_centers_"])
            if sizes is None:
                sizes = fitted["cluster_sizes_"] = np.bincount(fitted["labels_"], minlength=wanted)
            if (found := int(np.count_nonzero(sizes))) < wanted:
                warnings.warn(
                    f"only {found} distinct cluster{'s' * (found > 1)} found, fewer than "
                    f"n_clusters={wanted}: the data may hold too few different samples",
                    ConvergenceWarning,
                    stacklevel=3,
                )
        kept = {n: v for n, v in vars(self).items() if not n.endswith("_") and n != "_cache"}
        self.__dict__ = kept | fitted
        return self

    def _finish(self, X: Any, ranks: Ranks | None = None, **fitted: Any) -> Self:
        """Label the training data ``X`` with the ``fitted`` attributes, then commit them all.

        Adds ``labels_``, ``memberships_``, ``score_samples_``, ``cluster_sizes_`` and
        ``n_clusters_``. ``X`` is in the form that ``_locate`` takes.
        """
        draft = copy.copy(self)._commit(**fitted)
        n_clusters = len(draft.cluster_centers_)
        columns = [Column(X) for _ in range(3)]
        by_distance = False
        for points, centers, scores in draft._with_centers(X):
            by_distance = scores is None
            u = _finite(fcm_memberships(points, centers, draft.m_))
            scores = _closeness(points, centers) if scores is None else scores
            for column, part in zip(columns, (u, u.argmax(1), _numpy(scores)), strict=True):
                column.append(part)
        memberships, labels, outlier_scores = (column.values() for column in columns)
        (sizes,) = (ranks or Ranks()).add(torch.tensor(np.bincount(labels, minlength=n_clusters)))
        draft.cluster_sizes_ = sizes.numpy()
        if by_distance and not draft._groups().all():
            outlier_scores = draft._outlier_scores(X)
        return self._commit(
            **fitted,
            labels_=labels,
            memberships_=memberships,
            score_samples_=outlier_scores,
            cluster_sizes_=draft.cluster_sizes_,
            n_clusters_=n_clusters,
        )

    # Internals.

    @staticmethod
    def _is_state(name: str) -> bool:
        return name != "_cache" and not name.startswith(("_sk", "_metadata_request", "_parent"))

    def _leave_absent_device(self) -> None:
        """Let a model that was fitted on a GPU run on a machine without that GPU."""
        name, _, index = str(self.device).partition(":")
        if name == "cuda" and int(index or 0) >= torch.cuda.device_count():
            self.device = "auto"

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._prepare(X)

    def _with_centers(self, X: Any) -> Iterator[tuple[Tensor, Tensor, Tensor | None]]:
        centers = torch.tensor(self._centers())
        for points, scores in self._locate(X):
            centers = centers.to(points.device)
            yield points.detach(), centers.to(points.dtype), scores

    def _memberships(self, X: Any) -> Iterator[np.ndarray]:
        for points, centers, _ in self._with_centers(X):
            yield _finite(fcm_memberships(points, centers, self.m_))

    def _groups(self) -> np.ndarray:
        """Which clusters are real groups. A far outlier wins a centre, and must not score well."""
        sizes = self.cluster_sizes_
        return sizes >= min(max(STRAY_SHARE * sizes.mean(), 2), sizes.max())

    def _outlier_scores(self, X: Any) -> np.ndarray:
        groups = np.flatnonzero(self._groups()).tolist()
        parts = (
            _closeness(points, centers[groups]) if scores is None else scores
            for points, centers, scores in self._with_centers(X)
        )
        return stack(map(_numpy, parts), X)


class Column:
    """Collects chunks of results for the samples ``X`` in one array, with no second copy."""

    def __init__(self, X: Any) -> None:
        self.expected = operator.length_hint(X)
        self.array = np.empty(0)
        self.filled = 0

    def append(self, part: np.ndarray) -> None:
        end = self.filled + len(part)
        if not self.filled:
            self.array = np.empty((max(self.expected, end), *part.shape[1:]), part.dtype)
        elif end > len(self.array):
            self.array.resize((2 * end, *part.shape[1:]), refcheck=False)
        self.array[self.filled : end] = part
        self.filled = end

    def values(self) -> np.ndarray:
        self.array.resize((self.filled, *self.array.shape[1:]), refcheck=False)
        return self.array


def stack(parts: Iterable[np.ndarray], X: Any) -> np.ndarray:
    """Join chunks of results for the samples ``X``."""
    column = Column(X)
    for part in parts:
        column.append(part)
    return column.values()


def resolve_device(device: Any) -> torch.device:
    """Turn ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"`` into a device that is present."""
    name, colon, index = str(device).partition(":")
    if name not in ("auto", "cpu", "cuda") or (colon and not index.isdecimal()):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {device!r}")
    if name == "cpu" or (name == "auto" and default_device().type == "cpu"):
        return torch.device("cpu")
    if not torch.cuda.is_available() or int(index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device={str(device)!r} was asked for, but torch finds no such CUDA GPU")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def resolve_seed(random_state: Any) -> int:
    """Turn ``random_state`` into a seed. None takes one from the system, not from NumPy."""
    if random_state is None:
        return secrets.randbits(31)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**63:
        return int(random_state)
    raise ValueError(
        "random_state must be None, a non-negative integer or a NumPy generator; "
        f"got {random_state!r}"
    )


def check_weights(sample_weight: Any, n_samples: int) -> Tensor | None:
    """Return the weights as a float64 CPU tensor [N], or None if none were given."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Tensor):
        sample_weight = sample_weight.detach().to("cpu", torch.float64)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape not in ((), (n_samples,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, expected ({n_samples},)")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite and not negative")
    return torch.from_numpy(np.broadcast_to(weights, n_samples).copy())


def _closeness(points: Tensor, centers: Tensor) -> Tensor:
    return fcm_distances(points, centers).amin(1).sqrt_().neg_()


def _numpy(values: Tensor) -> np.ndarray:
    return values.detach().cpu().numpy()


def _finite(memberships: Tensor) -> np.ndarray:
    if not math.isfinite(memberships.sum()):
        raise ValueError("memberships are not finite: some values are NaN or too large")
    return _numpy(memberships)
