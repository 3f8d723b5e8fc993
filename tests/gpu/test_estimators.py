"""The three estimators on the pretend GPU."""

import contextlib
import pickle

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

import fuzzyext
from fuzzyext import FCACC, FuzzyCMeans, backend, ops
from fuzzyext.deep import replay
from tests.fcm.data import blobs
from tests.images import data as images
from tests.pretend_gpu import PretendGPU
from tests.series import samples as series

pytestmark = pytest.mark.filterwarnings("error:training is slower", "ignore:the saved model gives")

# Each stage outlasts the warm-up, and so is captured.
STEPS = {"pretrain_steps": 5, "joint_steps": 10}
IMAGE_STEPS = {"pretrain_steps": 5, "joint_steps": 1}
VECTORS, SERIES = blobs((30, 30, 30)), series.waves((8, 8, 8), steps=24, noise=0.05)
IMAGES = images.colours(height=8, width=8)
BACKBONE = torch.nn.Sequential(torch.nn.AvgPool2d(4), torch.nn.Flatten())

MODELS = {
    "vectors": lambda **more: (FuzzyCMeans(3, random_state=0, **more), *VECTORS),
    "series": lambda **more: (series.quick(3, **STEPS | more), *SERIES),
    "fast": lambda **more: (FCACC(3, preset="fast", random_state=0, **more), *SERIES),
    "images": lambda **more: (images.quick(3, **IMAGE_STEPS | more), *IMAGES),
}
ESTIMATORS = ["vectors", "series", "images"]


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_on_a_device_tensor_predicts_and_moves_to_the_cpu(name, tmp_path):
    model, X, y = MODELS[name]()
    with PretendGPU() as gpu:
        model.fit(torch.tensor(X).cuda())
        assert gpu.waits and adjusted_rand_score(y, model.labels_) == 1
        assert (model.predict(X) == model.labels_).all() and np.isfinite(model.score(X))
        assert len(model.transform(X)) == len(model.score_samples(X)) == len(X)
        model.save(tmp_path / "model")
        pickled = pickle.dumps(model)
    for moved in fuzzyext.load(tmp_path / "model"), pickle.loads(pickled):
        np.testing.assert_allclose(moved.predict_proba(X), model.memberships_, atol=0.02)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("vectors", {"n_clusters": range(2, 5), "standardize": True}),
        ("vectors", {"init": VECTORS[0][:3], "m": 2.0}),
        ("fast", {"n_clusters": range(2, 5), "aligned": True, "scale": "series"}),
        ("series", {"preset": "paper", "joint_steps": 1}),
        ("images", {"preset": "paper"}),
        ("images", {"backbone": BACKBONE}),
    ],
)
def test_other_settings_run(gpu, name, settings):
    model, X, _ = MODELS[name]()
    assert np.isfinite(model.set_params(**settings).fit(X).memberships_).all()
    assert len(gpu.graphs) == (name in ("series", "images"))


@pytest.mark.parametrize("name", ["vectors", "fast"])
def test_a_model_is_judged_and_steered(gpu, name):
    model, X, y = MODELS[name]()
    assert model.fit(X).structure(X).stability.min() > 0.7
    steered = model.recluster(X, known={int(row): y[row] for row in model.suggest(X, 6)})
    assert adjusted_rand_score(y, steered.labels_) == 1


def test_weights_gaps_and_lengths_reach_the_device(gpu):
    model, X, y = MODELS["vectors"]()
    model.fit(X, sample_weight=torch.linspace(0.5, 2, len(X)).cuda())
    assert adjusted_rand_score(y, model.labels_) == 1
    model, X, _ = MODELS["series"](joint_steps=1)
    ragged = [torch.tensor(np.stack([x, -x])[:, i % 5 :]).cuda() for i, x in enumerate(X)]
    ragged[0][0, 5:8] = torch.nan
    assert np.isfinite(model.fit(ragged).memberships_).all()


@pytest.mark.parametrize(
    ("name", "settings", "mode"),
    [
        ("series", {}, contextlib.nullcontext),
        ("series", {"pretrain_steps": 5, "joint_steps": 0}, fuzzyext.use_twins),
        ("images", {"pretrain_steps": 0, "joint_steps": 17}, contextlib.nullcontext),
    ],
)
def test_replayed_steps_equal_eager_ones(gpu, monkeypatch, name, settings, mode):
    model, X, _ = MODELS[name](**settings)
    with mode():
        replayed = model.fit(X).history_
        assert sum(graph.replays for graph in gpu.graphs) >= 2 and gpu.streams == 1
        monkeypatch.setattr(replay, "WARM_UP_CALLS", 99)
        assert model.fit(X).history_ == replayed


