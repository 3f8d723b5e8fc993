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
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from typing_extensions import Self

from fuzzyext import checks
from fuzzyext.base import FuzzyClusterer, Labelled, bounded_rows, own_modes
from fuzzyext.checkpoint import Checkpoint
from fuzzyext.columns import stack
from fuzzyext.deep.clustering import Clustering
from fuzzyext.deep.learner import Embedded, Learner
from fuzzyext.deep.loop import Loop, no_history
from fuzzyext.fcm.centers import Centers
from fuzzyext.progress import progress_bar
from fuzzyext.readers.samples import data_of
from fuzzyext.records import moved
from fuzzyext.spectral.landmarks import Landmarks
from fuzzyext.spectral.neighbor_map import NeighborMap
from fuzzyext.spectral.partition import Partitioner
from fuzzyext.steering.known import MOST_USED, Known, read_known
from fuzzyext.validity.choice import Choice
from fuzzyext.validity.stability import sampled_rows

SAMPLE_SIZE = 10_000
MAX_CLUSTERS = 1_000
# These settings do not change what a fit computes.
INCIDENTAL = ("callback", "checkpoint", "device", "verbose")
TRAINED = ("encoder_", "history_", "alignment_")  # what `recluster` keeps


class DeepClusterer(FuzzyClusterer):
    """Pretrain, partition, train jointly, and label.

    A subclass supplies ``_read``, ``_learner``, ``_embed`` and ``_contents``, and annotates
    ``encoder_``. The partition is made on ``SAMPLE_SIZE`` rows and the known ones, and its
    landmarks carry it to all others.
    """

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

    def fit(self, X: Any, y: Any = None, *, known: Any = None) -> Self:
        """Learn an embedding of ``X`` and cluster it. ``y`` is ignored.

        ``known`` guides the clusters. It has a label for a few samples and None, "" or NaN for the
        rest, or is a dict of rows and their labels.
        """
        self._validate_params()
        seed, device = checks.resolve_seed(self.random_state), self._device()
        data = self._training_data(X)
        known = read_known(known, len(data))
        candidates = self._candidates(data, known)
        checkpoint = None if self.checkpoint is None else self._checkpoint(data, known)
        saved = checkpoint and checkpoint.load()
        seed = saved["seed"] if saved else seed
        rows = bounded_rows(len(data), SAMPLE_SIZE, seed, known)

        with self._working():
            draft = self._draft()
            learner = draft._learner(data, rows, candidates, seed, device)
            if isinstance(learner, Embedded):
                embedded, choice, history = learner, None, no_history()
            else:
                loop = Loop(learner, rows, candidates, self._guided(rows, known), seed)
                if saved:
                    loop.restore(saved)
                bar = progress_bar(self.verbose, total=loop.total, initial=loop.step, unit="step")
                with bar:
                    embedded = loop.run(bar, checkpoint, self.callback)
                choice, history = loop.choice, loop.history()
            draft.encoder_, draft.history_ = moved(embedded.encoder, "cpu"), history
            partitioner = Partitioner(embedded.embedding, seed)
            choice = choice or partitioner.choose(candidates)
            results = draft._cluster(data, rows, embedded.embedding, partitioner, choice, known)
            if not known:
                draft._review(data, rows, results.labels[rows])
        return self._commit(draft, results, choice.warning)

    def transform(self, X: Any) -> np.ndarray:
        """Return the embeddings [N, D]."""
        data = self._checked(X)
        with self._working():
            return stack((chunk.cpu().numpy() for chunk in self._points(data)), data)

    # For subclasses.

    def _read(self, X: Any) -> Any:
        """Check the samples, without copying them all. The result has a length."""
        raise NotImplementedError

    def _training_data(self, X: Any) -> Any:
        """The same for the input of ``fit``. A reader's samples hold more than their data."""
        return self._read(data_of(X))

    def _learner(
        self, data: Any, rows: np.ndarray, candidates: list[int], seed: int, device: torch.device
    ) -> Learner | Embedded:
        """Set up training, or embed at once if there is nothing to train.

        ``rows`` are the sorted rows of ``data`` to partition. This runs on a draft, and may set
        fitted attributes.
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

    @property
    def _n_features_out(self) -> int:
        with own_modes(torch.device("cpu")):
            check_is_fitted(self)
            return int(self._blank_point().shape[1])

    def _candidates(self, data: Any, known: Known | None) -> list[int]:
        candidates = checks.candidates(self.n_clusters, len(data), MAX_CLUSTERS)
        return known.candidates(candidates, self.n_clusters) if known else candidates

    def _guided(self, rows: np.ndarray, known: Known | None) -> Clustering:
        return self._clustering()._replace(known=known and known.within(rows))

    def _recluster(self, X: Any, data: Any, known: Known | None) -> None:
        candidates = self._candidates(data, known)
        with self._working():
            rows, embedding = self._sampled(data, known)
            draft = self._draft(**{n: v for n, v in vars(self).items() if n in TRAINED})
            partitioner = Partitioner(embedding, checks.resolve_seed(self.random_state))
            choice = partitioner.choose(candidates)
            results = draft._cluster(data, rows, embedding, partitioner, choice, known)
        self._commit(draft, results, choice.warning)

    def _cluster(
        self,
        data: Any,
        rows: np.ndarray,
        embedding: Tensor,
        partitioner: Partitioner,
        choice: Choice,
        known: Known | None,
    ) -> Labelled:
        """Give this draft the clusters of the embedding of some rows, and label all of ``data``."""
        clustering = self._guided(rows, known)
        partition, cluster_labels, _ = clustering.guided(partitioner, choice.k)
        self.clusters_, self.m_ = clustering.summary(partitioner, partition)
        self.cluster_centers_, self.k_scores_ = self.clusters_.centers.numpy(), choice.scores
        self.embedding_, self.embedding_rows_ = embedding.cpu().numpy(), rows
        self.embedding_digests_ = self._digests(data, rows)
        clusters = moved(self.clusters_, embedding.device)
        self.objective_ = float(clusters.objective(embedding, self.m_, None))
        results = self._results(data, rows, embedding)
        if known:
            self.cluster_names_, self.conflicts_ = known.outcome(cluster_labels, results.labels)
        return results

    def _results(self, data: Any, rows: np.ndarray, embedding: Tensor) -> Labelled:
        """Label all of ``data``, given the embedding of some rows."""
        others = np.setdiff1d(np.arange(len(data)), rows, assume_unique=True)
        rest = self._embed(data, others, embedding.device) if len(others) else ()
        results = self._labelled(itertools.chain([embedding], rest), data)
        if not len(others):
            return results
        order = np.argsort(np.concatenate([rows, others]))
        return Labelled(*(column[order] for column in results))

    def _assessed(self, data: Any) -> Labelled:
        at_hand = self._at_hand(data)
        return self._results(data, *at_hand) if at_hand else super()._assessed(data)

    def _at_hand(self, data: Any) -> tuple[np.ndarray, Tensor] | None:
        """The rows that were embedded in training and their embedding, if ``data`` has them."""
        if "embedding_digests_" not in vars(self) or len(data) != len(self.labels_):
            return None
        if not np.array_equal(self._digests(data, self.embedding_rows_), self.embedding_digests_):
            return None
        return self.embedding_rows_, torch.tensor(self.embedding_, device=self._device())

    def _sampled(self, data: Any, known: Known | None = None) -> tuple[np.ndarray, Tensor]:
        if not (at_hand := self._at_hand(data)):
            rows = bounded_rows(len(data), SAMPLE_SIZE, 0, known)
            return rows, torch.cat(list(self._embed(data, rows, self._device())))
        if not known or not len(more := np.setdiff1d(known.some(MOST_USED).rows, at_hand[0])):
            return at_hand
        rows = np.concatenate([at_hand[0], more])
        embedding = torch.cat([at_hand[1], *self._embed(data, more, self._device())])
        return np.sort(rows), embedding[rows.argsort()]

    def _judged(self, data: Any) -> tuple[Tensor, Tensor, np.ndarray]:
        rows, points = self._sampled(data)
        labels = self.clusters_.memberships(points.cpu(), self.m_).argmax(1)
        places = sampled_rows(labels.numpy())
        return points.cpu()[places], labels[places], rows[places]

    def _choice(self, points: Tensor, candidates: list[int], seed: int) -> Choice:
        return Partitioner(points, seed).choose(candidates)

    def _partition(self, points: Tensor, n_clusters: int, seed: int) -> Tensor:
        return self._clustering().partition(Partitioner(points, seed), n_clusters).labels

    def _digests(self, data: Any, rows: np.ndarray) -> np.ndarray:
        checksums = (zlib.crc32(x.tobytes()) for x in self._contents(data, rows))
        return np.fromiter(checksums, np.int64, len(rows))

    def _checkpoint(self, data: Any, known: Known | None) -> Checkpoint:
        digest = hashlib.sha256(known.rows.tobytes() + known.labels.tobytes() if known else b"")
        for values in self._contents(data, np.arange(len(data))):
            digest.update(f"{values.shape}".encode() + values.tobytes())
        settings = {n: v for n, v in self.get_params(deep=False).items() if n not in INCIDENTAL}
        identity = {name: _described(value) for name, value in settings.items()}
        return Checkpoint(self.checkpoint, {"data": digest.hexdigest(), **identity})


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
