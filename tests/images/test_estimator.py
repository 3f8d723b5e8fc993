import gzip
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fuzzyext
from fuzzyext.deep import estimator as deep
from fuzzyext.images import inputs, sources
from fuzzyext.images.learner import ImageLearner
from fuzzyext.images.pixels import survey
from fuzzyext.metrics import clustering_accuracy
from tests.images.data import bars, colours, photos, quick
from tests.pretend_gpu import PretendGPU

X, y = bars(64)


@pytest.fixture(scope="module")
def model():
    return fuzzyext.DAFC(2, random_state=0).fit(X)


def test_defaults_separate_horizontal_from_vertical_bars(model):
    assert clustering_accuracy(y, model.labels_) == 1
    assert np.array_equal(model.predict(bars(64, seed=1)[0]), model.labels_)
    assert np.array_equal(model.predict(X), model.labels_)
    np.testing.assert_allclose(model.memberships_.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(model.transform(X), model.embedding_, atol=1e-5)


def test_memberships_rise_across_a_mix(model):
    first = model.labels_[0]
    mixes = [model.predict_proba(s * X[:32] + (1 - s) * X[32:]) for s in (0.3, 0.4, 0.5, 0.6, 0.7)]
    assert (np.diff([u[:, first].mean() for u in mixes]) > 0.02).all()
    assert (mixes[2].max(1) > 0.9).mean() < 0.05
    assert model.memberships_.max(1).mean() >= 0.85


def test_noise_gets_no_sure_members():
    noise = np.random.default_rng(0).integers(0, 255, (64, 8, 8), dtype=np.uint8)
    model = fuzzyext.DAFC(3, random_state=0).fit(noise)
    assert (model.memberships_.max(1) > 0.9).mean() < 0.02
    assert not np.any(model.history_["core_sizes"])


def test_photos_train_from_scratch_on_a_network_of_their_own(device, tmp_path):
    images, truth = photos(side=40)
    model = quick(backbone=None, device=str(device)).fit(images)
    assert model.encoder_.network == "photo" and clustering_accuracy(truth, model.labels_) == 1
    model.save(tmp_path / "model")
    loaded = fuzzyext.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(images[:3]), model.memberships_[:3], atol=1e-4)


def test_the_long_preset_takes_four_times_the_steps(monkeypatch):
    monkeypatch.setattr("fuzzyext.images.recipe.MIN_STEPS", 5)
    default, long = (fuzzyext.DAFC(2, preset=p).fit(X[::8]) for p in ("default", "long"))
    assert len(long.history_["step"]) == 4 * len(default.history_["step"])


def test_a_long_joint_stage_draws_from_beyond_the_partitioned_images(monkeypatch):
    monkeypatch.setattr(deep, "SAMPLE_SIZE", 8)
    drawn, draw = [], ImageLearner._draw
    monkeypatch.setattr(ImageLearner, "_draw", lambda *a: drawn.append(draw(*a)) or drawn[-1])
    for steps, beyond in [(2, False), (10, True)]:
        quick(pretrain_steps=0, joint_steps=steps).fit(X)
        assert (drawn[-1].max() >= 8) == beyond


def test_with_many_images_the_later_components_fade(monkeypatch):
    whole = quick(joint_steps=0).fit(X).embedding_
    monkeypatch.setattr("fuzzyext.images.encoder.MANY_IMAGES", 32)
    faded = quick(joint_steps=0).fit(X).embedding_
    np.testing.assert_allclose(faded, whole * np.where(np.arange(63) < 10, 1, 0.5), atol=1e-5)


