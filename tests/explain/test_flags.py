import numpy as np
import pandas as pd
import pytest
import torch

from fuzzyext.explain import flags
from fuzzyext.readers import Samples


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("form", [np.asarray, list, pd.DataFrame, torch.tensor])
def test_sparse_and_constant_series_are_flagged(form):
    X = noise(20, 55)
    X[0, np.arange(55) != 40] = np.nan
    X[1, 1:] = np.nan
    X[2, np.arange(55) % 9 > 0] = np.nan
    X[3] = 7.25
    X[4], X[4, 10:20] = 0, np.nan
    assert flags(form(X)).tolist() == ["sparse"] * 3 + ["constant"] * 2 + [""] * 15


def test_look_alikes_are_spared():
    X = noise(20, 2, 60)
    X[0, :, 10:40] = np.nan  # a long gap
    X[1, :, 8:] = np.nan  # a short series
    X[2], X[2, 0, 30] = 0, 5  # one spike
    X[3] *= 1e-30
    X[4] = 1e6 + 1e-3 * X[4]
    X[5, 0] = 1  # one channel of two is stuck
    X[6, 1] = np.nan
    assert not flags(X).any() and not flags(X.swapaxes(1, 2), n_channels=2).any()


def test_sparse_is_relative_to_the_other_series():
    X = np.where(np.random.default_rng(1).random((30, 200)) < 0.15, noise(30, 200), np.nan)
    assert not flags(X).any() and not flags(noise(9, 2)).any()


def test_an_early_end_is_missing_data_only_on_a_shared_clock():
    X = [*noise(9, 60), noise(8)]
    assert flags(Samples(X, range(10)))[-1] == ""
    assert flags(Samples(X, range(10), shared_clock=True))[-1] == "sparse"
