"""The estimator that FCACC and DAFC extend."""

import hashlib
import itertools
import zlib
from collections.abc import Iterable, Iterator
from numbers import Integral, Real
from typing import Annotated, Any

import numpy as np
import torch
from sklearn.utils._param_validation import Interval, StrOptions
from torch import Tensor
from typing_extensions import Self

from fuzzyext import checks
from fuzzyext.base import FuzzyClusterer, Labelled
from fuzzyext.checkpoint import Checkpoint
from fuzzyext.columns import stack
from fuzzyext.deep.clustering import Clustering
from fuzzyext.deep.learner import Embedded, Learner
from fuzzyext.deep.loop import Loop, no_history
from fuzzyext.fcm.centers import Centers
from fuzzyext.progress import progress_bar
from fuzzyext.records import moved
from fuzzyext.spectral.landmarks import Landmarks
from fuzzyext.spectral.neighbor_map import NeighborMap
from fuzzyext.spectral.partition import Partitioner
from fuzzyext.validity.choice import Choice
from fuzzyext.validity.stability import sampled_rows

SAMPLE_SIZE = 10_000
MAX_CLUSTERS = 1_000
# These settings do not change what a fit computes.
INCIDENTAL = ("callback", "checkpoint", "device", "verbose")


class DeepClusterer(FuzzyClusterer):
    """Pretrain, partition, train jointly, and label.

    A subclass supplies ``_read``, ``_learner``, ``_embed`` and ``_contents``, and annotates
    ``encoder_``. The partition is made on at most ``SAMPLE_SIZE`` rows, and its landmarks carry it
    to all others.
    """

    n_clusters: Any
    m: Any
    checkpoint: Any
    callback: Any
    verbose: Any
    encoder_: Any
    clusters_: Landmarks | Centers | NeighborMap
    cluster_centers_: Annotated[np.ndarray, "K c"]
    embedding_: Annotated[np.ndarray, "S D"]
    embedding_rows_: Annotated[np.ndarray, "S", int]
    embedding_digests_: Annotated[np.ndarray, "S", int]

    _parameter_constraints: dict[str, Any] = {
        "m": [StrOptions({"auto"}), Interval(Real, 1, None, closed="neither")],
        "preset": [StrOptions({"default", "paper"})],
        "pretrain_steps": [None, Interval(Integral, 0, None, closed="left")],
        "joint_steps": [None, Interval(Integral, 0, None, closed="left")],
        "callback": [None, callable],
    }

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn an embedding of ``X`` and cluster it. ``y`` is ignored."""
        self._validate_params()
        seed, device, data = checks.resolve_seed(self.random_state), self._device(), self._read(X)
        candidates = checks.candidates(self.n_clusters, len(data), MAX_CLUSTERS)
        checkpoint = None if self.checkpoint is None else self._checkpoint(data)
        saved = checkpoint and checkpoint.load()
        seed = saved["seed"] if saved else seed
        rows = _sampled_rows(len(data), seed)

        with self._working():
            learner = self._learner(data, rows, candidates, seed, device)
            if isinstance(learner, Embedded):
                embedded, choice, history = learner, None, no_history()
            else:
                loop = Loop(learner, rows, candidates, self._clustering(), seed)
                if saved:
                    loop.restore(saved)
                with progress_bar(
                    self.verbose, total=loop.total, initial=loop.step, unit="step"
                ) as bar:
                    embedded = loop.run(bar, checkpoint, self.callback)
                choice, history = loop.choice, loop.history()
            partitioner = Partitioner(embedded.embedding, seed)
            choice = choice or partitioner.choose(candidates)
            encoder = moved(embedded.encoder, "cpu")
            draft = self._clustered(partitioner, choice, encoder_=encoder, history_=history)
            results, more = draft._results(data, rows, embedded.embedding)
            draft._review(data, rows, results.labels[rows])
        return self._commit(draft, results, choice.warning, **more)

    def transform(self, X: Any) -> np.ndarray:
        """Return the embeddings [N, D]."""
        data = self._checked(X)
        with self._working():
            return stack((chunk.cpu().numpy() for chunk in self._points(data)), data)

    # For subclasses.

    def _read(self, X: Any) -> Any:
        """Check the samples, without copying them all. The result has a length."""
        raise NotImplementedError

    def _learner(
        self, data: Any, rows: np.ndarray, candidates: list[int], seed: int, device: torch.device
    ) -> Learner | Embedded:
        """Set up training, or embed at once if there is nothing to train.

        ``rows`` are the sorted rows of ``data`` to partition.
        """
        raise NotImplementedError

    def _embed(self, data: Any, rows: np.ndarray, device: torch.device) -> Iterator[Tensor]:
        """Yield the embeddings of these rows in order, from ``encoder_``."""
        raise NotImplementedError

    def _contents(self, data: Any, rows: np.ndarray) -> Iterable[np.ndarray]:
        """Yield the values of each of these samples, which identify it."""
        raise NotImplementedError

    def _clustering(self) -> Clustering:
        return Clustering(self.m, plain=False)

    def _review(self, data: Any, rows: np.ndarray, labels: np.ndarray) -> None:
        """Warn about labels of these rows that are unlikely to be what the user wants."""

    # Internals.

    def _points(self, data: Any) -> Iterator[Tensor]:
        return self._embed(data, np.arange(len(data)), self._device())

    def _clustered(self, partitioner: Partitioner, choice: Choice, **fitted: Any) -> Self:
        """A draft with the clusters of this embedding."""
        clustering = self._clustering()
        clusters, m = clustering.summary(partitioner, clustering.partition(partitioner, choice.k))
        return self._draft(
            **fitted,
            clusters_=clusters,
            cluster_centers_=clusters.centers.numpy(),
            m_=m,
            k_scores_=choice.scores,
        )

    def _results(
        self, data: Any, rows: np.ndarray, embedding: Tensor
    ) -> tuple[Labelled, dict[str, Any]]:
        """Label all of ``data``, given the embedding of some rows, and gather what else is kept."""
        others = np.setdiff1d(np.arange(len(data)), rows, assume_unique=True)
        rest = self._embed(data, others, embedding.device) if len(others) else ()
        results = self._labelled(itertools.chain([embedding], rest), data)
        if len(others):
            order = np.argsort(np.concatenate([rows, others]))
            results = Labelled(*(column[order] for column in results))
        clusters = moved(self.clusters_, embedding.device)
        return results, {
            "objective_": float(clusters.objective(embedding, self.m_, None)),
            "embedding_": embedding.cpu().numpy(),
            "embedding_rows_": rows,
            "embedding_digests_": self._digests(data, rows),
        }

    def _sampled(self, data: Any) -> tuple[np.ndarray, Tensor]:
        """Some rows of ``data`` and their embedding, which is at hand for the training data."""
        device = self._device()
        if "embedding_digests_" in vars(self) and len(data) == len(self.labels_):
            rows = self.embedding_rows_
            if np.array_equal(self._digests(data, rows), self.embedding_digests_):
                return rows, torch.tensor(self.embedding_, device=device)
        rows = _sampled_rows(len(data), 0)
        return rows, torch.cat(list(self._embed(data, rows, device)))

    def _judged(self, data: Any) -> tuple[Tensor, Tensor]:
        points = self._sampled(data)[1].cpu()
        labels = self.clusters_.memberships(points, self.m_).argmax(1)
        rows = torch.from_numpy(sampled_rows(labels.numpy()))
        return points[rows], labels[rows]

    def _partition(self, points: Tensor, n_clusters: int, seed: int) -> Tensor:
        return self._clustering().partition(Partitioner(points, seed), n_clusters).labels

    def _digests(self, data: Any, rows: np.ndarray) -> np.ndarray:
        checksums = (zlib.crc32(x.tobytes()) for x in self._contents(data, rows))
        return np.fromiter(checksums, np.int64, len(rows))

    def _checkpoint(self, data: Any) -> Checkpoint:
        digest = hashlib.sha256()
        for values in self._contents(data, np.arange(len(data))):
            digest.update(f"{values.shape}".encode() + values.tobytes())
        settings = {n: v for n, v in self.get_params(deep=False).items() if n not in INCIDENTAL}
        identity = {name: _described(value) for name, value in settings.items()}
        return Checkpoint(self.checkpoint, {"data": digest.hexdigest(), **identity})


def _sampled_rows(n_samples: int, seed: int) -> np.ndarray:
    size = min(SAMPLE_SIZE, n_samples)
    return np.sort(np.random.default_rng(seed).choice(n_samples, size, replace=False))


def fingerprint(module: torch.nn.Module) -> str:
    """A digest of a module's weights, the same on every device."""
    digest = hashlib.sha256()
    for tensor in (*module.parameters(), *module.buffers()):
        digest.update(tensor.detach().to("cpu", torch.float32).numpy().tobytes())
    return digest.hexdigest()


def _described(value: Any) -> str:
    """A setting as text that is the same in every process."""
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return type(value).__name__
    return f"{value} {fingerprint(value)}" if isinstance(value, torch.nn.Module) else str(value)
