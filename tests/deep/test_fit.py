"""The shared training loop, through FCACC."""

import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from fuzzyext.deep import estimator
from fuzzyext.deep.learner import Plan
from fuzzyext.deep.optimizer import Optimizer
from tests.series.samples import quick, waves

X = waves(steps=24, noise=0.5)[0]
STEPS = {"pretrain_steps": 60, "joint_steps": 110}


@pytest.fixture(scope="module")
def unbroken():
    return quick(3, **STEPS).fit(X)


def assert_identical(a, b):
    assert (a.memberships_ == b.memberships_).all() and a.history_ == b.history_


def stop_at(step):
    def callback(progress):
        if progress.step >= step:
            raise KeyboardInterrupt

    return callback


def test_one_seed_gives_one_result_in_any_thread(device):
    with ThreadPoolExecutor(2) as pool:
        a, b, other = pool.map(lambda s: quick(3, random_state=s, device=device).fit(X), [0, 0, 1])
    assert_identical(a, b)
    assert a.history_["loss"] != other.history_["loss"]


def test_fit_leaves_global_state_and_its_input_alone():
    def state():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return generators, random.getstate(), torch.is_grad_enabled(), X.tolist()

    before = state()
    quick(3, random_state=None).fit(X).predict(X)
    assert state() == before


def test_fit_ignores_the_callers_modes():
    with torch.inference_mode(), torch.autocast("cpu"):
        inside = quick(3).fit(X)
    assert_identical(inside, quick(3).fit(X))


def test_a_callback_sees_progress_and_changes_nothing(unbroken):
    seen = []
    watched = quick(3, **STEPS, callback=lambda p: seen.append((p.step, p.stage, p.labels())))
    assert_identical(watched.fit(X), unbroken)
    assert [step[:2] for step in seen[:2]] == [(50, "pretrain"), (60, "pretrain")]
    assert seen[-1][:2] == (170, "joint") and (seen[-1][2] == unbroken.labels_).all()


@pytest.mark.parametrize("step", [50, 60, 110, 170])
def test_an_interrupted_fit_resumes(unbroken, tmp_path, monkeypatch, step):
    monkeypatch.setattr("fuzzyext.checkpoint.Checkpoint.is_due", lambda self: True)
    model = quick(3, **STEPS, checkpoint=tmp_path / "state", callback=stop_at(step))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)
    steps = []
    assert_identical(model.set_params(callback=lambda p: steps.append(p.step)).fit(X), unbroken)
    assert all(later > step for later in steps)


def test_a_killed_process_resumes(unbroken, tmp_path):
    program = f"""
import os, torch
from tests.deep.test_fit import STEPS, X, quick
torch.set_num_threads({torch.get_num_threads()})
kill = lambda progress: progress.stage == "joint" and os.kill(os.getpid(), 9)
quick(3, **STEPS, checkpoint={str(tmp_path / "state")!r}, callback=kill).fit(X)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    steps = []
    resumed = quick(3, **STEPS, checkpoint=tmp_path / "state", callback=steps.append).fit(X)
    assert_identical(resumed, unbroken)
    assert steps[0].step > 60


def test_a_checkpoint_of_another_fit_is_refused(tmp_path):
    quick(3, checkpoint=tmp_path / "state").fit(X)
    with pytest.raises(ValueError, match=r"other data or settings \(data\)"):
        quick(3, checkpoint=tmp_path / "state").fit(X + 1e-6)
    with pytest.raises(ValueError, match=r"other data or settings \(mix\)"):
        quick(3, checkpoint=tmp_path / "state", mix=0.3).fit(X)


def test_a_diverging_refit_raises_and_keeps_the_model():
    model = quick(3).fit(X)
    before = model.predict_proba(X)
    with pytest.raises(FloatingPointError, match="not finite"):
        model.set_params(learning_rate=1e12).fit(X)
    assert (model.predict_proba(X) == before).all()


def test_rows_outside_the_sample_are_labelled_too(monkeypatch):
    monkeypatch.setattr(estimator, "SAMPLE_SIZE", 60)
    many, y = waves((60, 60, 60))
    model = quick(3).fit(many)
    assert adjusted_rand_score(y, model.labels_) == 1
    embedding = model.transform(many[model.embedding_rows_])
    np.testing.assert_allclose(embedding, model.embedding_, atol=1e-4)


@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.RMSprop])
def test_optimizer_matches_torch(kind):
    generator = torch.Generator().manual_seed(0)
    ours = torch.randn(5, 3, generator=generator)
    theirs = ours.clone()
    plan = Plan(0, 0, 0, torch.empty(0), weight_decay=0, rmsprop=kind is torch.optim.RMSprop)
    optimizer, expected = Optimizer([ours], plan), kind([theirs], lr=0.01, weight_decay=0)
    for grad in torch.randn(4, 3, 5, generator=generator).mT:
        optimizer.step((grad,), torch.tensor(0.01))
        theirs.grad = grad.contiguous()
        expected.step()
    torch.testing.assert_close(ours, theirs)
