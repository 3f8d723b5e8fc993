"""Gather what the page shows, and fill in its template."""

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np

import fuzzyext
from fuzzyext import plot
from fuzzyext.explain.samples import take_rows
from fuzzyext.plot.clusters import column_statistics, short_number
from fuzzyext.plot.samples import results_of
from fuzzyext.readers import Samples
from fuzzyext.report import findings, pictures
from fuzzyext.validity.stability import Structure

KINDS = {name: kind for kind, name in fuzzyext.ESTIMATORS.items()}
# These bounds keep the page small whatever N and K are.
CLUSTERS_PICTURED = 24
CLUSTERS_LISTED = 200
SAMPLES_LISTED = 10
SKIPPED_LISTED = 50


def render(
    model: Any,
    samples: Samples,
    *,
    title: str = "Clusters",
    warnings: Sequence[str] = (),
    command: str = "",
    structure: Structure | None = None,
) -> str:
    """Return the HTML of a report on `model`, which was fitted on ``samples.data``.

    Parameters
    ----------
    model : FuzzyCMeans, FCACC or DAFC
    samples : Samples
        What a reader returned, or ``Samples(X, ids)``.
    title : str
    warnings : sequence of str
        Shown at the top.
    command : str
        Shown with the settings.
    structure : Structure, optional
        The result of ``model.structure``, if it is at hand already.

    Examples
    --------
    >>> from fuzzyext import FuzzyCMeans, report
    >>> from fuzzyext.readers import Samples
    >>> samples = Samples([[0.0], [0.1], [5.0], [5.1]], ids=["a", "b", "c", "d"])
    >>> report.render(FuzzyCMeans(2).fit(samples.data), samples)[:15]
    '<!DOCTYPE html>'
    """
    model, results = copy.copy(model), results_of(model, samples.data)
    model.memberships_, model.labels_, model.score_samples_ = results
    kind = KINDS[type(model).__name__]
    clusters = _clusters(model, samples)
    pictured = [cluster for cluster in clusters[:CLUSTERS_PICTURED] if cluster["size"]]
    numbers = [cluster["number"] for cluster in pictured]
    for cluster, uri in zip(
        pictured, pictures.portraits(model, samples, kind, numbers), strict=True
    ):
        cluster["picture"] = uri
    between = findings.between_clusters(model.memberships_)
    lowest = np.argsort(model.score_samples_, kind="stable")[:SAMPLES_LISTED]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(thousands="{:,}".format, color=plot.cluster_color)
    return environment.get_template("page.html").render(
        title=title,
        kind=kind,
        model=model,
        method=type(model).__name__,
        samples=samples,
        skipped=samples.skipped[:SKIPPED_LISTED],
        warnings=warnings,
        structure=structure or model.structure(samples.data),
        agreement=findings.agreement(samples.labels, model.labels_),
        clusters=sorted(clusters, key=lambda cluster: cluster["number"]),
        n_pictured=len(pictured),
        n_between=len(between),
        between=_described(model, samples, kind, between[:SAMPLES_LISTED]),
        n_outliers=len(findings.outliers(model.score_samples_)),
        outliers=_described(model, samples, kind, lowest),
        charts=_charts(model, samples),
        settings=_settings(model, samples),
        command=command,
        version=fuzzyext.__version__,
    )


def _clusters(model: Any, samples: Samples) -> list[dict[str, Any]]:
    """The largest clusters, the largest first."""
    sizes = np.bincount(model.labels_, minlength=model.n_clusters_)
    clusters = []
    for number in np.argsort(-sizes, kind="stable")[:CLUSTERS_LISTED].tolist():
        members = model.labels_ == number
        labels = Counter([] if samples.labels is None else filter(None, samples.labels[members]))
        clusters.append(
            {
                "number": number,
                "size": int(sizes[number]),
                "share": sizes[number] / sizes.sum(),
                "bar": sizes[number] / sizes.max(),
                "confidence": model.memberships_[members, number].sum() / max(sizes[number], 1),
                "typical": [samples.ids[row] for row in plot.most_typical(model, number, 3)],
                "labels": [(name, n / labels.total()) for name, n in labels.most_common(2)],
                "picture": None,
            }
        )
    return clusters


def _described(model: Any, samples: Samples, kind: str, rows: np.ndarray) -> list[dict[str, Any]]:
    oddities = _oddest_values(model, samples, rows) if kind == "vectors" else [None] * len(rows)
    described = []
    for row, oddity in zip(rows.tolist(), oddities, strict=True):
        memberships = model.memberships_[row]
        best = np.argsort(-memberships, kind="stable")[:2].tolist()
        described.append(
            {
                "id": samples.ids[row],
                "memberships": [(cluster, memberships[cluster]) for cluster in best],
                "score": short_number(0.0 - model.score_samples_[row]),
                "picture": pictures.thumbnail(samples, kind, row, plot.cluster_color(best[0])),
                "oddity": oddity,
            }
        )
    return described


def _oddest_values(model: Any, samples: Samples, rows: np.ndarray) -> list[Any]:
    """For each vector, the column in which it is furthest from its centre."""
    values, centers = take_rows(samples.data, rows), model.cluster_centers_[model.labels_[rows]]
    columns = (np.abs(values - centers) / column_statistics(samples.data)[1]).argmax(axis=1)
    return [
        f"{samples.columns[j] if samples.columns else f'column {j + 1}'}: "
        f"{short_number(value[j])} (centre {short_number(center[j])})"
        for j, value, center in zip(columns, values, centers, strict=True)
    ]


def _charts(model: Any, samples: Samples) -> dict[str, str | None]:
    has_cores = bool(model.history_.get("core_sizes"))
    return {
        "map": pictures.chart(plot.cluster_map, model, samples.data, height=4.2),
        "heatmap": pictures.chart(plot.membership_heatmap, model, height=4.2),
        "k_scores": pictures.chart(plot.k_scores, model) if model.k_scores_ else None,
        "loss": pictures.chart(plot.loss_curve, model),
        "cores": pictures.chart(plot.core_sizes, model) if has_cores else None,
    }


def _settings(model: Any, samples: Samples) -> dict[str, dict[str, str]]:
    def shown(settings: dict[str, Any]) -> dict[str, str]:
        texts = {
            name: ", ".join(map(str, value)) if isinstance(value, list) else str(value)
            for name, value in settings.items()
            if value is not None and name != "verbose"
        }
        return {name: text[:200] + "…" * (len(text) > 200) for name, text in texts.items()}

    fitted = {"m in use": f"{model.m_:g}"}
    return {
        "Model": shown(model.get_params(deep=False) | fitted),
        "Reader": shown(samples.settings),
    }
