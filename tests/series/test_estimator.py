import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fuzzyext
from fuzzyext.series import data, learner
from fuzzyext.spectral.neighbors import own_neighbors
from tests.series.samples import quick, sines, waves

X, Y = waves(noise=0.8)


@pytest.fixture(scope="module", params=[{}, {"aligned": True}, {"preset": "paper"}], ids=str)
def model(request):
    return quick(3, **request.param).fit(X)


def same(a, b):
    np.testing.assert_allclose(a, b, atol=1e-4)


def test_predictions_on_the_training_data_are_the_fitted_ones(model):
    assert (model.predict(X) == model.labels_).all()
    same(model.predict_proba(X), model.memberships_)
    same(model.memberships_.sum(1), 1)
    same(model.transform(X), model.embedding_)
    same(model.score_samples(X), model.score_samples_)
    assert model.score(X) == pytest.approx(-model.objective_, rel=1e-3)


def test_a_series_is_judged_alone_and_in_any_form(model):
    new = waves(noise=0.8, seed=1)[0]
    ragged = [series[: 20 + i % 8] for i, series in enumerate(new)]
    expected = model.predict_proba(ragged)
    for width in (27, 90):
        padded = [np.pad(x, (0, width - len(x)), constant_values=np.nan) for x in ragged]
        same(model.predict_proba(np.array(padded)), expected)
    same(model.predict_proba(ragged[3:4]), expected[3:4])
    same(model.predict_proba(ragged[::-1] + [np.ones(500)])[:-1], expected[::-1])


def test_accepts_tensors_frames_and_memory_maps(model, tmp_path):
    np.save(tmp_path / "x.npy", X)
    forms = [
        torch.tensor(X, requires_grad=True),
        pd.DataFrame(X),
        pd.DataFrame(X).astype("Float64"),
        pd.Series(list(X)),
        X.tolist(),
        X[:, None],
        np.load(tmp_path / "x.npy", mmap_mode="r"),
    ]
    for form in forms:
        same(model.predict_proba(form), model.memberships_)


def test_missing_values_in_any_form(model):
    holes = np.ma.masked_greater(X, 1.5)
    expected = model.predict_proba(holes.filled(np.nan))
    same(model.predict_proba(holes), expected)
    same(model.predict_proba(pd.DataFrame(holes).astype("Float64")), expected)