def test_the_photo_network_runs_on_a_gpu_and_resumes_on_the_cpu(tmp_path, monkeypatch):
    def interrupt(progress):
        if progress.stage == "joint":
            raise KeyboardInterrupt

    monkeypatch.setattr(deep, "SAMPLE_SIZE", 8)
    (images, truth), steps = photos(16), []
    model = quick(backbone=None, pretrain_steps=5, joint_steps=12, checkpoint=tmp_path / "state")
    with PretendGPU(), pytest.raises(KeyboardInterrupt):
        clone(model).set_params(device="cuda", callback=interrupt).fit(images)
    model.set_params(device="cpu", callback=lambda p: steps.append(p.step)).fit(images)
    assert steps == [11, 14, 17] and clustering_accuracy(truth, model.labels_) == 1


def test_thin_bars_that_share_no_pixels_are_separated():
    rows = np.eye(16)[np.arange(32) % 16, :, None].repeat(16, 2)
    assert (
        clustering_accuracy(
            y, fuzzyext.DAFC(2, random_state=0).fit_predict([*rows, *rows.swapaxes(1, 2)])
        )
        == 1
    )


def test_a_result_does_not_depend_on_the_other_images(model):
    among = model.predict_proba(np.concatenate([bars(200, seed=2)[0], X[:5]]))[-5:]
    np.testing.assert_allclose(model.predict_proba(X[:5]), among, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(X[:1]), among[:1], atol=1e-4)


def test_reconstruct_returns_images_like_the_input(model):
    decoded = model.reconstruct(X)
    assert decoded.shape == X.shape
    assert np.square(decoded - X).mean() < 0.5 * X.var(0).mean()
    assert model.reconstruct(X[:3, :, :, None]).shape == (3, 16, 16, 1)
    assert model.reconstruct(list(X[:3])).shape == (3, 1, 16, 16)


def test_an_unlike_image_scores_low(model):
    noise = np.random.default_rng(0).integers(0, 240, (4, 16, 16), dtype=np.uint8)
    assert model.score_samples(noise).max() < np.quantile(model.score_samples_, 0.05)


def test_predict_converts_size_and_rgb_but_no_other_channels(model):
    larger = X.repeat(3, 1).repeat(2, 2)[..., None].repeat(3, 3)
    assert np.array_equal(model.predict(larger), model.labels_)
    with pytest.raises(ValueError, match=r"\(2, 16, 16\).*\(1, 16, 16\)"):
        model.predict(X[:, None].repeat(2, 1))


def test_save_and_pickle_keep_the_model(model, tmp_path):
    model.save(tmp_path / "model")
    for copy in (fuzzyext.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_proba(X), model.predict_proba(X))
        assert np.array_equal(copy.reconstruct(X[:2]), model.reconstruct(X[:2]))


def test_the_first_format_still_opens(tmp_path):
    """A model of ``bars(16, 8)``. Most of its channels are zero, so that the file packs small."""
    packed = Path(__file__).parents[1] / "models" / "images.fuzzyext.gz"
    (tmp_path / "model").write_bytes(gzip.decompress(packed.read_bytes()))
    model, (images, _) = fuzzyext.load(tmp_path / "model"), bars(16, 8)
    np.testing.assert_allclose(model.transform(images), model.embedding_, atol=1e-3)
    np.testing.assert_allclose(model.predict_proba(images), model.memberships_, atol=1e-2)
    assert model.reconstruct(images).shape == images.shape


def test_equal_images_warn_of_one_cluster():
    with pytest.warns(ConvergenceWarning, match="only 1 distinct cluster"):
        model = quick().fit(X[:1].repeat(64, 0))
    np.testing.assert_allclose(model.memberships_.sum(1), 1, atol=1e-5)


def test_colours_are_found_and_k_is_chosen(device):
    images, truth = colours()
    model = quick(range(2, 6), pretrain_steps=20, device=str(device)).fit(images)
    assert model.n_clusters_ == 3 and clustering_accuracy(truth, model.labels_) == 1


