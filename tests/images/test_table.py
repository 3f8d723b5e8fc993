"""DAFC on features that the user already has."""

import numpy as np
import pandas as pd
import pytest
import torch

import fuzzyext
from fuzzyext.metrics import clustering_accuracy
from tests.images.data import bars, quick

rng = np.random.default_rng(0)
y = np.arange(60) % 3
X = 2 * rng.normal(size=(3, 20))[y] + rng.normal(size=(60, 20))


@pytest.fixture(scope="module")
def model():
    return quick(3).fit(X)


def test_a_table_is_clustered_and_saved(model, tmp_path):
    assert clustering_accuracy(y, model.labels_) == 1
    model.save(tmp_path / "model")
    loaded = fuzzyext.load(tmp_path / "model")
    assert not loaded.takes_images and loaded.backbone_ is None
    np.testing.assert_allclose(loaded.predict_proba(X), model.memberships_, atol=1e-4)


@pytest.mark.parametrize("form", [pd.DataFrame, torch.tensor, list, lambda x: x * 2.0**-200])
def test_the_form_and_the_scale_do_not_matter(form, model):
    np.testing.assert_allclose(quick(3).fit(form(X)).memberships_, model.memberships_, atol=1e-3)


def test_bad_input_names_its_cause(model):
    images = bars(8)[0]
    for call, message in [
        (lambda: model.predict(images), r"takes \[N, 20\]; got images"),
        (lambda: model.reconstruct(X), "features, not images"),
        (lambda: quick().fit(images).predict(images[0]), r"takes images; got shape \(16, 16\)"),
        (lambda: quick().fit(np.where(X > 5, np.nan, X)), "NaN"),
        (lambda: quick(backbone="resnet50").fit(X), "a backbone takes images"),
        (lambda: quick(network="small").fit(X), "excludes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
