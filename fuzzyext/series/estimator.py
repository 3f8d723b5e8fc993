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

from fuzzyext.deep import DeepClusterer
from fuzzyext.deep.estimator import moved
from fuzzyext.deep.loop import Progress
from fuzzyext.fcm.choose import candidates
from fuzzyext.series.data import Series
from fuzzyext.series.embedder import Embedder, embed
from fuzzyext.series.learner import SeriesLearner, Switches
from fuzzyext.series.recipe import Recipe, default_recipe, paper_recipe
from fuzzyext.series.review import warn_if_scale_decides
from fuzzyext.series.scaling import fit_scaling

SHARE = Interval(Real, 0, 1, closed="both")


class FCACC(DeepClusterer):
    """Fuzzy cluster-aware contrastive clustering of time series.

    A dilated convolutional encoder learns from three views of each series. Its features, and those
    of fixed random kernels, are clustered through their neighbour graph. The surest members of each
    cluster then guide further training.

    Series are an array [N, T] or [N, C, T], or a list of arrays [T_i] or [C, T_i]. NaN marks a
    missing value, which is interpolated, and trailing NaN is padding.

    Parameters
    ----------
    n_clusters : int, range, list or "auto", default=8
        With several candidates, they are compared on the pretrained embedding.
    preset : {"default", "paper"}, default="default"
        "paper" trains and clusters as published, which takes far longer. It uses neither random
        kernels nor ``aligned``.
    pretrain_steps, joint_steps : int, optional
        The length of each stage; 0 leaves it out. By default the preset's.
    scale : {"dataset", "series", "none"}, default="dataset"
        "dataset" scales each channel over all series, so that level and size count. "series"
        scales each series by itself, so that only shape counts.
    detrend : bool, default=False
        Subtract each series' straight-line trend.
    aligned : bool or "auto", default="auto"
        Whether position in time matters, as the hour does in a daily curve. "auto" takes it to
        matter where the curves, compared step by step, fall into clearly better groups.
    random_kernels : bool, default=True
        Join the learned features with those of fixed random kernels.
    m : float or "auto", default="auto"
        The fuzzifier, above 1. "auto" takes the softest that keeps the centres apart.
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
        In the cluster space, like ``objective_``.
    n_clusters_ : int
    m_, objective_ : float
    aligned_ : bool
        Whether the curves were compared step by step.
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

    _parameter_constraints: dict[str, Any] = {
        **DeepClusterer._parameter_constraints,
        "scale": [StrOptions({"dataset", "series", "none"})],
        "aligned": ["boolean", StrOptions({"auto"})],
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
        return self.encoder_["span"] > 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _read(self, X: Any) -> Series:
        return Series(X)

    def _prepare(self, X: Any) -> Series:
        data, fitted = Series(X), len(self.encoder_["scaling"]["center"])
        if data.n_channels != fitted:
            raise ValueError(
                f"the model was fitted on series of shape [{fitted} channels, T], and these have "
                f"shape [{data.n_channels} channels, {data.lengths.max()}]"
            )
        return data

    def _learner(
        self, data: Series, rows: np.ndarray, seed: int, device: torch.device
    ) -> SeriesLearner:
        recipe = self._recipe(len(rows), int(data.lengths[rows].max()))
        scaling = fit_scaling(data, rows, self.scale, bool(self.detrend), seed)
        embedder = Embedder(data, rows, scaling, device, recipe.paper)
        if not recipe.paper:
            ks = candidates(self.n_clusters, len(data))
            embedder.add_fixed_features(self.random_kernels, self.aligned, ks, seed)
        switches = Switches(*(getattr(self, name) for name in Switches._fields))
        return SeriesLearner(embedder, recipe, switches, seed)

    def _recipe(self, n_series: int, longest: int) -> Recipe:
        recipe = default_recipe(longest)
        if self.preset == "paper":
            recipe = paper_recipe(longest, max(n_series // self.batch_size, 1))
        names = ("pretrain_steps", "joint_steps", "learning_rate", "alpha")
        given = {name: getattr(self, name) for name in names}
        return recipe._replace(**{name: x for name, x in given.items() if x is not None})

    def _embed(self, data: Series, device: torch.device) -> Iterator[Tensor]:
        return embed(moved(self.encoder_, device), data, device)

    def _contents(self, data: Series) -> Iterator[np.ndarray]:
        return (batch.values.numpy() for batch in data.batches())

    def _review(self, learner: SeriesLearner, memberships: Tensor) -> None:
        if self.scale != "series":
            warn_if_scale_decides(learner.embedder.batches(), memberships.argmax(1))
