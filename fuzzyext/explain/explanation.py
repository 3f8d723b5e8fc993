"""All that can be said about a model's clusters of some samples."""

from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from fuzzyext import categories
from fuzzyext.explain import breakdowns, words
from fuzzyext.explain.contrasts import Contrasts, Phrase
from fuzzyext.explain.flags import flags
from fuzzyext.explain.members import most_typical
from fuzzyext.explain.numbers import deviation, median, percent, quantiles, standardised
from fuzzyext.explain.samples import n_channels_of, pixels_of, series_of, take_rows
from fuzzyext.explain.steps import Steps, steps_of
from fuzzyext.modelfile.models import kind_of
from fuzzyext.readers import Samples
from fuzzyext.readers.samples import data_of
from fuzzyext.validity.stability import Structure, sampled_rows

BANDS = {"p10": 0.1, "p25": 0.25, "p75": 0.75, "p90": 0.9}
# Statistics of larger data come from a random sample of about this many values.
SAMPLE_VALUES, COMPARED_VALUES = 2**21, 2**19
MOST_ROWS, MOST_IMAGES = 20_000, 1_000
TABLE_VALUES = 3_000  # of one curve, so that the table fits a spreadsheet
N_TYPICAL = 5


class Profile(NamedTuple):
    """A cluster's values: [C, T] for series, and otherwise [D]."""

    typical: np.ndarray
    bands: np.ndarray  # the quantiles of BANDS, along a first axis
    member: int | None  # the row that `typical` is, unless it is the median


