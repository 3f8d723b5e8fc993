"""The table and the chart of the kernel benchmarks, made from their CSV rows."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.timing import KERNEL

CASE = ["op", "size", "mode"]
TWINS = ["eager", "compiled"]


def speedups(case: pd.DataFrame) -> pd.Series:
    """The time of each baseline over that of the kernel."""
    times = case.set_index("implementation").median_ms
    return times.drop(KERNEL) / times[KERNEL]


def markdown(results: pd.DataFrame) -> str:
    lines = [
        "| op | size | mode | ms | vs eager | vs compiled | peak MB (eager) | of limit | others |",
        "|---|---|---|--:|--:|--:|--:|--:|---|",
    ]
    for (op, size, mode), case in results.groupby(CASE, sort=False):
        rows, ratios = case.set_index("implementation"), speedups(case)
        memory = f"{rows.peak_mb[KERNEL]:.1f}"
        if "eager" in ratios:
            memory += f" ({rows.peak_mb['eager']:.1f})"
        others = ratios.drop(TWINS, errors="ignore")
        cells = [
            *(f"`{op}`", size, mode, f"{rows.median_ms[KERNEL]:.3g}"),
            *(f"{ratios[twin]:.1f}x" if twin in ratios else "" for twin in TWINS),
            *(memory, f"{rows.share_of_limit[KERNEL]:.0%}"),
            ", ".join(f"{name} {ratio:.1f}x" for name, ratio in others.items()),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    first = results.iloc[0]
    return "\n".join([*lines, "", f"{first.hardware}; torch {first.torch}.", ""])


def chart(results: pd.DataFrame) -> Figure:
    cases = {
        f"{op}, {size}, {mode}": speedups(case)
        for (op, size, mode), case in results.groupby(CASE, sort=False)
    }
    ratios = pd.DataFrame(cases).T.reindex(columns=TWINS).dropna(how="all")
    figure = Figure(figsize=(10, 1.4 + 0.34 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    places = np.arange(len(ratios))
    for offset, twin in zip((-0.2, 0.2), TWINS, strict=True):
        bars = axes.barh(places + offset, ratios[twin] - 1, 0.4, left=1, label=f"{twin} twin")
        labels = ["" if np.isnan(ratio) else f"{ratio:.1f}x" for ratio in ratios[twin]]
        axes.bar_label(bars, labels, padding=2, fontsize=8)
    axes.set_yticks(places, ratios.index, fontsize=8)
    axes.set(xscale="log", xlabel="time of the twin over that of the kernel")
    axes.set_title(results.hardware.iloc[0], fontsize=10)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter("")
    axes.margins(x=0.12, y=0.01)
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
