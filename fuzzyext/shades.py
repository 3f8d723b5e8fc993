"""From pixels in any units to shades between black and white. Nothing here imports torch.

The readers and the estimator both convert here. An image is an array [C, H, W].
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

PHOTO_BACKBONE = "vit_small_patch14_dinov2.lvd142m"
LUMA = (0.299, 0.587, 0.114)
PROBE_SIDE = 128  # images are measured at about this size
TRIMMED = 0.02  # of an image's pixels, at each end of its typical range
REACH = 2  # black and white lie at most this many typical ranges beyond the typical range
SMALLEST_FILL = 999  # in magnitude: -999, -9999, 65535 and the like
CERTAIN_FILL = 1e9
SHARED_SPAN = 1 / 4  # bands share a scale if each covers this much of it
BRIGHTEST, DARKEST = 3, 1 / 12  # images whose peaks lie beyond these shades are in other units
JUDGED = 16  # images that it takes to tell other units from odd images

SMALLEST_PHOTO = 24
GREY_TOLERANCE = 0.03
SMOOTH, SECOND_COLOUR = 0.5, 0.003  # shares of an image's variance
# The spread of a photo's light or dark pixels, as a share of the gap between them. The soft edges
# of strokes add about EDGES / side.
MANY_TONES, EDGES = 0.12, 4

Kind = Literal["uint8", "integer", "float"]


class Shades(NamedTuple):
    """Black and white in the units of some images: once for all bands, or once for each."""

    low: list[float]
    high: list[float]
    fills: list[float]  # values that stand for "no data", as NaN does
    kind: Kind

    @classmethod
    def measure(cls, images: Sequence[np.ndarray]) -> "Shades":
        """Take the range from statistics that a few wild pixels or images cannot move."""
        kind, bands = kind_of(images), max(map(len, images))
        images = [thinned(image).astype(np.float64) for image in images]
        fills = _fills(images) if kind != "uint8" else []
        ends = np.stack([np.broadcast_to(_ends(image, fills), (4, 2, bands)) for image in images])
        low, high = _range(ends)
        spans = (high - low)[high > low]
        if (kind, bands) == ("uint8", 3) or (spans >= SHARED_SPAN * np.ptp([low, high])).all():
            # A constant band must not stretch the scale of the others.
            used = high > low if len(spans) and kind != "uint8" else slice(None)
            low, high = low[used].min(keepdims=True), high[used].max(keepdims=True)
        high = np.where(high > low, high, low + np.maximum(abs(low), 1))
        return cls(low.tolist(), high.tolist(), fills, kind)

    def nominal(self) -> "Shades":
        """The same from 0 to 1, or over all the bits in use, if the images are made for that."""
        low, high = self.low[0], self.high[0]
        white = 1 if high <= 1 else 2 ** max(math.ceil(math.log2(high + 1)), 8) - 1
        if self.kind == "uint8":
            white = 255
        elif len(self.low) > 1 or low < 0 or high - low < SHARED_SPAN * white:
            return self
        return self._replace(low=[0.0], high=[float(white)])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Images [..., C, H, W] as float32 from 0 to 1. Missing pixels take their band's median."""
        return self._scaled(x).clip(0, 1).astype(np.float32, copy=False)

    def bytes(self, x: np.ndarray) -> np.ndarray:
        """The same as uint8."""
        return (255 * self(x)).round().astype(np.uint8)

    def check(self, images: Sequence[np.ndarray]) -> None:
        """Refuse images of another type whose values do not fit this scale. If the type is the
        same, they may only be odd: then warn, unless they are few."""
        kind = kind_of(images)
        if kind == self.kind and (kind == "uint8" or len(images) < JUDGED):
            return
        images = images[:: max(len(images) // JUDGED, 1)]
        scaled = (self._scaled(thinned(image)) for image in images)
        ends = [_ends(x, [])[:, 1].max(1) for x in scaled if x.max() > x.min()]
        _, trimmed, _, highest = np.median(ends, 0) if ends else np.ones(4)
        if trimmed < BRIGHTEST and highest > DARKEST:
            return
        own = Shades.measure(images)
        misfit = (
            f"these {own.kind} images run from {min(own.low):g} to {max(own.high):g}, but the "
            f"model was fitted on {self.kind} images from {min(self.low):g} to {max(self.high):g}: "
            "convert them to the same bit depth or units"
        )
        if kind != self.kind:
            raise ValueError(misfit)
        warnings.warn(misfit, stacklevel=5)

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        if len(self.low) not in (1, x.shape[-3]):
            raise ValueError(f"the images should have {len(self.low)} bands, not {x.shape[-3]}")
        is_bytes = x.dtype == np.uint8
        x = x.astype(np.result_type(x, np.float32))
        x = x if is_bytes else _filled(x, self.fills)
        low, high = np.array([self.low, self.high], x.dtype)[..., None, None]
        # Bytes and floats from 0 to 1 are two ways to write one image.
        if is_bytes and self.kind == "float" and high.max() <= 1:
            x /= 255
        elif self.kind == "uint8" and not is_bytes and high.max() > 1:
            x = np.where(x.max((-3, -2, -1), keepdims=True) <= 1, x * 255, x)
        x -= low
        with np.errstate(over="ignore"):
            x /= high - low
        return x


def kind_of(images: Sequence[np.ndarray]) -> Kind:
    if all(image.dtype == np.uint8 for image in images):
        return "uint8"
    return "integer" if all(image.dtype.kind in "iu" for image in images) else "float"


def thinned(image: np.ndarray) -> np.ndarray:
    """Evenly spaced pixels of a large image."""
    down, across = (max(side // PROBE_SIDE, 1) for side in image.shape[1:])
    return image[:, ::down, ::across]


def plain(picture: Any) -> Any:
    """A PIL image in the mode L, RGB, I or F. Where it is transparent, it lies on white."""
    from PIL import Image

    if picture.mode.startswith(("I", "F")):
        return picture if picture.mode == "F" else picture.convert("I")
    if not picture.has_transparency_data:
        return picture.convert("L" if picture.mode in ("1", "L") else "RGB")
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")


def with_channels(x: np.ndarray, channels: int) -> np.ndarray:
    """Convert shades [..., C, H, W] between grey and RGB."""
    if (x.shape[-3], channels) == (3, 1):
        return np.einsum("c,...chw->...hw", np.array(LUMA, np.float32), x)[..., None, :, :]
    return x.repeat(3, -3) if (x.shape[-3], channels) == (1, 3) else x


def are_grey(images: Sequence[np.ndarray], shades: Shades) -> bool:
    """Whether these are grey, though they may be stored as RGB."""
    return len(shades.low) == 1 and all(
        len(x) in (1, 3) and np.ptp(shades(thinned(x)), axis=0).max() < GREY_TOLERANCE
        for x in images
    )


def are_photos(images: Sequence[np.ndarray], shades: Shades) -> bool:
    """Whether a third or more of these look like colour photos."""
    count = sum(len(x) == 3 and _is_photo(shades(thinned(x))) for x in images)
    return len(shades.low) == 1 and 3 * count >= len(images)


def _is_photo(x: np.ndarray) -> bool:
    """Unlike noise a photo is smooth, and unlike ink on paper it has many tones and colours."""
    if min(x.shape[1:]) < SMALLEST_PHOTO:
        return False
    x = x - x.mean((1, 2), keepdims=True)
    # Noise drops out of the covariance between neighbouring pixels.
    covariance = x[:, :, 1:].reshape(3, -1) @ x[:, :, :-1].reshape(3, -1).T
    _, second, first = np.linalg.eigvalsh((covariance + covariance.T) / 2)
    variance, tones = np.square(x).sum(), with_channels(x, 1)
    if not (first > SMOOTH * variance and second > SECOND_COLOUR * variance and np.ptp(tones)):
        return False
    is_light = tones > (tones.min() + tones.max()) / 2
    light, dark = tones[is_light], tones[~is_light]
    spread = max(light.std(), dark.std()) / (light.mean() - dark.mean())
    return bool(spread > MANY_TONES + EDGES / min(x.shape[1:]))


def _filled(x: np.ndarray, fills: list[float]) -> np.ndarray:
    """Float images with each missing pixel at the median of its band, or 0 in an empty band."""
    missing = np.isnan(x) | np.isin(x, fills) if fills else np.isnan(x)
    if not missing.any():
        return x
    ordered = np.sort(np.where(missing, np.nan, x).reshape(*x.shape[:-2], -1))
    middle = np.maximum((~missing).sum((-2, -1)) - 1, 0) // 2
    medians = np.nan_to_num(np.take_along_axis(ordered, middle[..., None], -1))
    return np.where(missing, medians[..., None], x)


def _ends(image: np.ndarray, fills: list[float]) -> np.ndarray:
    """Four pairs [4, 2, C] of a low and a high value in each band: the median twice, the ends
    after trimming, the ends that two adjacent pixels reach, and the extremes."""
    x = _filled(image, fills)
    values = np.sort(x.reshape(len(x), -1)).T
    middle, cut = len(values) // 2, int(TRIMMED * len(values))
    x = np.pad(x, [(0, 0), (0, int(x.shape[1] == 1)), (0, int(x.shape[2] == 1))], mode="edge")
    pairs = (x[:, :, 1:], x[:, :, :-1]), (x[:, 1:], x[:, :-1])
    low = np.minimum(*(np.maximum(*pair).min((1, 2)) for pair in pairs))
    high = np.maximum(*(np.minimum(*pair).max((1, 2)) for pair in pairs))
    return np.array([values[[middle] * 2], values[[cut, -1 - cut]], [low, high], values[[0, -1]]])


def _range(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Black and white [C] from the ends [n, 4, 2, C] of n images."""
    medians, trimmed, paired, extremes = ends.swapaxes(0, 1)
    typical = np.median(trimmed, 0)
    # Images that are flat but differ from each other have a range too.
    levels = np.ptp(np.quantile(medians[:, 0], [0.02, 0.98], 0), 0)
    reach = REACH * (typical[1] - typical[0] + levels)
    found = [np.array([x[:, 0].min(0), x[:, 1].max(0)]) for x in (paired, extremes)]
    bounded = found[0].clip(typical[0] - reach, typical[1] + reach)
    low, high = np.where(reach > 0, bounded, np.where(np.ptp(found[0], 0) > 0, *found))
    return low, high


def _fills(images: list[np.ndarray]) -> list[float]:
    """The lowest and the highest value, if it is large, repeated, and far from all others.

    A high one that most images hold is saturation, unless no sensor could give it.
    """
    values = np.concatenate([image.ravel() for image in images])
    values = values[~np.isnan(values)]
    lowest, highest = values.min(initial=0), values.max(initial=0)
    others = values[(values > lowest) & (values < highest)]
    if len(others) < len(values) / 4:
        return []
    span, fills = np.ptp(np.quantile(others, [TRIMMED, 1 - TRIMMED])), []
    if lowest <= -SMALLEST_FILL and others.min() - lowest > span / 2 > 0:
        fills.append(float(lowest))
    is_rare = 2 * sum((image == highest).any() for image in images) < len(images)
    if (
        highest >= (SMALLEST_FILL if is_rare else CERTAIN_FILL)
        and highest - others.max() > span > 0
    ):
        fills.append(float(highest))
    return [fill for fill in fills if (values == fill).sum() > 1]
