"""Gather what the page shows, and fill in its template."""

import base64
import functools
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import pandas as pd

import fuzzyext
from fuzzyext.checks import MOST_AUTO
from fuzzyext.explain import Explanation, breakdowns, other_k
from fuzzyext.explain.layouts import cluster_color
from fuzzyext.explain.numbers import percent, short_number
from fuzzyext.report import findings, pictures
from fuzzyext.steering.known import read_known
from fuzzyext.validity.stability import STABLE, Structure

# These bounds keep the page small whatever N and K are.
CLUSTERS_PICTURED = 24
CLUSTERS_LISTED = 200
SAMPLES_PICTURED = 8
MEMBERS_LISTED = 8_000
LETTERS = 80  # of one cell in the member list


def render(
    model: Any,
    samples: Any,
    *,
    title: str = "Clusters",
    warnings: Sequence[str] = (),
    command: str = "",
    structure: Structure | None = None,
    explanation: Explanation | None = None,
) -> str:
    """Return the HTML of a report on the clusters that `model` gives to `samples`.

    Parameters
    ----------
    model : FuzzyCMeans, FCACC or DAFC
    samples : Samples, DataFrame or array
    title : str
    warnings : sequence of str
        Shown at the top.
    command : str
        Shown with the settings.
    structure : Structure, optional
        ``model.structure(samples)``, if it is at hand already.
    explanation : Explanation, optional
        ``Explanation(model, samples, by)``, for more breakdowns, or if it is at hand already.

    Examples
    --------
    >>> from fuzzyext import FuzzyCMeans, report
    >>> X = [[0.0], [0.1], [5.0], [5.1]]
    >>> report.render(FuzzyCMeans(2).fit(X), X)[:15]
    '<!DOCTYPE html>'
    """
    e = explanation or Explanation(model, samples)
    e.structure = structure or e.structure
    known = read_known(e.known, len(e.labels))
    largest = np.argsort(-e.sizes, kind="stable")[:CLUSTERS_LISTED].tolist()
    pictured = sorted(k for k in largest[:CLUSTERS_PICTURED] if e.sizes[k])
    if e.kind == "images":
        portraits: dict[int, Any] = {k: pictures.sheet(e, k) for k in pictured}
    else:
        portraits = (pictures.series_charts if e.kind == "series" else pictures.ranges)(e, pictured)
    notable = {
        "conflict": e.conflicts,
        **{flag: np.flatnonzero(e.flags == flag) for flag in ("sparse", "constant")},
        "outlier": findings.outliers(e.scores),
        "between": findings.between_clusters(e.memberships),
    }
    scores, overlaps = model.k_scores_, dict[int, np.ndarray]()
    if e.n_clusters <= MOST_AUTO:
        scores, overlaps = other_k.tried(model, e.points[0], e.labels[e.points[1]])
    script = resources.files(__package__).joinpath("page.js").read_text("utf-8")
    return _template("page.html").render(
        title=title,
        warnings=warnings,
        command=command,
        version=fuzzyext.__version__,
        e=e,
        stable=STABLE,
        model=model,
        samples=e.samples,
        clusters=e.overview.loc[sorted(largest)].to_dict("index"),
        portraits=portraits,
        agreement=findings.agreement(e.samples.labels, e.labels, known.rows if known else ()),
        associations={name: breakdowns.association(x) for name, x in e.breakdowns.items()},
        calendars=pictures.calendars(e),
        scores=scores,
        k_chart=pictures.k_chart(scores, e.n_clusters) if len(scores) > 1 else None,
        overlaps={k: (counts, list(other_k.changes(counts))) for k, counts in overlaps.items()},
        map=pictures.cluster_map(e),
        heatmap=pictures.heatmap(e),
        charts=pictures.fit_charts(model),
        notable={name: rows.tolist() for name, rows in notable.items()},
        n_shown=SAMPLES_PICTURED,
        worst=np.argsort(e.scores, kind="stable")[:SAMPLES_PICTURED].tolist(),
        thumbnail=functools.partial(pictures.thumbnail, e),
        members=_members(e, notable),
        settings={
            "Model": _shown(model.get_params(deep=False) | {"m in use": f"{model.m_:g}"}),
            "Reader": _shown(e.samples.settings),
        },
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def summary(model: Any) -> str:
    """Return a few lines of HTML on a fitted model, which is what a notebook shows for it."""
    sizes, confidence = model.cluster_sizes_, None
    if hasattr(model, "labels_"):
        sums = np.bincount(model.labels_, model.memberships_.max(axis=1), len(sizes))
        confidence = sums / np.bincount(model.labels_, minlength=len(sizes)).clip(1)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:CLUSTERS_PICTURED])
    return _template("summary.html").render(model=model, shown=shown, confidence=confidence)


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        thousands="{:,}".format, color=cluster_color, percent=percent, number=short_number
    )
    return environment.get_template(name)


def _members(e: Explanation, notable: dict[str, np.ndarray]) -> dict[str, Any]:
    """The member list, by column. Of many samples it has the notable, the typical and a draw."""
    first = [rows[:500] for rows in notable.values()] + [rows[:10] for rows in e.members]
    first.append(np.random.default_rng(0).permutation(len(e.labels))[:MEMBERS_LISTED])
    rows = np.sort(pd.unique(np.concatenate(first))[:MEMBERS_LISTED])
    notes = np.full(len(rows), "", object)
    for name, own in notable.items():
        notes[np.isin(rows, own)] += f" {name}"
    texts = {"note": pd.Series(notes).str.strip()}
    if e.samples.labels is not None:
        texts[e.samples.plan.label or "label"] = pd.Series(e.samples.labels[rows])
    columns = [*texts.items(), *((n, x.iloc[rows]) for n, x in e.named.items() if n not in texts)]
    return {
        "ids": [str(e.samples.ids[row])[:LETTERS] for row in rows.tolist()],
        "clusters": e.labels[rows].tolist(),
        "confidence": (100 * e.confidence[rows]).round().astype(int).tolist(),
        "scores": [float(f"{0.0 - score:.3g}") for score in e.scores[rows].tolist()],
        "colors": [cluster_color(k) for k in range(e.n_clusters)],
        "names": [str(name) if name is not None else "" for name in e.names],
        "columns": [_coded(name, column) for name, column in columns],
    }


def _coded(name: Any, column: pd.Series) -> dict[str, Any]:
    codes, values = pd.factorize(column)
    is_number = column.dtype.kind == "f" and np.isfinite(values).all()
    texts = values.tolist() if is_number else [str(value)[:LETTERS] for value in values]
    return {"name": str(name), "values": texts, "codes": codes.tolist()}


def _shown(settings: dict[str, Any]) -> dict[str, str]:
    texts = {
        name: ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in settings.items()
        if value is not None and name not in ("verbose", "version")
    }
    return {name: text[:200] + "…" * (len(text) > 200) for name, text in texts.items()}
