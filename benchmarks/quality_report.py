"""Markdown tables of the results that benchmarks.quality saves."""

import pandas as pd

from benchmarks.series_sets import PUBLISHED

MULTIVARIATE = ("BasicMotions", "JapaneseVowels")
COLUMNS = {
    "paper": "paper",
    "baseline": "R-Clustering (paper)",
    "preset": '`preset="paper"`',
    "nmi": "default",
    "learned_nmi": "learned alone",
    "kernels_nmi": "kernels alone",
    "raw_nmi": "k-means, raw",
    "rand": "Rand index",
    "confidence_gain": "confidence gain",
}


def markdown(results: pd.DataFrame) -> str:
    """One section for each study that the results hold."""
    sections = {"Means": means, "NMI by data set": by_set, "Choosing K": choice_of_k}
    sections |= {"Variants": variants, "NMI over training": curves}
    tables = {title: make(results) for title, make in sections.items()}
    parts = [f"## {title}\n\n{_table(table)}" for title, table in tables.items() if len(table)]
    note = "Made by `python -m benchmarks.quality` from [quality.csv](quality.csv)."
    return "\n\n".join(["# FCACC on labelled data", note, *parts]) + "\n"


def by_set(results: pd.DataFrame) -> pd.DataFrame:
    table = _of(results, "default").groupby("set").mean(numeric_only=True)
    table["paper"], table["baseline"] = PUBLISHED.nmi, PUBLISHED.r_clustering_nmi
    table["preset"] = _of(results, "paper").groupby("set").nmi.mean()
    table = table.reindex(columns=list(COLUMNS)).rename(columns=COLUMNS)
    return table.sort_index(key=lambda names: ~names.isin(PUBLISHED.index), kind="stable")


def means(results: pd.DataFrame) -> pd.DataFrame:
    table, default = by_set(results), _of(results, "default")
    groups = {
        "in the paper": table.index.isin(PUBLISHED.index),
        "others": ~table.index.isin([*PUBLISHED.index, *MULTIVARIATE]),
        "with the preset run": table[COLUMNS["preset"]].notna(),
    }
    rows = {}
    for name, chosen in groups.items():
        if chosen.any():
            seeds = default[default.set.isin(table.index[chosen])].groupby("seed").nmi.mean()
            row = table[chosen].mean(skipna=False).to_dict()
            rows[f"{chosen.sum()} {name}"] = row | {"by seed": " ".join(f"{x:.3f}" for x in seeds)}
    return pd.DataFrame(rows).T.rename_axis("sets")


def choice_of_k(results: pd.DataFrame) -> pd.DataFrame:
    auto = _of(results, "auto-k")
    if auto.empty:
        return auto
    rows = {'"auto"': (f"{(auto.found_k == auto.k).sum()} of {len(auto)}", auto.nmi.mean())}
    for column in auto.filter(like="nmi_at_"):
        k = int(column.removeprefix("nmi_at_"))
        rows[f"always {k}"] = (
            f"{(auto.k == k).sum()} of {len(auto)}",
            auto[column].mean(),
        )
    return pd.DataFrame(rows, index=["exact hits", "NMI"]).T.rename_axis("K")


def variants(results: pd.DataFrame) -> pd.DataFrame:
    """Each variant beside the default on the same sets and seeds."""
    others = results[~results.variant.isin(["default", "paper", "curve", "auto-k"])]
    if others.empty:
        return others
    paired = others.merge(_of(results, "default"), on=["set", "seed"], suffixes=("", "_default"))
    groups = paired.groupby("variant")
    table = groups[["nmi", "nmi_default", "learned_nmi", "learned_nmi_default"]].mean()
    table.columns = pd.Index(["NMI", "default's", "learned alone", "default's learned alone"])
    return table.assign(fits=groups.size().astype(str))


def curves(results: pd.DataFrame) -> pd.DataFrame:
    rows = _of(results, "curve")
    points = {row.set: dict(p.split(":") for p in row.curve.split()) for row in rows.itertuples()}
    return pd.DataFrame(points).T.rename_axis("step")


def _of(results: pd.DataFrame, variant: str) -> pd.DataFrame:
    return results[results.variant == variant]


def _table(table: pd.DataFrame) -> str:
    def cell(value: object) -> str:
        return "" if pd.isna(value) else f"{value:.3f}" if isinstance(value, float) else str(value)

    lines = [[table.index.name, *table.columns], ["---"] * (1 + table.shape[1])]
    lines += [list(row) for row in table.itertuples()]
    return "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines)
