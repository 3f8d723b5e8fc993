"""An array with its channels last is put right or refused, and one that only looks so is spared."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fuzzyext.axes import channels_first, image_shape
from fuzzyext.images.inputs import Images
from fuzzyext.plot.samples import images_of
from fuzzyext.series.data import Series


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def values(X, n_channels=None):
    return Series(X, n_channels).batch(np.arange(len(X))).values.numpy()


@pytest.mark.parametrize("form", [np.asarray, list])
def test_one_channel_last_is_put_right(form):
    X = noise(6, 40, 1)
    assert_array_equal(values(form(X)), X.swapaxes(1, 2))


def test_the_axis_that_varies_is_time():
    X = [noise(9, 3), noise(7, 3)]
    assert Series(X).n_channels == 3 and Series(X).lengths.tolist() == [9, 7]
    assert Series([noise(30, 4), noise(30, 5)]).n_channels == 30


@pytest.mark.parametrize("shape", [(40, 3), (24, 12), (500, 32)])
def test_doubt_is_refused_until_it_is_settled(shape):
    X = noise(4, *shape)
    with pytest.raises(ValueError, match="swapaxes.*channels_first"):
        Series(X)
    for declared in (channels_first(X), list(channels_first(X))):
        assert_array_equal(values(declared), X)
    assert_array_equal(values(X, n_channels=shape[0]), X)
    assert_array_equal(values(X, n_channels=shape[1]), X.swapaxes(1, 2))


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (3, 40), (144, 62)])
def test_channels_first_is_spared(shape):
    assert_array_equal(values(noise(4, *shape)), noise(4, *shape))


def test_the_fitted_channels_settle_an_image():
    assert image_shape((8, 20, 30)) == (8, 20, 30) and image_shape((8, 20)) == (1, 8, 20)
    X = noise(2, 8, 20, 30)
    assert_array_equal(next(Images(X, n_channels=30).chunks()), X.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("shape", [(3, 6, 4), (6, 4, 3), (6, 4), (1, 6, 4)])
def test_pictures_have_the_axes_of_the_fit(shape):
    X = noise(2, *shape)
    assert images_of(X, [0])[0].shape == (*Images(X).size, 3) == (6, 4, 3)
