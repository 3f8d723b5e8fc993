"""The estimator that FCACC and DAFC extend."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.utils._param_validation import Interval, StrOptions
from torch import Tensor
from torch.utils._pytree import tree_map_only
from tqdm.auto import tqdm
from typing_extensions import Self

from fuzzyext.base import Chunk, FuzzyClusterer, stack
from fuzzyext.checkpoint import Checkpoint
from fuzzyext.deep.learner import Learner
from fuzzyext.deep.loop import Loop
from fuzzyext.fcm.choose import candidates
from fuzzyext.spectral.space import Head

SAMPLE_SIZE = 10_000
MAX_CLUSTERS = 1_000
# These settings do not change what a fit computes.
INCIDENTAL = ("callback", "checkpoint", "device", "verbose")


class Embedded(NamedTuple):
    """Samples whose embedding is already known."""

    embedding: Tensor


class DeepClusterer(FuzzyClusterer):
    """Pretrain, partition, train jointly, and label.

    A subclass supplies ``_read``, ``_learner``, ``_embed`` and ``_contents``. The partition is
    made on at most ``SAMPLE_SIZE`` rows, and the head carries it to all others.
    """

    n_clusters: Any
    m: Any
    checkpoint: Any
    callback: Any
    verbose: Any
    encoder_: dict[str, Any]
    head_: tuple[Tensor, Tensor] | None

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
        seed, device, data = self._seed(), self._device(), self._read(X)
        ks = candidates(self.n_clusters, len(data))
        if ks[-1] > MAX_CLUSTERS:
            raise ValueError(f"n_clusters={ks[-1]} is above the limit of {MAX_CLUSTERS}")
        checkpoint = None if self.checkpoint is None else self._checkpoint(data)
        saved = checkpoint and checkpoint.load()
        seed = saved["seed"] if saved else seed
        size = min(SAMPLE_SIZE, len(data))
        rows = np.sort(np.random.default_rng(seed).choice(len(data), size, replace=False))

        with _own_modes(device):
            learner = self._learner(data, rows, seed, device)
            loop = Loop(learner, rows, ks, self.m, seed)
            if saved:
                loop.restore(saved)
            total = learner.plan.pretrain_steps + learner.plan.joint_steps
            with tqdm(total=total, initial=loop.step, unit="step", disable=not self.verbose) as bar:
                description, clusters = loop.run(bar, checkpoint, self.callback)
        self._review(learner, clusters.memberships)
        return self._finish(
            Embedded(clusters.embedding) if size == len(data) else data,
            encoder_=moved(description, "cpu"),
            head_=moved(clusters.head and tuple(clusters.head), "cpu"),
            cluster_centers_=clusters.partition.centers.cpu().numpy(),
            m_=clusters.partition.m,
            objective_=clusters.partition.objective,
            k_scores_=loop.k_scores,
            history_=loop.history(),
            embedding_=clusters.embedding.cpu().numpy(),
            embedding_rows_=rows,
        )

    def transform(self, X: Any) -> np.ndarray:
        """Return the embeddings [N, D]."""
        data = self._checked(X)
        return stack((chunk.cpu().numpy() for chunk in self._embeddings(data)), data)

    # For subclasses.

    def _read(self, X: Any) -> Any:
        """Check the samples, without copying them all. The result has a length."""
        raise NotImplementedError

    def _learner(self, data: Any, rows: np.ndarray, seed: int, device: torch.device) -> Learner:
        """Set up training. ``rows`` are the sorted rows of ``data`` to partition."""
        raise NotImplementedError

    def _embed(self, data: Any, device: torch.device) -> Iterator[Tensor]:
        """Yield embeddings in order, from ``encoder_``: what the learner's ``describe`` gave."""
        raise NotImplementedError

    def _contents(self, data: Any) -> Iterable[np.ndarray]:
        """Yield arrays that together identify the data, for a checkpoint."""
        raise NotImplementedError

    def _review(self, learner: Any, memberships: Tensor) -> None:
        """Warn about a partition that is unlikely to be what the user wants."""

    def _prepare(self, X: Any) -> Any:
        return self._read(X)

    # Internals.

    def _embeddings(self, data: Any) -> Iterator[Tensor]:
        device = self._device()
        chunks = iter(data) if isinstance(data, Embedded) else self._embed(data, device)
        while True:
            with _own_modes(device):
                chunk = next(chunks, None)
            if chunk is None:
                return
            yield chunk

    def _locate(self, X: Any) -> Iterator[Chunk]:
        device = self._device()
        head = self.head_ and Head(*moved(self.head_, device))
        for embedding in self._embeddings(X):
            with _own_modes(device):
                located = head(embedding) if head else (embedding, None)
            yield located

    def _checkpoint(self, data: Any) -> Checkpoint:
        digest = hashlib.sha256()
        for array in self._contents(data):
            digest.update(f"{array.shape}".encode() + array.tobytes())
        settings = {n: v for n, v in self.get_params(deep=False).items() if n not in INCIDENTAL}
        identity = {name: _described(value) for name, value in settings.items()}
        return Checkpoint(self.checkpoint, {"data": digest.hexdigest(), **identity})


@contextmanager
def _own_modes(device: torch.device) -> Iterator[None]:
    """Shield the work from the caller's autocast and inference modes."""
    with torch.inference_mode(False), torch.no_grad(), torch.autocast(device.type, enabled=False):
        yield


def moved(tree: Any, device: torch.device | str) -> Any:
    """A nest of dicts and tuples, with its tensors on ``device``."""
    return tree_map_only(Tensor, lambda tensor: tensor.detach().to(device), tree)


def _described(value: Any) -> str:
    """A setting as text that is the same in every process."""
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return type(value).__name__
    return str(value)
