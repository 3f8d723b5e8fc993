import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import fuzzyext
from fuzzyext.deep import estimator as deep
from fuzzyext.images import zoo
from fuzzyext.images.backbone import Backbone
from fuzzyext.images.inputs import Images
from fuzzyext.images.pixels import survey
from fuzzyext.metrics import clustering_accuracy
from fuzzyext.shades import PHOTO_BACKBONE
from tests.images.data import bars, colours, glyphs, photos, quick

X, y = colours()


def custom(seed=0):
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Dropout(), nn.Tanh())
    for parameter in module[0].parameters():
        nn.init.normal_(parameter, 0, 0.2, torch.Generator().manual_seed(seed))
    return module


def test_a_custom_module_is_left_alone_and_passed_again(tmp_path, device):
    module = custom()
    model = quick(3, backbone=module, device=str(device)).fit(X)
    assert clustering_accuracy(y, model.labels_) == 1
    assert module.training and module[0].weight.requires_grad and not module[1].running_mean.any()
    with pytest.raises(ValueError, match="features, not images"):
        model.reconstruct(X)

    path = tmp_path / "model"
    model.save(path)
    loaded = fuzzyext.load(path, backbone=custom())
    np.testing.assert_allclose(loaded.predict_proba(X), model.memberships_, atol=1e-4)
    with pytest.raises(ValueError, match="pass it again"):
        fuzzyext.load(path)
    with pytest.raises(ValueError, match="other weights"):
        fuzzyext.load(path, backbone=custom(seed=1)).predict(X)


def test_the_backbone_sees_each_image_once(monkeypatch):
    monkeypatch.setattr(deep, "SAMPLE_SIZE", 16)
    module, seen = custom(), []
    module.register_forward_pre_hook(lambda _, x: seen.append(int(x[0].flatten(1).any(1).sum())))
    model = quick(3, backbone=module).fit(X)
    assert sum(seen) == len(X)
    np.testing.assert_allclose(model.predict_proba(X), model.memberships_, atol=1e-4)


@pytest.mark.parametrize(
    ("module", "message"),
    [(nn.Flatten(0), "must return a tensor"), (nn.Threshold(2, np.nan), "NaN")],
)
def test_bad_features_are_refused(module, message):
    with pytest.raises(ValueError, match=message):
        quick(backbone=module).fit(X)


@pytest.fixture(params=["timm", "torchvision"])
def named(request, monkeypatch):
    """A name, its library's own preprocessing, and a list that counts stand-in downloads."""
    timm, models = pytest.importorskip("timm"), pytest.importorskip("torchvision.models")
    downloads = []
    if request.param == "torchvision":
        name = "shufflenet_v2_x0_5"
        weights, published = models.get_model_weights(name), models.get_model(name).state_dict()
        monkeypatch.setattr(
            weights, "get_state_dict", lambda *_, **__: downloads.append(name) or published
        )
        return name, weights.DEFAULT.transforms(), downloads
    name, create = "test_resnet.r160_in1k", timm.create_model

    def create_offline(name, pretrained, **options):
        downloads.extend([name] * pretrained)
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", create_offline)
    config = timm.data.resolve_model_data_config(create(name))
    return name, timm.data.create_transform(**config), downloads


def test_a_named_backbone_gets_its_own_preprocessing(named):
    name, transform, _ = named
    picture = Image.fromarray(X[0, :4, :5] // 2).resize((400, 300), Image.Resampling.BICUBIC)
    backbone, seen, images = Backbone.create(name, torch.device("cpu")), [], Images([picture])
    backbone.module.register_forward_pre_hook(lambda _, x: seen.append(x[0][0]))
    pixels = survey(images).pixels
    list(backbone.features(images, np.arange(1), pixels._replace(shades=pixels.shades.nominal())))
    torch.testing.assert_close(seen[0].float(), transform(picture), atol=0.04, rtol=0)


def test_a_named_backbone_is_saved_with_the_model(named, tmp_path):
    name, _, downloads = named
    state, grey = torch.get_rng_state(), X[:4, :, :, 0]
    model = quick(backbone=name).fit(grey)
    model.save(tmp_path / "model", results=True)
    loaded = fuzzyext.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.transform(grey[:1]), model.embedding_[:1], atol=1e-4)
    assert downloads == [name] and torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("name", ["resnet51", "resnet50.nothing", "hf-hub:someone/model"])
def test_an_unknown_name_is_refused(name):
    pytest.importorskip("timm")
    with pytest.raises(ValueError, match="names no pretrained model"):
        quick(backbone=name).fit(X)


@pytest.fixture
def downloads(monkeypatch):
    """Stands a tiny module in for any named backbone, and lists the names asked for."""
    names = []
    monkeypatch.setattr(zoo, "pretrained", lambda name: names.append(name) or (custom(), None))
    monkeypatch.setattr(zoo, "rebuilt", lambda *_: names.append("rebuilt") or custom())
    return names


def test_colour_photos_get_a_backbone_and_the_fit_says_so(downloads, capsys):
    images, truth = photos()
    model = quick().fit(images)
    assert downloads == [model.backbone_] == [PHOTO_BACKBONE]
    assert clustering_accuracy(truth, model.labels_) == 1
    said = capsys.readouterr().err
    assert PHOTO_BACKBONE in said and "downloads" in said and "backbone=None" in said
    quick(verbose=False).fit(images / 255)
    assert len(downloads) == 2 and not capsys.readouterr().err


@pytest.mark.parametrize(
    ("images", "settings"),
    [
        (bars(8, 32)[0][..., None].repeat(3, 3), {}),
        (glyphs(8), {}),
        (colours(8, 32, 32)[0], {}),
        (photos(8)[0] * [1, 0.001, 300], {}),
        (photos(8)[0][..., [0, 1, 2, 0]], {}),
        (photos(8)[0], {"backbone": None}),
        (photos(8)[0], {"network": "small"}),
    ],
    ids=["grey as RGB", "glyphs", "noise", "other units", "four bands", "None", "a network"],
)
def test_other_images_train_from_scratch(images, settings, downloads, capsys):
    model = quick(pretrain_steps=1, **settings).fit(images)
    assert model.backbone_ is None and not hasattr(model, "features_")
    assert not downloads and not capsys.readouterr().err


def test_a_bad_setting_stops_the_fit_before_the_download(downloads):
    with pytest.raises(ValueError, match="n_clusters=99"):
        quick(99).fit(photos()[0])
    assert not downloads


def test_without_the_backbone_the_fit_names_the_cause_and_both_ways_on(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(pytest.importorskip("timm"), "create_model", offline)
    with pytest.raises(
        OSError, match="no route.*network connection.*backbone=None.*--from-scratch"
    ):
        quick().fit(photos()[0])
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(ImportError, match="pip install.*backbone=None.*--from-scratch"):
        quick().fit(photos()[0])


def test_kept_features_stand_in_for_the_images(downloads, tmp_path):
    images, path = photos()[0], tmp_path / "model"
    model = quick().fit(images)
    model.save(path)
    loaded = fuzzyext.load(path)
    np.testing.assert_allclose(loaded.predict_proba(model.features_), model.memberships_, atol=1e-4)
    assert len(set(loaded.recluster(model.features_, 3).labels_)) == 3
    assert "rebuilt" not in downloads and not hasattr(loaded, "features_")
    np.testing.assert_allclose(loaded.backbone_features(images), model.features_, atol=1e-6)
    with pytest.raises(ValueError, match=r"takes images or \[N, 8\]; got shape \(24, 7\)"):
        loaded.predict(model.features_[:, 1:])
