"""FuzzyCMeans on two gloo processes that talk over loopback."""

import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from fuzzyext import FuzzyCMeans
from tests.fcm.data import assert_same_fit
from tests.fcm.rank import FROM_EQUAL_CENTRES, LABELS, START, X


@pytest.fixture(scope="module")
def results(tmp_path_factory, pytestconfig):
    """Each scenario's pair of outcomes. Rank 1 is killed in the last one."""
    folder = tmp_path_factory.mktemp("ranks")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.fcm.rank", str(rank), folder],
            cwd=pytestconfig.rootpath,
            env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
        )
        for rank in range(2)
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, -signal.SIGKILL]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (pickle.loads((folder / f"results{rank}").read_bytes()) for rank in range(2))
    return {name: (first[name], second.get(name)) for name in first}


@pytest.mark.parametrize("name", FROM_EQUAL_CENTRES)
def test_shards_match_one_process(name, results):
    cut, settings, weights = FROM_EQUAL_CENTRES[name]
    alone = FuzzyCMeans(4, init=START, device="cpu", **settings).fit(X, sample_weight=weights)
    first, second = results[name]
    np.testing.assert_array_equal(first.cluster_centers_, second.cluster_centers_)
    np.testing.assert_allclose(first.cluster_centers_, alone.cluster_centers_, atol=1e-5)
    np.testing.assert_allclose(first.memberships_, alone.memberships_[:cut], atol=1e-5)
    np.testing.assert_allclose(second.memberships_, alone.memberships_[cut:], atol=1e-5)
    np.testing.assert_array_equal(first.cluster_sizes_, alone.cluster_sizes_)
    assert first.objective_ == second.objective_ == pytest.approx(alone.objective_, rel=1e-6)


def test_a_group_on_one_rank_alone_is_found(results):
    first, second = results["own starts"]
    np.testing.assert_array_equal(first.cluster_centers_, second.cluster_centers_)
    labels = np.r_[first.labels_, second.labels_]
    assert adjusted_rand_score(np.r_[LABELS[LABELS < 3], LABELS[LABELS == 3]], labels) == 1


def test_an_empty_first_rank_starts_from_the_others_rows(results):
    first, second = results["small"]
    assert first.memberships_.shape == (0, 3)
    assert adjusted_rand_score(LABELS[:90], first.predict(X[:90])) > 0.95
    np.testing.assert_array_equal(first.predict(X[:90]), second.labels_)


def test_all_ranks_resume_from_the_first_ranks_checkpoint(results):
    for pair in zip(results["saved"], results["resumed"], strict=True):
        assert_same_fit(*pair)


@pytest.mark.parametrize(
    "name, cause", [("NaN",) * 2, ("columns",) * 2, ("settings", "n_clusters")]
)
def test_bad_input_on_one_rank_raises_on_both(name, cause, results):
    assert all(isinstance(error, ValueError) and cause in str(error) for error in results[name])


def test_a_dying_rank_fails_the_other(results):
    assert isinstance(results["death"][0], RuntimeError)


def test_a_missing_process_group_is_named():
    with pytest.raises(RuntimeError, match="init_process_group"):
        FuzzyCMeans(2, distributed=True).fit(X)