class Explanation:
    """The numbers behind :func:`describe` and the report. Each is computed once, on first use.

    The first arguments are those of :func:`describe`. ``known`` is what the fit was given, and
    ``features`` what ``DAFC.backbone_features`` returned for ``X``, to spare the backbone a run.
    ``is_training`` takes the results that the model holds, where ``X`` is what it was fitted on.

    Attributes
    ----------
    memberships, labels, scores : ndarray
        The model's results for ``X``.
    flags : ndarray [N]
        See :func:`flags`.
    structure : Structure
        The result of ``model.structure(X)``.
    words, context : list of str
        What sets each cluster apart in the data, and in the breakdowns.
    breakdowns : dict of DataFrame
        For each column, how many members of each cluster have each of its values. The most
        telling column comes first.
    """

    def __init__(
        self,
        model: Any,
        X: Any,
        by: Any = None,
        *,
        known: Any = None,
        features: Any = None,
        is_training: bool = False,
    ) -> None:
        if not (kind := kind_of(model)):
            raise TypeError(f"model must be an estimator of fuzzyext; got {type(model).__name__}")
        is_table = kind == "images" and getattr(data_of(X), "ndim", 0) == 2
        self.model, self.kind, self.known = model, "vectors" if is_table else kind, known
        X, self.samples = _as_samples(model, self.kind, X)
        self.named = breakdowns.named_columns(self.samples, by)
        self.asked_for = [*map(str, self.named), self.samples.plan.label or "label"]
        is_new = len(X) != len(getattr(model, "labels_", ()))
        if features is None and is_new and self.kind == "images" and model.backbone_ is not None:
            features = model.backbone_features(X)  # once, for all that follows
        self.X = X if features is None else features
        self.memberships, self.scores = (
            (model.memberships_, model.score_samples_) if is_training else model.assess(self.X)
        )
        self.labels, self.n_clusters = self.memberships.argmax(axis=1), model.n_clusters_
        self.sizes = np.bincount(self.labels, minlength=self.n_clusters)
        self.confidence = self.memberships.max(axis=1)
        self.by_shape = getattr(model, "scale", None) == "series"
        self.n_channels = n_channels_of(model)
        self.names = (
            [None] * self.n_clusters if model.cluster_names_ is None else model.cluster_names_
        )
        self.profile = cache(self._profile)

    @cached_property
    def conflicts(self) -> np.ndarray:
        """The known rows that ended up under another name, if these are the training samples."""
        is_training = np.array_equal(getattr(self.model, "labels_", ()), self.labels)
        return self.model.conflicts_ if is_training else np.zeros(0, int)

    @cached_property
    def points(self) -> tuple[Tensor, np.ndarray]:
        """A sample of the points that were clustered, and their rows."""
        with self.model._working():
            points, _, rows = self.model._judged(self.model._checked(self.X))
        return points, rows

    @cached_property
    def structure(self) -> Structure:
        return self.model.structure(self.X)

    @cached_property
    def flags(self) -> np.ndarray:
        if self.kind == "series":
            return flags(self.samples, self.n_channels)
        return np.full(len(self.labels), "", object)

    @cached_property
    def members(self) -> list[np.ndarray]:
        """Each cluster's rows, the most typical first. Flagged ones count only if most are."""
        groups = np.split(np.argsort(self.labels, kind="stable"), self.sizes.cumsum()[:-1])
        plain = [rows[self.flags[rows] == ""] for rows in groups]
        chosen = (a if 2 * len(a) >= len(b) else b for a, b in zip(plain, groups, strict=True))
        return [most_typical(self.memberships, self.scores, rows) for rows in chosen]

    @cached_property
    def steps(self) -> Steps:
        return steps_of(self.samples, self.values([0]).shape[2])

    @cached_property
    def columns(self) -> list[str]:
        """The names of the channels, the columns, or the measures of an image."""
        if self.kind == "images":
            return words.image_measures([pixels_of(self.samples.data, 0)])[1]
        noun, n = "channel" if self.kind == "series" else "column", self.values([0]).shape[1]
        names = [x if isinstance(x, str) else f"{noun} {x}" for x in self.samples.columns]
        return names if len(names) == n else [f"{noun} {j + 1}" for j in range(n)]

    def values(self, rows: Any) -> np.ndarray:
        """Series [n, C, T], vectors [n, D], or measures [n, D] of images."""
        data = self.samples.data
        if self.kind == "series":
            return series_of(data, rows, self.n_channels)
        if self.kind == "vectors":
            return take_rows(data, np.asarray(rows))
        found, names = words.image_measures([pixels_of(data, row) for row in [0, *rows]])
        return pd.DataFrame(found[1:], columns=names).reindex(columns=self.columns).to_numpy()

    def _profile(self, cluster: int | None, standardise: bool = False) -> Profile:
        """Of one cluster, or of all samples.

        Where series are not in step their median is a curve that none of them has, so the most
        typical member stands in. A column of 0 and 1 gets its share of ones.
        """
        rows = np.arange(len(self.labels)) if cluster is None else self.members[cluster]
        size = self._n_rows(SAMPLE_VALUES // (1 if cluster is None else self.n_clusters**0.5))
        if self.kind == "images":
            size = max(size // self.n_clusters, 10)
        chosen = np.r_[rows[:1], np.random.default_rng(0).permutation(rows[1:])[: size - 1]]
        x = self.values(chosen) if len(rows) else np.nan * self.values([0])
        x = standardised(x) if standardise else x
        typical, *bands = quantiles(x, [0.5, *BANDS.values()])
        if self.kind != "series":
            return Profile(np.where(self.is_binary, x.mean(axis=0), typical), np.array(bands), None)
        is_flattened = np.nansum(deviation(typical)) < 0.5 * np.nansum(median(deviation(x)))
        if cluster is None or not len(rows) or (self.model.aligned_ and not is_flattened):
            return Profile(typical, np.array(bands), None)
        return Profile(x[0], np.array(bands), int(rows[0]))

    @cached_property
    def compared(self) -> tuple[np.ndarray, np.ndarray]:
        """The values and labels of a random sample."""
        rows = np.sort(np.concatenate(self.members))
        rows = rows[sampled_rows(self.labels[rows], self._n_rows(COMPARED_VALUES))]
        return self.values(rows), self.labels[rows]

    @cached_property
    def is_binary(self) -> np.ndarray:
        return self.is_category | np.isin(self.compared[0], (0, 1)).all(axis=0)

    @cached_property
    def is_category(self) -> np.ndarray:
        """Which columns stand for one category of a text column. They come last."""
        n_categories = sum(map(len, (getattr(self.model, "categories_", None) or {}).values()))
        return np.arange(len(self.columns))[::-1] < n_categories

    @cached_property
    def spread(self) -> np.ndarray:
        return deviation(self.compared[0].T)[:, 0]

    @cached_property
    def contrasts(self) -> Contrasts:
        """Of the columns of vectors, or the measures of images."""
        return Contrasts(*self.compared, self.n_clusters)

    @cached_property
    def series_words(self) -> words.SeriesWords:
        return words.SeriesWords(*self.compared, self.steps, self.model)

    @cached_property
    def words(self) -> list[str]:
        return [self._sentence(cluster) for cluster in range(self.n_clusters)]

    @cached_property
    def groupings(self) -> dict[str, pd.Categorical]:
        return breakdowns.groupings(self.samples, self.named)

    @cached_property
    def breakdowns(self) -> dict[str, pd.DataFrame]:
        found = self.groupings.items()
        tables = (
            (name, breakdowns.counts_of(x, self.labels, self.n_clusters)) for name, x in found
        )
        return dict(sorted(tables, key=lambda item: -breakdowns.association(item[1])))

    @cached_property
    def context(self) -> list[str]:
        found = []
        for k in range(self.n_clusters):
            phrases = [breakdowns.about_values(*table, k) for table in self.breakdowns.items()]
            # Columns that pick out the same samples are equally strong, and one of them will do.
            unique: dict[float, Phrase] = {}
            for name, (strength, text) in zip(self.breakdowns, phrases, strict=True):
                strength *= 1 + (name in self.asked_for)
                unique.setdefault(strength, Phrase(strength, text))
            found.append(words.sentence(list(unique.values()), 3))
        return found

    @cached_property
    def overview(self) -> pd.DataFrame:
        """A row for each cluster, without its values."""
        ids, sizes = self.samples.ids, np.where(self.sizes, self.sizes, np.nan)
        columns = {
            "name": self.model.cluster_names_,
            "size": self.sizes,
            "share": self.sizes / self.sizes.sum(),
            "confidence": np.bincount(self.labels, self.confidence, self.n_clusters) / sizes,
            "stability": self.structure.stability,
            "description": self.words,
            "context": self.context if self.breakdowns else None,
            "members": [[ids[row] for row in rows[:N_TYPICAL].tolist()] for rows in self.members],
        }
        return pd.DataFrame({n: x for n, x in columns.items() if x is not None}).rename_axis(
            "cluster"
        )

    def table(self, flat: bool = False) -> pd.DataFrame:
        """See :func:`describe`. ``flat`` gives one row of headings and plain cells, for a file."""
        profiles, names = [self.profile(k) for k in range(self.n_clusters)], self.columns
        values = np.array([[profile.typical, *profile.bands] for profile in profiles])
        overview = self.overview.copy()
        if self.kind == "series":
            stride = -(-values.shape[3] // max(TABLE_VALUES // len(names), 1))
            values, steps = values[..., ::stride], self.steps.names[::stride]
            names = [f"{c} {step}" for c in names for step in steps] if len(names) > 1 else steps
            overview["curve"] = ["median" if p.member is None else "member" for p in profiles]
        if flat:
            overview["members"] = ["; ".join(map(str, ids)) for ids in overview["members"]]
        parts = {name: column.to_frame("") for name, column in overview.items()}
        shares = [
            counts.div(self.sizes, axis=0).add_prefix(f"{name}=")
            for name, counts in self.breakdowns.items()
        ]
        parts |= {"breakdown": pd.concat(shares, axis=1)} if shares else {}
        for name, part in zip(["typical", *BANDS], values.swapaxes(0, 1), strict=True):
            parts[name] = pd.DataFrame(part.reshape(len(part), -1), columns=names)
        table = pd.concat(parts, axis=1).rename_axis("cluster")
        if flat:
            table.columns = [f"{a} {b}".strip().removeprefix("breakdown ") for a, b in table]
            return table
        # With levels in the table's own order, pandas looks columns up without a warning.
        codes, levels = zip(
            *(table.columns.get_level_values(i).factorize() for i in (0, 1)), strict=True
        )
        return table.set_axis(pd.MultiIndex(levels, codes), axis=1)

    def _n_rows(self, n_values: float) -> int:
        if self.kind == "images":
            return MOST_IMAGES
        return int(np.clip(n_values // self.values([0]).size, 10, MOST_ROWS))

    def _sentence(self, cluster: int) -> str:
        if self.sizes[cluster] in (0, len(self.labels)):
            return "holds every sample" if self.sizes[cluster] else "empty"
        if self.kind == "series":
            phrases = list(self.series_words.phrases(cluster, self.columns))
        else:
            kinds = self.is_binary, self.is_category
            phrases = list(words.about_columns(self.contrasts, cluster, self.columns, *kinds))
        for flag in ("sparse", "constant") if self.kind == "series" else ():
            if (share := np.mean(self.flags[self.labels == cluster] == flag)) > 0.3:
                phrases.append(Phrase(3, f"{percent(share)} are {flag}"))
        return words.sentence(phrases) or "no simple measure sets it apart"


def describe(model: Any, X: Any, by: Any = None) -> pd.DataFrame:
    """Say what each cluster is: a DataFrame with a row for each, in the data's own units.

    Parameters
    ----------
    model : FuzzyCMeans, FCACC or DAFC
    X : array, DataFrame or Samples
        The training data, or new samples.
    by : names, Series, DataFrame or dict, optional
        More columns to break the clusters down by: names of columns that are not data, or the
        values themselves. Unused columns with few values are taken anyway.

    Returns
    -------
    DataFrame
        "name" (if labels were known), "size", "share", "confidence", "stability", "description",
        "context" (if there are breakdowns), "members" (the most typical ids) and, for series,
        "curve" (whether the typical one is the "median" or the first "member"). Then the groups of
        columns "breakdown", "typical", "p10", "p25", "p75" and "p90".

    Examples
    --------
    >>> import pandas as pd
    >>> import fuzzyext
    >>> X = pd.DataFrame({"age": [21, 23, 25, 61, 63, 65]}, index=list("abcdef"))
    >>> table = fuzzyext.describe(fuzzyext.FuzzyCMeans(2, init=[[20], [60]]).fit(X), X)
    >>> table["description"].tolist()
    ['low age (23 against 63)', 'high age (63 against 23)']
    >>> table["typical"]["age"].tolist()
    [23.0, 63.0]
    """
    return Explanation(model, X, by).table()


def _as_samples(model: Any, kind: str, X: Any) -> tuple[Any, Samples]:
    """What to pass to the model, and the same with its ids and names."""
    if isinstance(X, Samples):
        return X, X
    if not isinstance(X, pd.DataFrame):
        return X, Samples(X, X.index if isinstance(X, pd.Series) else range(len(X)))
    if kind == "series":
        return X, Samples(X, X.index, steps=X.columns)
    found = getattr(model, "categories_", None) or {}
    used = {*getattr(model, "feature_names_in_", X.columns), *found}
    is_used = np.array([name in used or str(name) in used for name in X.columns])
    extra, X = X.loc[:, ~is_used].reset_index(drop=True), X if is_used.all() else X.loc[:, is_used]
    numeric = categories.encoded(X, found) if found else X
    return X, Samples(numeric, X.index, columns=list(numeric.columns), extra=extra)
