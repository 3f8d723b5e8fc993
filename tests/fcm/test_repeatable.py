"""One seed gives one result, and a fit disturbs nothing around it."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import torch

from fuzzyext import FuzzyCMeans
from tests.fcm.data import assert_same_fit, blobs

X = blobs([3000] * 3, spread=2, dtype=np.float32)[0]


@pytest.fixture
def several_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_twenty_fits_are_identical(several_threads, device):
    model = FuzzyCMeans(3, n_init=2, max_iter=3, device=device, random_state=0)
    first = pickle.loads(pickle.dumps(model.fit(X)))
    for _ in range(19):
        assert_same_fit(first, model.fit(X))


def test_fits_in_threads_do_not_disturb_each_other(device):
    def fit(seed):
        return FuzzyCMeans(4, device=device, random_state=seed).fit(X[:2000])

    alone = [fit(seed) for seed in range(4)]
    assert not np.array_equal(alone[0].cluster_centers_, alone[1].cluster_centers_)
    with ThreadPoolExecutor(4) as pool:
        for pair in zip(alone, pool.map(fit, range(4)), strict=True):
            assert_same_fit(*pair)


def test_fits_under_joblib_agree():
    jobs = [joblib.delayed(FuzzyCMeans(3, random_state=0).fit)(X) for _ in range(2)]
    assert_same_fit(*joblib.Parallel(n_jobs=2, max_nbytes=0)(jobs))


@pytest.mark.parametrize("random_state", [None, 0])
def test_no_global_state_changes(random_state, device):
    def state():
        generators = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
        flags = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()
        return pickle.dumps((generators, flags, np.geterr()))

    before = state()
    FuzzyCMeans([2, 3], device=device, random_state=random_state).fit(X).predict(X)
    assert state() == before


def test_the_callers_torch_modes_do_not_change_a_fit(device):
    def fit():
        return FuzzyCMeans([2, 3], device=device, random_state=0).fit(X[:500])

    plain = fit()
    for mode in (torch.inference_mode(), torch.autocast(device.type, torch.bfloat16)):
        with mode:
            assert_same_fit(plain, fit())