def test_a_fit_asks_for_few_ops_and_waits(gpu):
    model, X, _ = MODELS["series"]()
    model.fit(X)
    assert 0 < max(len(graph.calls) for graph in gpu.graphs) <= 40 and len(gpu.waits) < 180


def test_steps_are_eager_if_a_capture_fails(gpu, monkeypatch):
    model, X, _ = MODELS["series"](pretrain_steps=6, joint_steps=0)
    expected = model.fit(X).history_
    step = torch.Tensor.index_copy_  # called once the weights have been updated
    monkeypatch.setattr(torch.Tensor, "index_copy_", lambda x, *a: x.tolist() and step(x, *a))
    with pytest.warns(UserWarning, match="no CUDA graph was captured: tolist"):
        assert model.fit(X).history_ == expected


def test_a_stream_serves_one_graph_at_a_time(gpu):
    count = torch.zeros(1, device="cuda")
    first, second = (replay.replayed(lambda: count.add_(1), count.device) for _ in range(2))
    for _ in range(5):
        first(), second()
    del first
    replay.replayed(lambda: count.add_(1), count.device)()
    assert count.item() == 11 and gpu.streams == 2


@pytest.mark.parametrize("name", ["series", "images"])
@pytest.mark.parametrize("devices", [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_a_fit_resumes_on_any_device(gpu, monkeypatch, tmp_path, name, devices):
    monkeypatch.setattr("fuzzyext.deep.loop.WATCH_EVERY", 1)
    monkeypatch.setattr("fuzzyext.checkpoint.Checkpoint.is_due", lambda _: True)

    def stop(progress):
        if progress.stage == "joint":
            raise KeyboardInterrupt

    model, X, y = MODELS[name](pretrain_steps=2, joint_steps=2, checkpoint=tmp_path / "state")
    with pytest.raises(KeyboardInterrupt):
        model.set_params(device=devices[0], callback=stop).fit(X)
    steps = []
    model.set_params(device=devices[1], callback=lambda p: steps.append(p.step)).fit(X)
    assert steps == [4] and adjusted_rand_score(y, model.labels_) == 1


def test_fuzzy_c_means_resumes_on_the_device(gpu, tmp_path):
    model, X, _ = MODELS["vectors"](checkpoint=tmp_path / "state")
    centers = model.fit(X).cluster_centers_
    np.testing.assert_array_equal(model.fit(X).cluster_centers_, centers)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_torchs_modes_change_no_result(gpu, name):
    model, X, _ = MODELS[name](
        **{} if name == "vectors" else {"pretrain_steps": 1, "joint_steps": 1}
    )
    expected = model.fit(X).memberships_
    torch.use_deterministic_algorithms(True)
    try:
        with torch.autocast("cpu"), torch.inference_mode():
            np.testing.assert_array_equal(model.fit(X).memberships_, expected)
    finally:
        torch.use_deterministic_algorithms(False)
    assert not torch.backends.cudnn.deterministic


@pytest.mark.parametrize("name", ["vectors", "fast"])
def test_copies_are_found_under_tf32(gpu, tf32, name):
    X = np.random.default_rng(0).normal(size=(5, 24)).astype(np.float32).repeat(40, 0)
    model = MODELS[name]()[0].set_params(n_clusters="auto").fit(X)
    assert adjusted_rand_score(np.arange(200) // 40, model.labels_) == 1


def test_a_new_card_is_tried_before_it_is_trusted(monkeypatch):
    with PretendGPU(tried=False):
        assert backend.default_device().type == "cuda"
    monkeypatch.setattr(ops, "random_normal", ops.random_uniform)
    model, X, y = MODELS["vectors"]()
    with PretendGPU(tried=False) as gpu:
        with pytest.raises(ValueError, match="was asked for.*random_normal differs"):
            model.set_params(device="cuda").fit(X)
        gpu.waits.clear()
        with pytest.warns(UserWarning, match="running on the CPU"):
            model.set_params(device="auto").fit(X)
        assert not gpu.waits and adjusted_rand_score(y, model.labels_) == 1
