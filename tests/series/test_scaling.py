import numpy as np
import pytest
import torch

from fuzzyext.series import gaps
from fuzzyext.series.channels import channel_gains
from fuzzyext.series.data import Series
from fuzzyext.series.scaling import CPU, fit_scaling
from tests.series.samples import sines

X = sines([10, 20], 20)[0]


def scaled(X, scale="dataset", detrend=False):
    data = Series(X)
    rows = np.arange(len(data))
    return fit_scaling(data, rows, scale, detrend, 0)(data.batch(rows), CPU).batch.values.numpy()


@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
def test_a_channel_is_standardised_over_all_series(unit):
    np.testing.assert_allclose(scaled((X + 3) * unit)[:, 0], (X - X.mean()) / X.std(), atol=1e-5)


def test_each_series_by_itself_and_without_its_trend():
    factors = np.arange(1, 41)[:, None]
    slopes = factors * (np.arange(100) - 49.5)
    np.testing.assert_allclose(scaled(X * factors, "series"), scaled(X, "series"), atol=1e-5)
    np.testing.assert_allclose(scaled(X + slopes, "none", True), scaled(X, "none", True), atol=1e-5)


def test_a_wild_value_is_tamed_and_moves_no_other_series():
    wild = X.copy()
    wild[0, 5] = 1e30
    assert 5 < scaled(wild).max() < 100
    np.testing.assert_allclose(scaled(wild)[1:], scaled(X[1:]), atol=1e-5)


def test_a_gap_is_bridged_or_takes_the_series_own_pattern():
    whole = torch.sin(torch.arange(100.0).double() * torch.pi / 10).view(1, 1, 100)
    x = whole.index_fill(2, torch.arange(30, 60), torch.nan)
    torch.testing.assert_close(gaps.borrowed(x, torch.ones(1, 1, 100, dtype=torch.bool)), whole)
    assert gaps.bridged(x)[0, 0, 29:61].diff(n=2).abs().max() < 1e-12


def test_only_noise_beside_signal_is_turned_down():
    noise = np.random.default_rng(0).normal(size=(40, 3, 100))

    def gains(X):
        return channel_gains(Series(X).batch(np.arange(40))).flatten().tolist()

    assert gains(noise) == [1, 1, 1]
    noise[:, 0], noise[::2, 1, 20] = X, 6
    assert gains(noise) == [1, 1, pytest.approx(0.03)]