@pytest.mark.parametrize("n", [3, 9])
def test_few_images_train_for_real(n):
    model = quick().fit(X[:: 64 // n][:n])
    assert len(model.labels_) == n and len(set(model.history_["loss"])) == 5
    assert np.isfinite(model.history_["loss"]).all()


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((100, 70, 3), {}),
        ((5, 7, 30), {}),
        ((9, 6, 3), {"network": "residual"}),
        ((4, 5), {"network": "photo"}),
        ((70, 45, 3), {"network": "photo"}),
        ((9, 6), {"preset": "paper"}),
    ],
)
def test_other_shapes_and_networks(shape, settings, device):
    images = np.random.default_rng(0).random((6, *shape))
    model = quick(pretrain_steps=1, device=str(device), **settings).fit(images)
    assert np.isfinite(model.memberships_).all()
    assert model.reconstruct(images).shape == images.shape


def test_each_part_moves_the_weights():
    def embedding(**settings):
        return quick(pretrain_steps=1, joint_steps=1, **settings).fit(X[::4]).embedding_

    whole = embedding()
    assert np.array_equal(embedding(), whole)
    for part in (
        {"reconstruction_weight": 0},
        {"clustering_weight": 0},
        {"entropy_weight": 5.0},
        {"epsilon": 1.0},
        {"augment": False},
    ):
        assert not np.array_equal(embedding(**part), whole), part


def test_training_goes_on_with_no_confident_pair():
    model = quick(epsilon=1.0).fit(X[::4])
    assert model.history_["core_sizes"] == [[0, 0]] and np.isfinite(model.history_["loss"]).all()


def test_fits_repeat_in_threads_and_leave_the_generators_alone(device):
    state, model = torch.get_rng_state(), quick(device=str(device))
    alone = clone(model).fit(X[::4]).memberships_
    with ThreadPoolExecutor(2) as pool:
        for fitted in pool.map(lambda _: clone(model).fit(X[::4]), range(2)):
            assert np.array_equal(fitted.memberships_, alone)
    assert torch.equal(torch.get_rng_state(), state)
    assert not torch.backends.cudnn.deterministic


def test_an_interrupted_fit_resumes(tmp_path):
    def interrupt(progress):
        if progress.stage == "joint":
            raise KeyboardInterrupt

    path, steps = tmp_path / "checkpoint", []
    with pytest.raises(KeyboardInterrupt):
        quick(joint_steps=2, checkpoint=path, callback=interrupt).fit(X[::4])
    with pytest.raises(ValueError, match="data"):
        quick(joint_steps=2, checkpoint=path).fit(X[1::4])
    resumed = quick(joint_steps=2, checkpoint=path, callback=lambda p: steps.append(p.step))
    unbroken = quick(joint_steps=2).fit(X[::4])
    assert np.array_equal(resumed.fit(X[::4]).memberships_, unbroken.memberships_)
    assert steps == [6]


def test_a_memory_map_streams_past_the_sample_and_the_pool(tmp_path, monkeypatch):
    monkeypatch.setattr(deep, "SAMPLE_SIZE", 24)
    monkeypatch.setattr(sources, "POOL_BYTES", 30 * 3 * 12 * 12)
    monkeypatch.setattr(inputs, "CHUNK_VALUES", 7 * 3 * 12 * 12)
    images, truth = colours(90)
    np.save(tmp_path / "images.npy", images)
    mapped = np.load(tmp_path / "images.npy", mmap_mode="r")
    read = inputs.Images(mapped)
    pool, _ = sources.pixel_pool(read, survey(read).pixels, np.arange(24), 0, torch.device("cpu"))
    model = quick(3, pretrain_steps=20).fit(mapped)
    assert len(pool) == 30 and len(model.embedding_) == 24
    assert clustering_accuracy(truth, model.labels_) == 1
    assert np.array_equal(model.predict(images), model.labels_)


@pytest.mark.parametrize(
    "settings",
    [{"epsilon": 1.5}, {"entropy_weight": 0}, {"batch_size": 1}, {"backbone": 3}, {"m": 1}],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=f"'{next(iter(settings))}'"):
        quick(**settings).fit(X)
