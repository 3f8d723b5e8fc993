"""Interrupted fits."""

import copy
import signal
import subprocess
import sys

import numpy as np
import pytest

from fuzzyext import FuzzyCMeans
from fuzzyext.fcm import resume
from fuzzyext.fcm.rows import Rows
from fuzzyext.modelfile import container
from tests.fcm.data import assert_same_fit, blobs

X = blobs([3000] * 3, spread=2)[0]
SETTINGS = {"n_clusters": [3, 4], "tol": 0, "max_iter": 12, "random_state": 0, "device": "cpu"}

KILLED_FIT = f"""
import os, signal, sys
import numpy as np
from fuzzyext import FuzzyCMeans
from fuzzyext.fcm import resume

save = resume.SavedRun.save

def save_then_die(self, run, k_scores):
    save(self, run, k_scores)
    if len(run.history) == 5:
        os.kill(os.getpid(), signal.SIGKILL)

resume.SavedRun.save, resume.Checkpoint.is_due = save_then_die, lambda _: True
FuzzyCMeans(checkpoint=sys.argv[2], **{SETTINGS}).fit(np.load(sys.argv[1]))
"""


def watch_steps(monkeypatch, action):
    """Call ``action`` with the count of passes over the whole table, before each of them."""
    step, passes = Rows.step, []

    def counted(self, centers, m):
        if len(self) == len(X):
            passes.append(m)
            action(len(passes))
        return step(self, centers, m)

    monkeypatch.setattr(Rows, "step", counted)
    return passes


def press_ctrl_c(count):
    if count == 4:
        signal.raise_signal(signal.SIGINT)


@pytest.fixture
def ctrl_c_works():
    """A shell leaves SIGINT ignored in its background jobs."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_killed_fit_resumes_to_the_unbroken_result(tmp_path, monkeypatch):
    path = tmp_path / "fit.checkpoint"
    np.save(tmp_path / "X.npy", X)
    command = [sys.executable, "-c", KILLED_FIT, tmp_path / "X.npy", path]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    unbroken = FuzzyCMeans(**SETTINGS).fit(X)

    passes = watch_steps(monkeypatch, lambda _: None)
    resumed = FuzzyCMeans(checkpoint=path, **SETTINGS).fit(X)
    assert_same_fit(unbroken, resumed)
    assert resumed.k_scores_ == unbroken.k_scores_
    assert len(passes) == 1 + 12 - 5
    assert_same_fit(unbroken, resumed.fit(X))
    assert len(passes) == 1 + 12 - 5


def test_ctrl_c_keeps_the_old_model_and_the_progress(ctrl_c_works, tmp_path, monkeypatch):
    model = FuzzyCMeans(2, random_state=0).fit(X[:50, :2])
    before = copy.deepcopy(model)
    monkeypatch.setattr(resume.Checkpoint, "is_due", lambda _: True)
    watch_steps(monkeypatch, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(checkpoint=tmp_path / "fit", **SETTINGS).fit(X)
    assert_same_fit(before, model)
    np.testing.assert_array_equal(model.predict(X[:50, :2]), before.labels_)
    assert len(container.read(tmp_path / "fit")[0]["state"]["run"]["history"]) == 2
    assert_same_fit(model.fit(X), FuzzyCMeans(**SETTINGS).fit(X))


def test_a_failed_refit_leaves_the_model_as_it_was():
    model = FuzzyCMeans(3, random_state=0).fit(X[:50])
    before = dict(vars(model))
    with pytest.raises(ValueError, match="n_samples=2"):
        model.fit(X[:2, :1])
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def test_a_checkpoint_from_another_fit_is_refused(tmp_path):
    path, data = tmp_path / "fit", X[:100]
    FuzzyCMeans(3, checkpoint=path).fit(data)
    saved = path.read_bytes()
    changed = data.copy()
    changed[57, 2] += 1e-9
    for settings, table, weights, cause in [
        ({}, changed, None, "data"),
        ({}, data, np.arange(100), "data"),
        ({"m": 1.5}, data, None, "m"),
        ({"n_clusters": 4}, data, None, "n_clusters"),
        ({"random_state": 1}, data, None, "random_state"),
    ]:
        with pytest.raises(ValueError, match=rf"other data or settings \({cause}\)"):
            FuzzyCMeans(3, checkpoint=path).set_params(**settings).fit(table, None, weights)
    assert path.read_bytes() == saved


def test_a_bad_checkpoint_path_is_found_before_the_work(tmp_path):
    with pytest.raises(OSError, match="missing or not writable"):
        FuzzyCMeans(3, checkpoint=tmp_path / "absent" / "fit").fit(X)
    FuzzyCMeans(3).fit(X[:50]).save(tmp_path / "model")
    with pytest.raises(ValueError, match="not a checkpoint"):
        FuzzyCMeans(3, checkpoint=tmp_path / "model").fit(X)
