import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import fuzzyext
from fuzzyext.deep import estimator as deep
from fuzzyext.images.backbone import Backbone
from fuzzyext.images.inputs import Images
from fuzzyext.images.pixels import PixelFormat
from fuzzyext.metrics import clustering_accuracy
from tests.images.data import colours, quick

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
    list(backbone.features(images, np.arange(1), PixelFormat.measure(images, 512).unstretched()))
    torch.testing.assert_close(seen[0], transform(picture), atol=0.04, rtol=0)


def test_a_named_backbone_is_saved_with_the_model(named, tmp_path):
    name, _, downloads = named
    state, grey = torch.get_rng_state(), X[:4, :, :, 0]
    model = quick(backbone=name).fit(grey)
    model.save(tmp_path / "model")
    loaded = fuzzyext.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.transform(grey[:1]), model.embedding_[:1], atol=1e-4)
    assert downloads == [name] and torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("name", ["resnet51", "resnet50.nothing", "hf-hub:someone/model"])
def test_an_unknown_name_is_refused(name):
    pytest.importorskip("timm")
    with pytest.raises(ValueError, match="names no pretrained model"):
        quick(backbone=name).fit(X)
