"""The report's pictures, as data URIs. They are made without pyplot and its global state."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from fuzzyext import plot
from fuzzyext.explain.samples import images_of, series_of
from fuzzyext.plot.clusters import shortened
from fuzzyext.readers import Samples

CHANNELS_SHOWN = 3
_DPI = 170
_SPARKLINE_POINTS = 300


def chart(draw: Callable[..., Any], *arguments: Any, height: float = 3.2) -> str:
    figure = Figure((5.6, height), layout="constrained")
    draw(*arguments, ax=figure.subplots())
    return _encoded(figure)


def portraits(model: Any, samples: Samples, kind: str, clusters: list[int]) -> list[str]:
    """A picture of each of these clusters."""
    channels = _telling_channels(model, samples, clusters) if kind == "series" else [0]
    if kind == "series":
        height = 1.9 if len(channels) == 1 else 1.2 * len(channels)
    elif kind == "images":
        rows, columns = images_of(samples.data, [0])[0].shape[:2]
        height = float(np.clip(1.85 * rows / columns, 1, 3))
    else:
        height = 0.55 + 0.23 * min(model.cluster_centers_.shape[1], 8)
    width = 5.6 if len(clusters) in (2, 4) and kind != "images" else 3.7  # two or three abreast
    figures = [Figure((width, height), layout="constrained") for _ in clusters]
    axes = np.array([f.subplots(len(channels), sharex=True, squeeze=False)[:, 0] for f in figures])
    if kind == "images":
        plot.typical_images(model, samples.data, clusters=clusters, axes=axes)
    elif kind == "vectors":
        names = samples.columns
        plot.cluster_profiles(model, samples.data, columns=names, clusters=clusters, axes=axes)
    else:
        for channel, own in zip(channels, axes.T, strict=True):
            plot.typical_series(model, samples.data, channel=channel, clusters=clusters, axes=own)
            name = samples.columns[channel] if samples.columns else f"channel {channel + 1}"
            for ax in own if samples.columns or len(channels) > 1 else []:
                ax.set_ylabel(shortened(name), parse_math=False, fontsize="small")
    for ax in axes.flat:
        ax.set_title("", loc="left")
        ax.tick_params(labelsize="small")
    # In SVG the browser draws the text, and has fonts for names in any script.
    form = "jpeg" if kind == "images" else "png" if "".join(samples.columns).isascii() else "svg"
    return [_encoded(figure, form) for figure in figures]


def thumbnail(samples: Samples, kind: str, row: int, color: str) -> str | None:
    """A small picture of one image or series."""
    if kind == "images":
        image = Image.fromarray(images_of(samples.data, [row])[0])
        image.thumbnail((128, 128))
        buffer = io.BytesIO()
        image.save(buffer, "jpeg", quality=90)
        return _uri(buffer.getvalue(), "jpeg")
    if kind != "series":
        return None
    values = max(series_of(samples.data, [row])[0], key=lambda channel: np.isfinite(channel).any())
    steps = np.flatnonzero(np.isfinite(values))
    if len(steps) > _SPARKLINE_POINTS:  # keep each stretch's extremes, which may be the point
        parts = np.array_split(steps, _SPARKLINE_POINTS // 2)
        steps = np.unique([p[pick(values[p])] for p in parts for pick in (np.argmin, np.argmax)])
    x = 2 + 156 * steps / max(steps[-1], 1)
    y = 34 - 32 * (values[steps] - values[steps].min()) / (np.ptp(values[steps]) or 1)
    points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True))
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="160" height="36"><polyline fill="none" '
        f'stroke="{color}" stroke-width="1.3" stroke-linejoin="round" points="{points}"/></svg>'
    )
    return _uri(svg.encode(), "svg")


def _telling_channels(model: Any, samples: Samples, clusters: list[int]) -> list[int]:
    """All channels, or of many those in which typical series differ most between clusters."""
    n_channels = len(series_of(samples.data, [0])[0])
    if n_channels <= CHANNELS_SHOWN:
        return list(range(n_channels))

    def outline(row: int) -> np.ndarray:
        series = np.nan_to_num(series_of(samples.data, [row])[0])
        parts = np.array_split(series, 8, axis=1)
        means = [part.sum(axis=1) / max(part.shape[1], 1) for part in parts]
        return np.stack([*means, series.std(axis=1)], axis=1)  # [C, 9]

    groups = [np.array([outline(row) for row in plot.most_typical(model, k)]) for k in clusters]
    between = np.var([group.mean(axis=0) for group in groups], axis=0).sum(axis=1)
    total = np.concatenate(groups).var(axis=0).sum(axis=1)
    share = between / np.where(total > 0, total, 1)
    return sorted(np.argsort(-share, kind="stable")[:CHANNELS_SHOWN].tolist())


def _encoded(figure: Figure, form: str = "png") -> str:
    buffer = io.BytesIO()
    unsigned: Any = {"png": {"Software": None}, "svg": {"Creator": None, "Date": None}}.get(form)
    with warnings.catch_warnings(), rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format=form, dpi=_DPI, metadata=unsigned)
    return _uri(buffer.getvalue(), form)


def _uri(content: bytes, form: str) -> str:
    media = "svg+xml" if form == "svg" else form
    return f"data:image/{media};base64,{base64.b64encode(content).decode()}"
