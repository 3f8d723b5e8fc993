"""Markdown tables of the results that benchmarks.quality saves."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.peers import PEERS
from benchmarks.series_sets import OTHERS, PUBLISHED

OURS = {"default": "FCACC", "fast": 'FCACC, preset="fast"'}
COLUMNS = {
    "paper": "paper",
    "baseline": "R-Clustering (paper)",
    "preset": '`preset="paper"`',
    "nmi": "default",
    "learned_nmi": "learned alone",
    "fast": '`preset="fast"`',
    "rand": "Rand index",
    "accuracy": "accuracy",
    "confidence": "confidence",
    "confidence_gain": "confidence gain",
}


def markdown(results: pd.DataFrame) -> str:
    """One section for each study that the results hold."""
    sections = {"Means": means, "Peers": beside_peers, "Published scores": beside_published}
    sections |= {"NMI by data set": by_set, "Choosing K": choice_of_k}
    sections |= {"Variants": variants, "NMI over training": curves}
    tables = {title: make(results) for title, make in sections.items()}
    parts = [f"## {title}\n\n{_table(table)}" for title, table in tables.items() if len(table)]
    note = "Made by `python -m benchmarks.quality` from [quality.csv](quality.csv)."
    return "\n\n".join(["# FCACC on labelled data", note, *parts]) + "\n"


def by_set(results: pd.DataFrame) -> pd.DataFrame:
    table = _of(results, "default").groupby("set").mean(numeric_only=True)
    table["paper"], table["baseline"] = PUBLISHED.nmi, PUBLISHED.r_clustering_nmi
    for column, variant in (("preset", "paper"), ("fast", "fast")):
        table[column] = _of(results, variant).groupby("set").nmi.mean()
    table = table.reindex(columns=list(COLUMNS)).rename(columns=COLUMNS)
    return table.sort_index(key=lambda names: ~names.isin(PUBLISHED.index), kind="stable")


def means(results: pd.DataFrame) -> pd.DataFrame:
    table, default = by_set(results), _of(results, "default")
    groups = {
        "in the paper": table.index.isin(PUBLISHED.index),
        "other UCR": table.index.isin(OTHERS.index.difference(PUBLISHED.index)),
        "UCR in all": table.index.isin(OTHERS.index),
        "further": ~table.index.isin([*PUBLISHED.index, *OTHERS.index]),
        "with the preset run": table[COLUMNS["preset"]].notna(),
    }
    rows = {}
    for name, chosen in groups.items():
        if chosen.any():
            seeds = default[default.set.isin(table.index[chosen])].groupby("seed").nmi.mean()
            row = table[chosen].mean(skipna=False).to_dict()
            rows[f"{chosen.sum()} {name}"] = row | {"by seed": " ".join(f"{x:.3f}" for x in seeds)}
    return pd.DataFrame(rows).T.rename_axis("sets")


def beside_peers(results: pd.DataFrame) -> pd.DataFrame:
    """On all the UCR sets that were run, and on those that the slowest peer ran too."""
    runs = results[results.variant.isin([*OURS, *PEERS]) & results.set.isin(OTHERS.index)]
    if runs.empty:
        return runs
    means = runs.groupby(["set", "variant"])[["nmi", "seconds"]].mean().unstack()
    tables = {}
    for chosen in (means.dropna(axis=1), means.dropna()):
        if not chosen.empty:
            table = pd.DataFrame({"NMI": chosen.nmi.mean(), "CPU seconds": chosen.seconds.sum()})
            tables[len(chosen)] = table.assign(sets=str(len(chosen)))
    return pd.concat(tables.values()).rename(index=OURS) if tables else pd.DataFrame()


def beside_published(results: pd.DataFrame) -> pd.DataFrame:
    """Each published method beside the default, on the sets that both cover."""
    ours, rows = _of(results, "default").groupby("set").nmi.mean(), {}
    for method, scores in OTHERS.items():
        if len(sets := scores.dropna().index.intersection(ours.index)):
            rows[method] = str(len(sets)), scores[sets].mean(), ours[sets].mean()
    return pd.DataFrame(rows, index=["sets", "NMI", "default's"]).T.rename_axis("method")


def chart(results: pd.DataFrame, path: Path) -> None:
    """Mean NMI against total time."""
    if (table := beside_peers(results)).empty:
        return
    groups = list(table.groupby("sets", sort=False))
    figure = Figure((5 * len(groups), 3.6), layout="constrained")
    for ax, (count, rows) in zip(
        figure.subplots(1, len(groups), squeeze=False)[0], groups, strict=True
    ):
        for name, (score, seconds, _) in rows.iterrows():
            colour = "tab:blue" if name in OURS.values() else "dimgrey"
            ax.plot(seconds, score, "o", color=colour)
            ax.annotate(
                name,
                (seconds, score),
                (0, 7),
                textcoords="offset points",
                ha="center",
                color=colour,
            )
        ax.set(
            xscale="log", xlabel="CPU seconds in all", ylabel="Mean NMI", title=f"{count} UCR sets"
        )
        ax.margins(0.18)
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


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
    others = results[~results.variant.isin([*OURS, *PEERS, "paper", "curve", "auto-k"])]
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
