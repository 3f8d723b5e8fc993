"""Scientific images: wild pixels, missing ones, bands in their own units and bit depths."""

import warnings

import numpy as np
import pytest

from fuzzyext import DAFC
from fuzzyext.metrics import clustering_accuracy
from fuzzyext.shades import Shades
from tests.images.data import bars, colours, photos, quick

X, y = bars(48)
EACH = np.arange(48)
DOWN, ACROSS = np.random.default_rng(0).integers(0, 16, (2, 48))


def spoilt(value, where, dtype=np.float32, scale=1):
    images = X.astype(dtype) * scale
    images[where] = value
    return images[:, None]


def beside_a_band(level, spread):
    return np.stack([X / 255, np.random.default_rng(0).normal(level, spread, X.shape)], 1)


CASES = {
    "a hot pixel in each": spoilt(65535, (EACH, DOWN, ACROSS), np.uint16),
    "a -9999 corner in a third": spoilt(-9999, np.s_[::3, :5, :5]),
    "a NaN corner in a third": spoilt(np.nan, np.s_[::3, :5, :5]),
    "a band near 3,000": beside_a_band(3000, 50),
}
MORE = {
    "a warm pixel in each": spoilt(900, (EACH, DOWN, ACROSS), np.uint16),
    "a dead pixel in each": spoilt(-500, (EACH, DOWN, ACROSS)),
    "a -9999 border in all": spoilt(-9999, np.s_[:, :2], np.int16, 40),
    "a 65535 corner in a third": spoilt(65535, np.s_[::3, :5, :5], np.uint16, 20),
    "netCDF's fill value in all": spoilt(9.96921e36, np.s_[:, :2]),
    "the lowest float": spoilt(np.finfo("f").min, np.s_[::2, :2]),
}


@pytest.mark.filterwarnings("ignore:pixels of")
@pytest.mark.parametrize("case", CASES)
def test_the_bars_are_still_found(case):
    model = DAFC(2, pretrain_steps=60, joint_steps=4, random_state=0).fit(CASES[case])
    assert clustering_accuracy(y, model.labels_) == 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert np.array_equal(model.predict(CASES[case]), model.labels_)


@pytest.mark.parametrize("case", CASES | MORE)
def test_sound_pixels_keep_their_shades(case):
    images = (CASES | MORE)[case]
    errors = abs(Shades.measure(images)(images)[:, 0] - X / X.max())
    assert np.quantile(errors, 0.8) < 0.02


def test_a_fill_value_is_named_and_takes_the_shade_of_the_background():
    images = MORE["a 65535 corner in a third"]
    with pytest.warns(UserWarning, match="pixels of 65535 .* missing"):
        quick(pretrain_steps=0).fit(images)
    assert Shades.measure(images)(images)[::3, 0, :5, :5].max() < 0.2


def test_content_that_looks_wild_is_spared():
    saturated = np.where(X > 100, 65535, X.astype(np.uint16))[:, None]
    shades = Shades.measure(saturated)
    assert not shades.fills and (shades(saturated)[:, 0][X > 100] == 1).all()

    stars = np.random.default_rng(0).normal(100, 1, (8, 1, 64, 64))
    stars[..., 30:32, 30:32] = 5000
    shown = Shades.measure(stars)(stars)
    assert shown[..., 30, 30].min() == 1 and shown[..., :30, :].max() < 0.6

    dots = np.eye(64).reshape(64, 1, 8, 8)
    assert np.array_equal(Shades.measure(dots)(dots), dots)


@pytest.mark.parametrize(
    "images", [photos()[0] * np.uint16(257), colours()[0] // np.uint8([1, 1, 9])]
)
def test_ordinary_rgb_keeps_one_scale(images):
    assert len(Shades.measure(images.transpose(0, 3, 1, 2)).low) == 1


def test_a_backbone_gets_the_nominal_range_if_there_is_one():
    def nominal(images):
        shades = Shades.measure(images[:, None]).nominal()
        return shades.low + shades.high

    assert nominal(X // 8) == [0, 255] and nominal(X / 255) == [0, 1]
    assert nominal(X * np.uint16(16)) == [0, 4095] and nominal(X + 3000.0) == [3000, 3239]


def test_another_bit_depth_is_refused():
    deep = X * np.uint16(257)
    on_bytes, on_deep = quick().fit(X), quick().fit(deep)
    for model, images in [(on_bytes, deep), (on_bytes, deep[:1]), (on_deep, X), (on_deep, X / 255)]:
        with pytest.raises(ValueError, match="same bit depth"):
            model.predict(images)
    for model, images in [(on_bytes, X.astype(np.uint16)), (on_deep, deep.astype(float))]:
        assert np.array_equal(model.predict(images), model.labels_)
    with pytest.warns(UserWarning, match="same bit depth"):
        on_deep.predict(X.astype(np.uint16))
    assert np.isfinite(on_deep.score_samples(deep[:1] // 100)).all()


def test_grey_images_saved_as_rgb_fit_as_the_grey_ones_do():
    rgb = X[..., None].repeat(3, 3)
    model = quick().fit(rgb)
    assert np.array_equal(model.memberships_, quick().fit(X).memberships_)
    assert model.reconstruct(rgb).shape == rgb.shape
