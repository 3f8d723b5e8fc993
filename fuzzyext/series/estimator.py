"""The FCACC estimator."""

import os
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from torch import Tensor

from fuzzyext.deep.clustering import PLAIN_M, Clustering
from fuzzyext.deep.estimator import DeepClusterer
from fuzzyext.deep.learner import Embedded
from fuzzyext.deep.loop import Progress
from fuzzyext.readers.samples import data_of
from fuzzyext.series import alignment
from fuzzyext.series.data import Series
from fuzzyext.series.embedder import Embedder
from fuzzyext.series.encoder import SeriesEncoder
from fuzzyext.series.learner import SeriesLearner, Switches
from fuzzyext.series.recipe import Recipe, default_recipe, paper_recipe
from fuzzyext.series.review import warn_if_scale_decides
from fuzzyext.series.scaling import CPU, fit_scaling

SHARE = Interval(Real, 0, 1, closed="both")


class FCACC(DeepClusterer):
    """Fuzzy cluster-aware contrastive clustering of time series.

    A dilated convolutional encoder learns from three views of each series. Its features, and those
    of fixed random kernels, are clustered through their neighbour graph. The surest members of each
    cluster then guide further training.

    Series are an array [N, T] or [N, C, T], a list of arrays [T_i] or [C, T_i], a DataFrame with
    one in each row, or a reader's ``Samples``. NaN marks a missing value, which is filled in,
    and trailing NaN is padding.

    Parameters
    ----------
    n_clusters : int, range, list or "auto", default=8
        With several candidates, they are compared on the pretrained embedding.
    preset : {"default", "fast", "paper"}, default="default"
        "fast" trains nothing, and uses the random kernels alone. "paper" trains and clusters as
        published, which takes far longer. It uses neither random kernels nor ``aligned``.
    pretrain_steps, joint_steps : int, optional
        The length of each stage; 0 leaves it out. By default the preset's.
    scale : {"dataset", "series", "none"}, default="dataset"
        "dataset" scales each channel over all series, so that level and size count. "series"
        scales each series by itself, so that only shape counts.
    detrend : bool, default=False
        Subtract each series' straight-line trend.
    aligned : bool, "clock" or "auto", default="auto"
        Whether position in time matters, as the hour does in a daily curve. True compares the
        curves mainly step by step, and "clock" does so beside their patterns. "auto" takes "clock"
        where the input shows a shared clock, and for short series of one channel, unless the groups
        are clearly better another way.
    random_kernels : bool, default=True
        Join the learned features with those of fixed random kernels.
    m : float or "auto", default="auto"
        The fuzzifier, above 1. "auto" is 1.3, or softer where clusters lie far apart or are no
        groups.
    batch_size : int, default=8
    learning_rate : float, optional
        By default the preset's.
    third_view : bool, default=True
        Contrast with a noisy view, besides the two crops.
    mix : float or None, default=0.2
        The weight of the positive in a hard negative. None leaves out the hard negatives.
    cluster_pairs : bool, default=True
        Treat the members of one core set as positives.
    core_sets : bool, default=True
        False lets every series guide the joint stage, by its highest membership.
    core_ratio, core_threshold : float, default=0.5 and 0.95
        The paper's r and theta: a core set holds at most ``r * N / K`` series, each with a
        membership of theta or more.
    alpha : float, optional
        The weight of the clustering loss. By default the preset's.
    checkpoint : str or path, optional
        Training is saved here as it goes, and a rerun resumes from it.
    callback : callable, optional
        Called every 50 steps with a ``Progress(step, stage, loss, rows, labels, last)``.
    device : str, default="auto"
    random_state : int, optional
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    labels_ : ndarray [N]
    memberships_ : ndarray [N, K]
    score_samples_ : ndarray [N]
        Low for outliers.
    cluster_centers_ : ndarray [K, D]
        Each cluster's mean embedding.
    n_clusters_ : int
    m_, objective_ : float
    aligned_ : bool
        Whether the curves were compared step by step.
    alignment_ : str
        That choice and its reason, in a sentence.
    cluster_names_ : ndarray [K], or None without ``known``
        Each cluster's known label, or None.
    conflicts_ : ndarray of int
        The known rows that ended up under another name.
    k_scores_ : dict
        The score of each K that was tried. Higher is better.
    history_ : dict of lists
        "step" and "loss" for each step; "round_step", "core_sizes" and "objective" for each round.
    embedding_, embedding_rows_ : ndarray
        The embeddings of at most 10,000 training series, and their rows.

    Examples
    --------
    >>> import numpy as np
    >>> from fuzzyext import FCACC
    >>> rng = np.random.default_rng(0)
    >>> t = np.arange(48) + rng.uniform(0, 48, (40, 1))
    >>> X = np.sin(t * np.repeat([0.3, 0.9], 20)[:, None])
    >>> model = FCACC(2, pretrain_steps=20, joint_steps=10, random_state=0).fit(X)
    >>> model.memberships_.shape
    (40, 2)
    >>> len(set(model.labels_[:20])), len(set(model.labels_[20:]))
    (1, 1)
    """

    encoder_: SeriesEncoder
    alignment_: str = ""

    _parameter_constraints: dict[str, Any] = {
        **DeepClusterer._parameter_constraints,
        "preset": [StrOptions({"default", "fast", "paper"})],
        "scale": [StrOptions({"dataset", "series", "none"})],
        "aligned": ["boolean", StrOptions({"auto", "clock"})],
        "batch_size": [Interval(Integral, 1, None, closed="left")],
        "learning_rate": [None, Interval(Real, 0, None, closed="neither")],
        "mix": [None, SHARE],
        "core_ratio": [SHARE],
        "core_threshold": [SHARE],
        "alpha": [None, Interval(Real, 0, None, closed="left")],
        **dict.fromkeys(
            ("detrend", "random_kernels", "third_view", "cluster_pairs", "core_sets"), ["boolean"]
        ),
    }

    def __init__(
        self,
        n_clusters: int | str | Iterable[int] = 8,
        *,
        preset: str = "default",
        pretrain_steps: int | None = None,
        joint_steps: int | None = None,
        scale: str = "dataset",
        detrend: bool = False,
        aligned: bool | str = "auto",
        random_kernels: bool = True,
        m: float | str = "auto",
        batch_size: int = 8,
        learning_rate: float | None = None,
        third_view: bool = True,
        mix: float | None = 0.2,
        cluster_pairs: bool = True,
        core_sets: bool = True,
        core_ratio: float = 0.5,
        core_threshold: float = 0.95,
        alpha: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        callback: Callable[[Progress], None] | None = None,
        device: str | torch.device = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.preset = preset
        self.pretrain_steps = pretrain_steps
        self.joint_steps = joint_steps
        self.scale = scale
        self.detrend = detrend
        self.aligned = aligned
        self.random_kernels = random_kernels
        self.m = m
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.third_view = third_view
        self.mix = mix
        self.cluster_pairs = cluster_pairs
        self.core_sets = core_sets
        self.core_ratio = core_ratio
        self.core_threshold = core_threshold
        self.alpha = alpha
        self.checkpoint = checkpoint
        self.callback = callback
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @property
    def aligned_(self) -> bool:
        return self.encoder_.span > 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _training_data(self, X: Any) -> Series:
        return Series(data_of(X), has_clock=alignment.shows_clock(X))

    def _prepare(self, X: Any) -> Series:
        fitted = len(self.encoder_.scaling.center)
        data = Series(X, fitted)
        if data.n_channels != fitted:
            raise ValueError(
                f"the model was fitted on series of shape [{fitted} channels, T], and these have "
                f"shape [{data.n_channels} channels, {data.lengths.max()}]"
            )
        return data

    def _learner(
        self, data: Series, rows: np.ndarray, candidates: list[int], seed: int, device: torch.device
    ) -> SeriesLearner | Embedded:
        if self.preset == "fast" and (
            self.pretrain_steps or self.joint_steps or not self.random_kernels
        ):
            raise ValueError(
                'preset="fast" trains nothing and uses the random kernels alone: leave out '
                "pretrain_steps, joint_steps and random_kernels"
            )
        scaling = fit_scaling(data, rows, self.scale, bool(self.detrend), seed)
        embedder = Embedder(data, rows, scaling, device)
        chosen = alignment.Alignment("none", "the paper's method knows no clock")
        if self.preset != "paper":
            embedder, chosen = embedder.with_fixed_parts(
                self.random_kernels, self.aligned, candidates, seed
            )
        self.alignment_ = chosen.in_words()
        if self.preset == "fast":
            return embedder.embed(None)
        recipe = self._recipe(len(rows), int(data.lengths[rows].max()))
        switches = Switches(*(getattr(self, name) for name in Switches._fields))
        return SeriesLearner(embedder, recipe, switches, seed)

    def _clustering(self) -> Clustering:
        return Clustering(self.m, plain=self.preset == "paper")

    def _recipe(self, n_series: int, longest: int) -> Recipe:
        recipe = default_recipe(longest)
        if self.preset == "paper":
            recipe = paper_recipe(
                longest, max(n_series // self.batch_size, 1), self._clustering().given_m(PLAIN_M)
            )
        names = ("pretrain_steps", "joint_steps", "learning_rate", "alpha")
        given = {name: getattr(self, name) for name in names}
        return recipe._replace(**{name: x for name, x in given.items() if x is not None})

    def _embed(self, data: Series, rows: np.ndarray, device: torch.device) -> Iterator[Tensor]:
        return self.encoder_.embed(data, rows, device)

    def _blank_point(self) -> Tensor:
        n_channels = len(self.encoder_.scaling.center)
        return next(
            self._embed(Series(np.zeros((1, n_channels, 2)), n_channels), np.arange(1), CPU)
        )

    def _contents(self, data: Series, rows: np.ndarray) -> Iterator[np.ndarray]:
        for values, lengths in data.batches(rows):
            yield from (x[:, :n] for x, n in zip(values.numpy(), lengths.tolist(), strict=True))

    def _review(self, data: Series, rows: np.ndarray, labels: np.ndarray) -> None:
        if self.scale != "series":
            probed = data.probe_rows(rows, 0)
            batch = self.encoder_.scaling(data.batch(probed), CPU).batch
            warn_if_scale_decides(batch, torch.from_numpy(labels[rows.searchsorted(probed)]))
