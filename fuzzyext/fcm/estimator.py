"""FuzzyCMeans: fuzzy c-means on a table of vectors."""

import functools
import math
import os
import warnings
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Annotated, Any

import numpy as np
import pandas as pd
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data
from torch import Tensor
from tqdm import tqdm
from typing_extensions import Self

from fuzzyext import categories, checks
from fuzzyext.base import FuzzyClusterer, Labelled, bounded_rows
from fuzzyext.columns import stack
from fuzzyext.fcm import choose, solver, tables
from fuzzyext.fcm.centers import Centers, real_groups
from fuzzyext.fcm.ranks import Ranks
from fuzzyext.fcm.resume import SavedRun
from fuzzyext.fcm.rows import Rows
from fuzzyext.fcm.sample import representatives, sample_size
from fuzzyext.fcm.solver import Run
from fuzzyext.fcm.tables import Table
from fuzzyext.fcm.wild import wild_rows
from fuzzyext.ops import fcm_distances, fcm_memberships
from fuzzyext.readers import Samples
from fuzzyext.readers.samples import data_of
from fuzzyext.steering.known import Known, read_known
from fuzzyext.steering.propagation import kernel_features
from fuzzyext.steering.tables import guided_centers
from fuzzyext.validity import silhouette, valleys
from fuzzyext.validity.choice import Choice, choose_k
from fuzzyext.validity.stability import sampled_rows

MAX_CLUSTERS = 4096