def test_survives_saving_and_pickling(model, tmp_path):
    model.save(tmp_path / "model.fuzzyext")
    for copy in (fuzzyext.load(tmp_path / "model.fuzzyext"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict_proba(X) == model.predict_proba(X)).all()
        assert copy.history_ == model.history_


def test_the_first_format_still_opens():
    """The model has seen 12 series of 4 steps, half rising and half falling."""
    model = fuzzyext.load(Path(__file__).parents[1] / "models" / "series.fuzzyext")
    new = [[0, 1, 2, 3], [3, 2, np.nan, 0, 0], [1, 2, 1]]
    np.testing.assert_allclose(model.predict_proba(new)[:, 0], [0.0, 1.0, 1.0], atol=1e-3)
    np.testing.assert_allclose(model.score_samples(new), [-1.036, -1.086, -1.362], atol=1e-2)


def test_twins_give_the_same_memberships(model):
    with fuzzyext.use_twins():
        np.testing.assert_allclose(model.predict_proba(X), model.memberships_, atol=1e-3)


def test_fits_on_the_twins():
    with fuzzyext.use_twins():
        assert adjusted_rand_score(Y, quick(3, pretrain_steps=2).fit_predict(waves()[0])) == 1


def test_works_in_a_pipeline(device):
    pipeline = make_pipeline(FunctionTransformer(np.negative), clone(quick(3, device=device)))
    pipeline.fit(waves()[0])
    assert adjusted_rand_score(Y, pipeline.predict(waves(seed=1)[0])) == 1


def test_training_lowers_the_loss():
    loss = quick(3, pretrain_steps=100, joint_steps=0).fit(X[:, :32]).history_["loss"]
    assert np.mean(loss[-20:]) < 0.8 * np.mean(loss[:10])


def test_training_improves_the_learned_features():
    X, y = sines([9, 11, 13, 16], 40, steps=64, noise=1.2)

    def neighbours_agree(steps):
        model = quick(4, pretrain_steps=steps, joint_steps=0, random_kernels=False, aligned=False)
        nearest = own_neighbors(torch.tensor(model.fit(X).embedding_), 5).indices
        return (y[nearest] == y[:, None]).mean()

    assert neighbours_agree(150) > neighbours_agree(0) + 0.1


@pytest.mark.parametrize(("gain", "shift"), [(1e-9, 0), (1e12, 0), (1, 1e9)])
def test_units_do_not_matter(gain, shift):
    a, b = (quick(3, pretrain_steps=0, joint_steps=0).fit(x) for x in (X, gain * X + shift))
    same(a.embedding_ @ a.embedding_.T, b.embedding_ @ b.embedding_.T)
    # Rounding can flip a principal axis, and the cluster space's components are approximate and
    # start from those axes. Worst measured: 0.02. It can also renumber the clusters.
    together = [model.memberships_ @ model.memberships_.T for model in (a, b)]
    np.testing.assert_allclose(*together, atol=0.05)


@pytest.mark.parametrize(
    "switch",
    [
        {"third_view": False},
        {"mix": None},
        {"cluster_pairs": False},
        {"core_sets": False},
        {"alpha": 0},
        {"batch_size": 5},
        {"learning_rate": 1e-2},
        {"scale": "none"},
    ],
    ids=str,
)
def test_each_switch_changes_training(switch):
    settings = {"pretrain_steps": 0, "core_threshold": 0.5}
    plain, changed = (quick(3, **settings, **s).fit(X[:, :16]) for s in ({}, switch))
    assert plain.history_["loss"] != changed.history_["loss"]


def test_random_kernels_can_be_left_out():
    model = quick(3, random_kernels=False).fit(X)
    assert set(model.encoder_.projection.parts) == {"output", "blocks"}
    same(model.predict_proba(X), model.memberships_)


def test_long_series_train_on_excerpts_in_small_batches(monkeypatch):
    monkeypatch.setattr(learner, "STORED_VALUES", 100)
    monkeypatch.setattr(data, "BATCH_STEPS", 1000)
    long, y = waves((6, 6, 6), steps=400)
    assert adjusted_rand_score(y, quick(3).fit_predict(long)) == 1


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([], "empty"),
        (np.ones((4, 0)), "series 0 is empty"),
        (np.ones(9), r"got shape \(9,\)"),
        ([np.ones(5), np.full(5, np.nan)], "series 1 has no values"),
        ([np.ones(5), np.ones(5), np.array([1, np.inf])], "series 2 holds an infinite"),
        ([np.ones((2, 5)), np.ones((3, 5))], "series 1 has 3 channels"),
        (np.array([["a", "b"]] * 3), "real numbers"),
        (pd.DataFrame({"id": ["a", "b"], "x": [1, 2]}), "real numbers"),
        (np.broadcast_to(0.0, (2, 2_000_000)), "above the limit"),
        (np.ones((1, 9)), "n_samples=1 is fewer than n_clusters=2"),
    ],
)
def test_bad_input_names_its_cause(bad, message):
    with pytest.raises(ValueError, match=message):
        quick(2).fit(bad)


@pytest.mark.parametrize(
    "setting", [{"m": 1}, {"m": np.nan}, {"scale": "x"}, {"mix": 2}, {"joint_steps": -1}], ids=str
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=f"'{next(iter(setting))}'"):
        quick(2, **setting).fit(X)


def test_predict_checks_the_model_and_the_channels(model):
    with pytest.raises(NotFittedError):
        quick(2).predict(X)
    with pytest.raises(ValueError, match=r"\[1 channels, T\].*\[2 channels, 64\]"):
        model.predict(np.stack([X, X], 1))
