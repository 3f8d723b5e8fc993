"""The report's pictures, as SVG paths and small images. The page sets all their text itself, so
that it stays text, and stays legible at any width."""

import base64
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from fuzzyext.explain import Explanation, layouts
from fuzzyext.explain.breakdowns import window_days
from fuzzyext.explain.layouts import INK, cluster_color
from fuzzyext.explain.numbers import percent, short_number, standardised
from fuzzyext.explain.samples import images_of
from fuzzyext.validity.stability import sampled_rows

SIDE = 1_000  # of a chart's own coordinates
MOST_POINTS = 240  # of one line
CHANNELS_SHOWN, COLUMNS_SHOWN, IMAGES_SHOWN = 3, 8, 18
MOST_CALENDARS = 12
MAPPED = 500


class Chart:
    """Shapes on two axes, which reach over the given values. Ticks are at a percentage."""

    def __init__(self, x: Any, y: Any, x_names: dict[int, str] | None = None, title: str = ""):
        (self.left, self.right), (low, high) = _extent(x), _extent(y)
        self.bottom, self.top = low - 0.04 * (high - low), high + 0.04 * (high - low)
        self.title = title
        self.shapes: list[tuple[str, str, str]] = []  # the class, colour and path of each
        whole = {at: name for at, name in _ticks(self.left, self.right).items() if at % 1 == 0}
        self.x_ticks = [(self._x(at) / 10, name) for at, name in (x_names or whole).items()]
        self.y_ticks = [(self._y(at) / 10, s) for at, s in _ticks(self.bottom, self.top).items()]

    def line(self, y: Any, style: str, color: str = INK, x: Any = None) -> "Chart":
        """NaN breaks the line. Of a long one, each stretch keeps its extremes."""
        x, y = np.arange(len(y)) if x is None else np.asarray(x), np.asarray(y, float)
        kept = np.arange(len(y))
        if len(y) > MOST_POINTS:
            low, high = np.nan_to_num(y, nan=np.inf), np.nan_to_num(-y, nan=np.inf)
            parts = np.array_split(kept, MOST_POINTS // 2)
            kept = np.unique([part[z[part].argmin()] for part in parts for z in (low, high)])
        paths = (f"M{self._points(x[run], y[run])}h0" for run in _runs(kept, y))
        self.shapes.append((style, color, "".join(paths)))
        return self

    def band(self, low: np.ndarray, high: np.ndarray, color: str) -> None:
        starts = np.arange(0, len(low), len(low) // (MOST_POINTS // 2) + 1)
        x = np.r_[starts[:-1], len(low) - 1]
        low, high = np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
        paths = (
            f"M{self._points(x[run], low[run])} {self._points(x[run], high[run], -1)}z"
            for run in _runs(np.arange(len(x)), low)
        )
        self.shapes.append(("band", color, "".join(paths)))

    def _points(self, x: np.ndarray, y: np.ndarray, way: int = 1) -> str:
        pairs = zip(self._x(x)[::way].tolist(), self._y(y)[::way].tolist(), strict=True)
        return " ".join(f"{a:.0f} {b:.0f}" for a, b in pairs)

    def _x(self, x: Any) -> Any:
        return SIDE * (x - self.left) / (self.right - self.left)

    def _y(self, y: Any) -> Any:
        return np.clip(SIDE * (self.top - y) / (self.top - self.bottom), -SIDE, 2 * SIDE)


class Range(NamedTuple):
    """One column of one cluster. The places are percentages of the bar's width."""

    name: str
    value: str
    tip: str
    places: list[float]  # of the median, the four quantiles, and the median of all samples


def series_charts(e: Explanation, clusters: list[int]) -> dict[int, tuple[list[Chart], int | None]]:
    """Each cluster's chart for each telling channel, and the member drawn in place of a median."""
    profiles, overall = [e.profile(k, e.by_shape) for k in clusters], e.profile(None, e.by_shape)
    spans = np.array([[p.typical, p.bands[0], p.bands[-1]] for p in profiles])
    typical = [e.values(e.members[k][1:3]) for k in clusters]
    charts: dict[int, Any] = {k: ([], p.member) for k, p in zip(clusters, profiles, strict=True)}
    for c in _telling_channels(e):
        title = e.columns[c] if e.samples.columns or len(e.columns) > 1 else ""
        for k, profile, others in zip(clusters, profiles, typical, strict=True):
            # Scales are shared, but not with a cluster so far out that it would flatten this one.
            own = spans[clusters.index(k), :, c]
            is_flat = 0 < np.ptp(_extent(own, 0)) < np.ptp(_extent(spans[:, :, c])) / 30
            y = own if is_flat else spans[:, :, c]
            note = ", on its own scale" if title else "On its own scale"
            chart = Chart([0, spans.shape[3] - 1], y, e.steps.ticks(), title + note * bool(is_flat))
            chart.band(profile.bands[0, c], profile.bands[3, c], cluster_color(k))
            if profile.member is None:
                chart.band(profile.bands[1, c], profile.bands[2, c], cluster_color(k))
                chart.line(overall.typical[c], "overall")
            else:
                for values in others[:, c]:
                    chart.line(
                        standardised(values) if e.by_shape else values, "faint", cluster_color(k)
                    )
            charts[k][0].append(chart.line(profile.typical[c], "bold", cluster_color(k)))
    return charts


def ranges(e: Explanation, clusters: list[int]) -> dict[int, list[Range]]:
    """Each cluster's values in the columns that set it apart most."""
    profiles, overall = [e.profile(k, False) for k in clusters], e.profile(None, False).typical
    values = np.array([[profile.typical, *profile.bands, overall] for profile in profiles])
    low, high = values.min(axis=(0, 1)), values.max(axis=(0, 1))
    low, high = np.where(e.is_binary, 0, low), np.where(e.is_binary, 1, high)
    found: dict[int, list[Range]] = {k: [] for k in clusters}
    for k, own in zip(clusters, values, strict=True):
        for j in np.sort(np.argsort(-e.contrasts.strength[k], kind="stable")[:COLUMNS_SHOWN]):
            value, first, _, _, last, usual = map(short_number, own[:, j])
            tip = f"80% lie from {first} to {last}; the median of all is {usual}"
            if e.is_binary[j]:
                value, tip = percent(own[0, j]), f"{percent(overall[j])} of all"
                own[1:5, j] = 0, 0, own[0, j], own[0, j]
            places = 100 * (own[:, j] - low[j]) / (high[j] - low[j] or 1)
            found[k].append(Range(e.columns[j], value, tip, places.round(1).tolist()))
    return found


def sheet(e: Explanation, cluster: int) -> str:
    """The most typical images, and in the last row some from across the cluster."""
    rows, data = e.members[cluster], e.samples.data
    if len(rows) > IMAGES_SHOWN:
        n_first = 2 * IMAGES_SHOWN // 3
        spaced = np.linspace(n_first, len(rows) - 1, IMAGES_SHOWN - n_first).astype(int)
        rows = np.r_[rows[:n_first], rows[spaced]]
    like = images_of(data, [0])[0]
    side = int(np.clip(2 * max(like.shape[:2]), 40, 96))
    return _uri(layouts.contact_sheet(images_of(data, rows), like, IMAGES_SHOWN, side), "jpeg")


def thumbnail(e: Explanation, row: int) -> Chart | str:
    """A chart of one series, the address of one image, or a vector's oddest value."""
    if e.kind == "images":
        image = Image.fromarray(images_of(e.samples.data, [row])[0])
        image.thumbnail((112, 112))
        return _uri(image, "jpeg")
    values, cluster = e.values([row])[0], e.labels[row]
    if e.kind == "series":
        y = values[_telling_channels(e)[0]]
        return Chart([0, len(y) - 1], y).line(y, "bold", cluster_color(cluster))
    typical = e.profile(cluster, False).typical
    j = (np.abs(values - typical) / np.where(e.spread > 0, e.spread, 1)).argmax()
    return f"{e.columns[j]}: {short_number(values[j])} (typically {short_number(typical[j])})"


def cluster_map(e: Explanation) -> dict[str, Any]:
    points, rows = e.points
    shown = sampled_rows(e.labels[rows], MAPPED)
    shown = shown[:: len(shown) // (2 * MAPPED) + 1]  # each of many clusters adds some rows
    found = layouts.cluster_map(points.numpy()[shown], e.memberships[rows[shown]])
    low, extent = found.places.min(axis=0), np.ptp(found.places, axis=0)

    def placed(places: np.ndarray) -> list[Any]:
        shares = (places - low) / np.where(extent > 0, extent, 1)
        return (SIDE * (0.5 + 0.94 * (shares - 0.5) * (1, -1))).round().astype(int).tolist()

    dots: dict[tuple[int, float], str] = {}
    for (x, y), label, opacity in zip(
        placed(found.places), found.labels, found.opacity, strict=True
    ):
        shade = label, round(opacity * 5 + 0.4) / 5
        dots[shade] = dots.get(shade, "") + f"M{x} {y}h0"
    return {
        "n": len(shown),
        "dots": dots,
        "middles": {k: placed(at) for k, at in found.middles.items()},
    }


def heatmap(e: Explanation) -> str:
    shown = layouts.heatmap(e.memberships)[:200, :, None]
    colors = np.array([list(bytes.fromhex(cluster_color(k)[1:])) for k in range(len(shown))])
    pixels = 255 - (shown * 32).round() / 32 * (255 - colors[:, None])
    return _uri(Image.fromarray(pixels.astype(np.uint8)), "png")


def fit_charts(model: Any) -> dict[str, Chart]:
    charts = {}
    if stages := list(layouts.loss_stages(model.history_).values()):
        steps, losses = np.hstack(stages)
        charts["loss"] = chart = Chart(steps, losses)
        for (x, y), color in zip(stages, (INK, "#0891b2"), strict=False):
            chart.line(y, "bold", color, x)
    if len(sizes := np.array(model.history_.get("core_sizes", []))) > 1:
        rounds = np.arange(1, len(sizes) + 1)
        charts["cores"] = chart = Chart(rounds, np.r_[0, sizes.ravel()])
        for cluster, own in enumerate(sizes.T[:20]):
            chart.line(own, "bold", cluster_color(cluster), rounds)
    return charts


def k_chart(scores: dict[int, float], k: int) -> Chart:
    x, y = zip(*sorted(scores.items()), strict=True)
    return Chart(x, y).line(y, "bold", x=x).line([scores.get(k, np.nan)], "mark", "#dc2626", [k])


def calendars(e: Explanation) -> dict[str, dict[str, Any]]:
    """For each year, and each of a few sources: its days with the cluster that most windows on
    them are in, and the weeks in which its months begin."""
    starts, sources, days = e.samples.starts, e.samples.sources, window_days(e.samples)
    if not isinstance(starts, pd.DatetimeIndex) or sources is None or days > 31:
        return {}
    is_few = sources.nunique() * starts.year.nunique() <= MOST_CALENDARS and sources.nunique() > 1
    table = pd.DataFrame({"day": starts.tz_localize(None).normalize(), "cluster": e.labels})
    table = table.assign(source=sources if is_few else "").value_counts().reset_index(name="n")
    later = np.tile(np.arange(max(round(days), 1)), len(table))
    table = table.loc[table.index.repeat(max(round(days), 1))].reset_index(drop=True)
    starts_month = table["day"].dt.month
    table["day"] += pd.to_timedelta(later, "D")
    if days > 28 and (starts.day == 1).all():  # a short month is padded
        table = table[table["day"].dt.month == starts_month]
    table["share"] = table["n"] / table.groupby(["source", "day"])["n"].transform("sum")
    table, found = table.drop_duplicates(["source", "day"]).sort_values("day"), {}
    for (source, year), own in list(table.groupby(["source", table["day"].dt.year]))[
        -MOST_CALENDARS:
    ]:
        first, day = pd.Timestamp(year, 1, 1).weekday() - 1, own["day"].dt
        cells = (day.day_of_year + first) // 7, day.day_of_week, day.strftime("%a %d %b")
        months = pd.date_range(f"{year}-01-01", periods=12, freq="MS")
        found[f"{source} {year}".strip()] = {
            "days": list(zip(*cells, own["cluster"], own["share"], strict=True)),
            "months": list(
                zip((months.day_of_year + first) / 7, months.strftime("%b"), strict=True)
            ),
        }
    return found


def _telling_channels(e: Explanation) -> list[int]:
    if len(e.columns) <= CHANNELS_SHOWN:
        return list(range(len(e.columns)))
    words = e.series_words
    strengths = sum(x.strength.mean(axis=0) for x in (words.level, words.size, words.roughness))
    return sorted(np.argsort(-strengths, kind="stable")[:CHANNELS_SHOWN].tolist())


def _extent(values: Any, margin: float = 1) -> tuple[float, float]:
    """The lowest and highest value, moved apart if they are all but equal."""
    known = np.asarray(values, float)[np.isfinite(values)]
    low, high = (known.min(), known.max()) if known.size else (0, 0)
    margin *= (high - low <= 1e-12 * abs(high)) * (abs(high) / 10 or 1)
    return low - margin, high + margin


def _ticks(low: float, high: float) -> dict[float, str]:
    power = int(np.floor(np.log10((high - low) / 5)))
    step = next(n * 10.0**power for n in (1, 2, 5, 10) if high - low <= 5 * n * 10.0**power)
    values = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1) + 0.0
    is_plain = power > -6 and max(abs(low), abs(high)) < 1e7
    places = max(-int(np.floor(np.log10(step) + 1e-9)), 0)
    return {x: f"{x:,.{places}f}" if is_plain else f"{x:.4g}" for x in values.tolist()}


def _runs(steps: np.ndarray, values: np.ndarray) -> Iterator[np.ndarray]:
    """The stretches of these steps that have values."""
    for run in np.split(steps, np.flatnonzero(np.diff(np.isnan(values[steps]))) + 1):
        if len(run) and not np.isnan(values[run[0]]):
            yield run


def _uri(image: Image.Image, form: str) -> str:
    image.save(buffer := io.BytesIO(), form, quality=85)
    return f"data:image/{form};base64,{base64.b64encode(buffer.getvalue()).decode()}"