class FuzzyCMeans(FuzzyClusterer):
    """Fuzzy c-means: K centres, and each row's membership in every cluster.

    Parameters
    ----------
    n_clusters : int, "auto", or a range or list of int, default=8
        K, at most 4,096. ``"auto"`` tries 2 to 30 and a range tries its own values. If
        the data has no clear groups, K is the smallest of them, with a warning.
    m : float or "auto", default="auto"
        Fuzziness, above 1. ``"auto"`` takes the softest of 2, 1.5, 1.25, ... at which the centres
        stay apart; without clear groups, the memberships are then softened until next to no row is
        sure. A number is used as it is, with a warning if centres merge.
    init : "k-means++" or array of shape (K, D), default="k-means++"
        Given centres make one run, and the clusters keep their order.
    n_init : int or "auto", default="auto"
        Restarts of k-means, run as one batch; FCM goes on from the best. ``"auto"`` is 64 // K,
        at least 1 and at most 8.
    max_iter : int, default=300
        Most iterations at one m. A fit that stops here is still consistent: its memberships and
        objective are those of its centres.
    tol : float, default=1e-4
        Stop when no centre would move by more than this share of the clusters' mean radius.
    standardize : bool, default=False
        Scale each column to mean 0 and variance 1, and keep that scaling in the model. Centres
        stay in the columns' own units; distances and the objective are in standard units.
    checkpoint : path, optional
        Save progress here. The same fit, run again, resumes from it.
    distributed : bool, default=False
        Each rank of ``torch.distributed`` passes its own rows, and all get the same centres.
    device : "auto", "cpu", "cuda" or "cuda:N", default="auto"
    random_state : int, NumPy generator or None, default=None
    verbose : bool, default=False
        Show a progress bar on stderr.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (K, D)
    labels_ : ndarray of shape (N,)
    memberships_ : ndarray of shape (N, K)
    score_samples_ : ndarray of shape (N,)
        Minus each training row's distance to the nearest centre; see :meth:`score_samples`.
    cluster_sizes_ : ndarray of shape (K,)
        Rows per cluster, over all ranks.
    cluster_names_ : ndarray of shape (K,), or None without ``known``
        Each cluster's known label, or None.
    conflicts_ : ndarray of int
        The known rows that ended up under another name.
    n_clusters_ : int
    m_ : float
    objective_ : float
    n_iter_ : int
    history_ : dict
        ``history_["objective"]`` lists the objective after each iteration at ``m_``.
    k_scores_ : dict
        The score of each K that was tried; higher is better. Empty for a fixed K.
    mean_, scale_ : ndarray of shape (D,), or None without ``standardize`` or categories
    categories_ : dict or None
        The share of each category of each text column. Each category is one of the last of the D
        columns, and a text column weighs as much as the average numeric one.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (D,)
        Only if ``X`` had column names.

    Examples
    --------
    >>> from fuzzyext import FuzzyCMeans
    >>> model = FuzzyCMeans(2, init=[[0], [10]]).fit([[0.0], [1.0], [9.0], [10.0]])
    >>> model.labels_
    array([0, 0, 1, 1])
    >>> model.predict_proba([[4.0]]).round(2)
    array([[0.71, 0.29]])
    """

    clusters_: Centers  # in standard units, if the columns are standardised
    cluster_centers_: Annotated[np.ndarray, "K D"]
    mean_: Annotated[np.ndarray, "D"] | None
    scale_: Annotated[np.ndarray, "D"] | None
    categories_: categories.Categories | None = None
    n_iter_: int
    n_features_in_: int
    feature_names_in_: Annotated[np.ndarray, "D", str]

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        m: float | str = "auto",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = solver.MAX_ITER,
        tol: float = solver.TOL,
        standardize: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        distributed: bool = False,
        device: str | torch.device = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.standardize = standardize
        self.checkpoint = checkpoint
        self.distributed = distributed
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, known: Any = None) -> Self:
        """Find the centres of ``X`` [N, D]: an array, DataFrame, tensor, memory map or ``Samples``.

        ``y`` is ignored. A row with ``sample_weight`` 2 counts as two rows. Rows with a wild value
        are labelled, but move neither the scaling nor the centres.

        ``known`` guides the clusters. It has a label for a few rows and None, "" or NaN for the
        rest, or is a dict of rows and their labels.
        """
        ranks = self._ranks()
        table, weight, init, columns = ranks.together(lambda: self._check_fit(X, sample_weight))
        options = self._check_shards(table, weight, init, columns["categories_"], ranks)
        known = read_known(known, len(table), ranks)
        options = known.candidates(options, self.n_clusters) if known else options
        with self._working():
            rows, unit = self._rows(table, weight, init, columns["categories_"], ranks)
            start = None if init is None else rows.like(init.values).take(slice(None))
            run, choice = self._solve(rows, options, start)
            if known:
                run.centers, cluster_labels = guided_centers(rows, run.centers, known)
                run.history.append(float(rows.step(run.centers, run.m).objective))
            m, objectives = self._final_m(rows, run)
            centers = run.centers.cpu()
            mean, scale = (x.cpu().numpy() for x in rows.scaling) if rows.scaling else (None, None)
            draft = self._draft(
                **columns,
                cluster_centers_=centers.numpy() * scale + mean
                if rows.scaling
                else centers.numpy(),
                mean_=mean,
                scale_=scale,
                m_=m,
                objective_=unit * objectives[-1],
                n_iter_=len(objectives),
                history_={"objective": [unit * objective for objective in objectives]},
                k_scores_=choice.scores,
            )
            results = draft._settle(rows, centers, weight)
        sizes = draft.clusters_.sizes.numpy()
        if known:
            draft.cluster_names_, draft.conflicts_ = known.outcome(cluster_labels, results.labels)
        return self._commit(draft, results, choice.warning, cluster_sizes_=sizes)

    def transform(self, X: Any) -> np.ndarray:
        """Return the Euclidean distances [N, K] from each row to the centres."""
        rows = self._checked(X)
        with self._working():
            centers = self.clusters_.centers.to(rows.device, rows.dtype)
            squares = (fcm_distances(x, centers) for x in self._points(rows))
            return stack((part.sqrt_().cpu().numpy() for part in squares), rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _plain(self, X: Any) -> Any:
        if isinstance(X, Samples) and _listed(X.plan.categories) != _listed(self.categories_):
            raise ValueError(
                "these samples do not have the model's categories: read them with "
                "like=, and the settings of the training samples"
            )
        if self.categories_ and isinstance(X, pd.DataFrame):
            return categories.encoded(X, self.categories_)
        return data_of(X)

    def _prepare(self, X: Any) -> Rows:
        if hasattr(X, "columns"):  # wrong names explain more than the NaN they may bring
            validate_data(self, X, reset=False, skip_check_array=True)
        table = tables.check_table(X, allow_empty=self.distributed)
        if not hasattr(X, "columns"):
            validate_data(self, table.values, reset=False, skip_check_array=True)
        scaling, largest = None, table.largest
        if self.mean_ is not None and self.scale_ is not None:
            scaling = torch.tensor(self.mean_), torch.tensor(self.scale_)
            largest /= self.scale_.min()
        narrow = self.clusters_.centers.dtype == torch.float32
        dtype = torch.float32 if narrow and largest <= tables.FLOAT32_RANGE[1] else torch.float64
        return Rows(table.values, device=self._device(), dtype=dtype, scaling=scaling)

    def _points(self, data: Rows) -> Iterator[Tensor]:
        return (x for x, _ in data.chunks(len(self.cluster_centers_)))

    def _ranks(self) -> Ranks:
        return Ranks(self.distributed)

    def _recluster(self, X: Any, data: Rows, known: Known | None) -> None:
        self.init, self.checkpoint = "k-means++", None
        self.fit(X, known=known)

    def _sampled(self, data: Rows, known: Known | None = None) -> tuple[np.ndarray, Tensor]:
        rows = bounded_rows(len(data), sample_size(self.n_clusters_), 0, known)
        return rows, data.take(torch.from_numpy(rows))

    def _as_embedding(self, points: Tensor) -> Tensor:
        return kernel_features(points.cpu())

    def _choice(self, points: Tensor, candidates: list[int], seed: int) -> Choice:
        return choose_k(points, candidates, functools.partial(choose.judge, seed=seed))

    def _judged(self, data: Rows) -> tuple[Tensor, Tensor, np.ndarray]:
        labels = stack((u.argmax(1) for u in self._memberships(data)), data)
        rows = sampled_rows(labels)
        return data.take(torch.from_numpy(rows)).cpu(), torch.from_numpy(labels[rows]), rows

    def _blank_point(self) -> Tensor:
        if self.n_features_in_ != self.cluster_centers_.shape[1]:
            raise ValueError(
                f"its centres do not have n_features_in_={self.n_features_in_} columns"
            )
        return torch.zeros(1, self.n_features_in_, dtype=torch.float64)

    def _rows(
        self,
        table: Table,
        weight: Tensor | None,
        init: Table | None,
        found: categories.Categories | None,
        ranks: Ranks,
    ) -> tuple[Rows, float]:
        """The rows to solve, with weights of at most 1 so that float32 can hold their sums; and
        what such a weight of 1 stands for."""
        dtype = tables.working_dtype(table, ranks, self.standardize, init.largest if init else 0)
        tame, is_wild = weight, wild_rows(table, ranks)
        if is_wild is not None:
            tame = (~is_wild).double() if weight is None else weight * ~is_wild
            dtype = torch.float64
            if not any(ranks.gather(bool(tame.any()))):
                tame = weight
        scaling = tables.standard_scaling(table, tame, ranks) if self.standardize else None
        if found:
            scaling = _with_categories(
                scaling, tables.column_moments(table.values, tame, ranks)[1], found
            )
        weight, unit = weight if init else tame, 1.0  # given centres may be meant for wild rows
        if weight is not None:
            unit = max(ranks.gather(float(weight.max()) if len(weight) else 0.0))
            weight = weight / unit
        device = self._device()
        rows = Rows(table.values, weight, device=device, dtype=dtype, scaling=scaling, ranks=ranks)
        return rows.keep(), unit

    def _final_m(self, rows: Rows, run: Run) -> tuple[float, list[float]]:
        """The m of the memberships, and the run's objectives, of which the last is at that m."""
        if not checks.is_auto(self.m):
            if solver.has_merged_centers(rows, run.centers):
                warnings.warn(
                    f"centres merged at m={self.m}, so the clusters mean little: "
                    "use m='auto' or a value closer to 1",
                    ConvergenceWarning,
                    stacklevel=3,
                )
            return run.m, run.history
        centers = run.centers.cpu()
        points = representatives(rows, valleys.sample_size(len(centers)))
        m = valleys.honest_m(points, lambda x, m: fcm_memberships(x, centers, m), run.m)
        if m == run.m:
            return m, run.history
        return m, [*run.history[:-1], float(rows.step(run.centers, m).objective)]

    def _settle(self, rows: Rows, centers: Tensor, weight: Tensor | None) -> Labelled:
        """Label the rows, and set ``clusters_``. Outlier scores depend on the clusters' sizes."""
        k = len(centers)
        self.clusters_ = Centers(centers, torch.zeros(k).long(), torch.ones(k, dtype=torch.bool))
        results = self._labelled(self._points(rows), rows)
        labels = torch.from_numpy(results.labels)
        (sizes,) = mass = rows.ranks.add(labels.bincount(minlength=k))
        if weight is not None:  # weights under 1 are shares, and the lightest row is one sample
            lightest = min(rows.ranks.gather(float(np.min(weight[weight > 0].numpy(), initial=1))))
            mass = rows.ranks.add(labels.bincount(weight, k).double() / lightest)
        self.clusters_ = Centers(centers, sizes, real_groups(*mass))
        if self.clusters_.is_group.all():
            return results
        scores = (scores for _, scores in self._assessments(self._points(rows)))
        return results._replace(scores=stack(scores, rows))

    def _check_settings(self) -> None:
        if not checks.is_auto(self.m) and not (isinstance(self.m, Real) and 1 < self.m < math.inf):
            raise ValueError(f"m must be 'auto' or a finite number greater than 1; got {self.m!r}")
        if not checks.is_auto(self.n_init) and not checks.is_count(self.n_init):
            raise ValueError(f"n_init must be 'auto' or a positive integer; got {self.n_init!r}")
        if not checks.is_count(self.max_iter):
            raise ValueError(f"max_iter must be a positive integer; got {self.max_iter!r}")
        if not (isinstance(self.tol, Real) and 0 <= self.tol < math.inf):
            raise ValueError(f"tol must be a finite number, 0 or more; got {self.tol!r}")
        if callable(self.init) or (isinstance(self.init, str) and self.init != "k-means++"):
            raise ValueError(f"init must be 'k-means++' or an array of centres; got {self.init!r}")
        if not isinstance(self.standardize, bool | np.bool_):
            raise TypeError(f"standardize must be True or False; got {self.standardize!r}")
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise TypeError(f"checkpoint must be a path or None; got {self.checkpoint!r}")
        self._device()

    def _check_fit(
        self, X: Any, weight: Any
    ) -> tuple[Table, Tensor | None, Table | None, dict[str, Any]]:
        """Check this rank's input. Returns it with the given centres and the columns' names."""
        self._check_settings()
        found = X.plan.categories if isinstance(X, Samples) else None
        if names := categories.text_columns(X):
            found = categories.find_categories(X, names)
            X = categories.encoded(X, found)
        X = data_of(X)
        table = tables.check_table(X, allow_empty=self.distributed)
        blank = self._draft()
        validate_data(blank, X if hasattr(X, "columns") else table.values, skip_check_array=True)
        columns = {name: value for name, value in vars(blank).items() if name.endswith("_in_")}
        columns["categories_"] = found
        init = None if isinstance(self.init, str) else tables.check_table(self.init, "init")
        return table, checks.check_weights(weight, len(table)), init, columns

    def _check_shards(
        self,
        table: Table,
        weight: Tensor | None,
        init: Table | None,
        found: categories.Categories | None,
        ranks: Ranks,
    ) -> list[int]:
        """Check what depends on all ranks' input, and return the values of K to try."""
        n_features = table.values.shape[1]
        settings = {
            "the number of columns": n_features,
            "the categories": _listed(found),
            "whether sample_weight is given": weight is not None,
            **self._settings(),
        }
        used = len(table) if weight is None else int(weight.count_nonzero())
        shards = ranks.gather((settings, len(table), used))
        for name in settings.keys() - {"random_state"}:
            if any(shard[0][name] != settings[name] for shard in shards):
                raise ValueError(f"the ranks differ in {name}: {[s[0][name] for s in shards]}")
        options = checks.candidates(
            self.n_clusters, sum(shard[1] for shard in shards), MAX_CLUSTERS
        )
        if not any(shard[2] for shard in shards):
            raise ValueError("sample_weight is zero for every row")
        if init is not None and (len(options) > 1 or init.values.shape != (options[0], n_features)):
            raise ValueError(
                f"init has shape {tuple(init.values.shape)}, which does not match "
                f"n_clusters={self.n_clusters!r} and the {n_features} columns of X"
            )
        return options

    def _settings(self) -> dict[str, Any]:
        """The settings that decide the result, as plain values."""
        names = ("n_clusters", "m", "init", "n_init", "max_iter", "tol", "standardize")
        values = {name: getattr(self, name) for name in names}
        values["random_state"] = (
            self.random_state if isinstance(self.random_state, Integral) else None
        )
        return {
            name: (value if isinstance(value, Tensor) else np.asarray(value)).tolist()
            for name, value in values.items()
        }

    def _solve(self, rows: Rows, options: list[int], init: Tensor | None) -> tuple[Run, Choice]:
        """Start or resume the run, and take it to its end."""
        checkpoint = None
        if self.checkpoint is not None:
            checkpoint = SavedRun(self.checkpoint, rows, self._settings())
        if checkpoint and (saved := checkpoint.load()):
            run, choice = saved
        elif init is not None:
            run, choice = solver.start_from(rows, init, self.m), Choice(len(init), {}, None)
        else:
            n_init = None if isinstance(self.n_init, str) else int(self.n_init)
            seed = rows.ranks.first(lambda: checks.resolve_seed(self.random_state))
            choice = Choice(options[0], {}, None)
            if len(options) > 1:
                size = max(silhouette.SAMPLE, valleys.sample_size(options[-1]))
                points = representatives(rows, size)
                choice = rows.ranks.first(lambda: self._choice(points, options, seed))
            run = solver.start(rows, choice.k, self.m, n_init, seed)

        bar = tqdm(desc="FuzzyCMeans") if self.verbose and rows.ranks.rank == 0 else None

        def watch(state: Run) -> None:
            if checkpoint:
                checkpoint.save(state, choice)
            if bar is not None:
                bar.set_postfix(m=state.m, refresh=False)
                bar.update()

        try:
            if checkpoint:
                checkpoint.save(run, choice)
            return solver.converge(rows, run, self.max_iter, self.tol, watch), choice
        finally:
            if bar is not None:
                bar.close()


def _listed(found: categories.Categories | None) -> list[list[str]]:
    return [list(shares) for shares in (found or {}).values()]


def _with_categories(
    scaling: tuple[Tensor, Tensor] | None, deviations: Tensor, found: categories.Categories
) -> tuple[Tensor, Tensor]:
    """A scaling under which each text column has the mean variance of the numeric ones."""
    mean, scale = scaling or (torch.zeros_like(deviations), torch.ones_like(deviations))
    own = torch.from_numpy(categories.scales(found))
    numeric = (deviations / scale)[: -len(own)]
    scale[-len(own) :] = own / numeric[numeric > 0].square().mean().sqrt().nan_to_num(1)
    return mean, scale
