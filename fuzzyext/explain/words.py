"""Says in words what sets each cluster apart. Each function gives phrases for every cluster."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import fft

from fuzzyext.explain.contrasts import TELLING, Contrasts, Phrase, densest_range
from fuzzyext.explain.numbers import (
    against,
    deviation,
    mean,
    median,
    percent,
    quantiles,
    short_number,
    standardised,
)
from fuzzyext.explain.steps import Steps
from fuzzyext.shades import Shades

MOST_PHRASES = 4
# A period is named if it holds this share of a series' variance over this many cycles.
RHYTHMS = ((0.35, 3.5), (0.75, 1.5))
TREND_SHARE = 0.4  # of the variance, that makes a straight line worth naming
# Smaller differences, as shares of the usual swings, are not named however consistent they are.
LEAST_LEVEL, LEAST_SWINGS = 0.3, 0.1
STRETCHES = 96
PLAIN_STEP = 0.7  # the contrast at one step that is named even if the model ignores position


def sentence(phrases: Sequence[Phrase], most: int = MOST_PHRASES) -> str:
    telling = sorted((p for p in phrases if p.strength >= TELLING), key=lambda p: -p.strength)
    return "; ".join(phrase.text for phrase in telling[:most])


def about_columns(
    contrasts: Contrasts,
    cluster: int,
    names: Sequence[str],
    is_binary: np.ndarray,
    is_category: np.ndarray,
) -> Iterator[Phrase]:
    """A column of 0 and 1 is told as a share, and a category only where it is common."""
    own = contrasts.labels == cluster
    for j in np.argsort(-contrasts.strength[cluster], kind="stable")[: 4 * MOST_PHRASES]:
        values, lead = contrasts.values[:, j], contrasts.lead[cluster, j]
        if not is_binary[j]:
            yield contrasts.phrase(cluster, j, names[j])
        elif lead > 0 or (lead < 0 and not is_category[j]):
            name = names[j] if is_category[j] else f"{names[j]}={int(lead > 0)}"
            inside, outside = (percent(np.mean(values[m] == (lead > 0))) for m in (own, ~own))
            yield Phrase(abs(lead), f"{name} ({inside} against {outside})")


def image_measures(images: Sequence[np.ndarray]) -> tuple[np.ndarray, list[str]]:
    """A few measures [n, D] of images [C, H, W], with their names."""
    images = [x[:, :: x.shape[1] // 32 + 1, :: x.shape[2] // 32 + 1] for x in images]
    if any(x.dtype != np.uint8 for x in images):  # tame hot pixels and fill in missing ones
        shades = Shades.measure(images)
        low, high = np.array([shades.low, shades.high])[..., None, None]
        images = [low + (high - low) * shades(x) for x in images]
    n_channels, rows = min(map(len, images)), []
    for x in (x.reshape(len(x), -1).T.astype(float) for x in images):
        colours = x.mean(axis=0)[:n_channels] - (x.mean() if n_channels == 3 else 0)
        rows.append([x.mean(), x.mean(axis=1).std(), *(colours if n_channels > 1 else ())])
    names = [f"channel {c + 1}" for c in range(n_channels) if n_channels > 1]
    tints = ["red tint", "green tint", "blue tint"]
    return np.array(rows), ["brightness", "contrast", *(tints if n_channels == 3 else names)]


class SeriesWords:
    """Compares series [n, C, T] by level, size, trend, period and time of peak, and step by step.
    What the model was told to disregard is left out."""

    def __init__(
        self,
        x: np.ndarray,
        labels: np.ndarray,
        steps: Steps,
        model: Any,
    ) -> None:
        self.labels, self.steps, n_clusters = labels, steps, model.n_clusters_
        self.by_shape, self.detrended = model.scale == "series", model.detrend
        self.aligned = model.aligned_
        z, n_steps = standardised(x), x.shape[2]
        time = np.arange(n_steps) + 0 * z
        lengths = np.fmax.reduce(time, axis=2) + 1
        time = standardised(time)
        slope = mean(z * time)  # a correlation
        change = slope * deviation(x) * np.ptp(np.nan_to_num(time), axis=2, keepdims=True)
        self.straightness = slope[..., 0] ** 2
        self.level, self.size, self.trend, self.roughness = (
            Contrasts(measure[..., 0], labels, n_clusters)
            for measure in (mean(x), deviation(x), change, mean(np.abs(np.diff(z))))
        )
        self.length = Contrasts(np.fmax.reduce(lengths, axis=1)[:, None], labels, n_clusters)
        varies = np.fmax.reduce(z, axis=2) > 0
        self.peaks = np.where(varies, np.nan_to_num(z, nan=-np.inf).argmax(axis=2), np.nan)
        self.periods = _periods(np.nan_to_num(z - slope * time), lengths)
        self.stride = -(-n_steps // STRETCHES)
        curves = (z if self.by_shape else x)[..., :: self.stride]
        self.curves = Contrasts(curves.reshape(len(x), -1), labels, n_clusters)

    def phrases(self, cluster: int, channels: Sequence[str]) -> Iterator[Phrase]:
        """The strongest phrase of each kind, over the channels."""
        if abs(self.length.lead[cluster, 0]) > 0.6:
            yield self.length.phrase(cluster, 0, "series", "short medium long")
        best: dict[str, Phrase] = {}
        strengths = self.curves.strength[cluster].reshape(len(channels), -1).max(axis=1)
        strengths = np.maximum(strengths, self.size.strength[cluster])
        for c in np.argsort(-strengths, kind="stable")[:16]:
            for kind, (strength, text) in self._of_channel(cluster, c).items():
                named = Phrase(strength, f"{channels[c]}: {text}" if len(channels) > 1 else text)
                best[kind] = max(best.get(kind, named), named, key=lambda p: p.strength)
        if sum(phrase.strength >= TELLING for phrase in best.values()) > 2:
            del best["roughness"]  # it mostly follows from the others
        yield from best.values()

    def _of_channel(self, k: int, c: int) -> dict[str, Phrase]:
        own, n_steps = self.labels == k, len(self.steps.names)
        side = "rough" if self.roughness.lead[k, c] > 0 else "smooth"
        found = {
            "roughness": Phrase(0.8 * abs(self.roughness.lead[k, c]), f"{side}er than the rest")
        }
        for name, measure, words, least in (
            ("level", self.level, "low middling high", LEAST_LEVEL),
            ("swings", self.size, "small middling large", LEAST_SWINGS),
        ):
            is_middling = abs(measure.lead[k, c]) < TELLING
            values = (
                quantiles(measure.values[:, c], [0.25, 0.75])
                if is_middling
                else measure.medians(k, c)
            )
            if not self.by_shape and np.ptp(values) > least * median(self.size.values[:, c]):
                found[name] = measure.phrase(k, c, name, words)
        straight = max(median(self.straightness[rows, c]) for rows in (own, ~own))
        if not self.detrended and straight > TREND_SHARE:
            found["trend"] = Phrase(abs(self.trend.lead[k, c]), _trend(*self.trend.medians(k, c)))
        # A period and a time of peak say more than other measures of the same strength.
        low, high, lead = densest_range(self.periods[:, c], own)
        if low and high < 1.3 * low:
            text = f"repeats every {self.steps.duration(np.sqrt(low * high))}"
            found["period"] = Phrase(2 * lead, text)
        low, high, lead = densest_range(self.peaks[:, c], own)
        is_inside = low > 0 and high < n_steps - 1
        if is_inside and high - low <= n_steps / 4 and (self.aligned or own.sum() >= 10):
            found["peak"] = Phrase(1.5 * lead, f"peaks {self.steps.at(int(low), int(high))}")
        found |= self._stretches(k, c)
        if self.by_shape and "peak" in found and found["peak"].strength >= TELLING:
            found.pop("high", None)  # with no values to give, it would say the same
        return found

    def _stretches(self, k: int, c: int) -> Iterator[tuple[str, Phrase]]:
        """Where the members lie furthest above and below the rest, unless they do all along."""
        leads = self.curves.lead[k].reshape(self.peaks.shape[1], -1)[c]
        n = max(np.sum(self.labels == k), 1)
        by_chance = 2.3 * np.sqrt(1 / n + 1 / max(len(self.labels) - n, 1))  # 4 standard errors
        least = np.clip(by_chance, TELLING, 0.99) if self.aligned else max(by_chance, PLAIN_STEP)
        for word, lead in (("high", leads), ("low", -leads)):
            top, is_weak = lead.argmax(), lead < 0.85 * lead.max()
            first = np.flatnonzero(np.r_[True, is_weak[:top]])[-1]
            last = top + np.r_[is_weak[top + 1 :], True].argmax()
            if lead[top] < least or np.mean(lead > 0.5 * lead[top]) > 0.7:
                continue
            text = f"{word} {self.steps.at(first * self.stride, last * self.stride)}"
            if not self.by_shape:
                columns = slice(c * len(lead) + first, c * len(lead) + last + 1)
                text += f" ({against(*self.curves.medians(k, columns))})"
            yield word, Phrase(0.95 * lead[top], text)


def _trend(own: float, rest: float) -> str:
    word = "rises" if own > 0 else "falls"
    if abs(own) < abs(rest) / 4:
        word = "little trend"
    elif own * rest > 0 and abs(rest) > abs(own) / 4 and abs(own / rest - 1) > 0.1:
        word += " more" if abs(own) > abs(rest) else " less"
    a, b = ("+" * (change > 0) + short_number(change) for change in (own, rest))
    return f"{word} ({a} from start to end, against {b})"


def _periods(z: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The period [n, C] of each centred series, in steps; NaN if it has no clear rhythm."""
    size = fft.next_fast_len(4 * z.shape[2])
    power = np.abs(fft.rfft(z.astype(np.float32), size)) ** 2
    top = power.argmax(axis=2)
    is_near = np.abs(np.arange(power.shape[2]) - top[..., None]) * lengths[..., None] <= size
    held, total, periods = (power * is_near).sum(axis=2), power.sum(axis=2), size / top.clip(1)
    is_clear = [(held > share * total) & (lengths >= n * periods) for share, n in RHYTHMS]
    return np.where(np.any(is_clear, axis=0), periods, np.nan)
