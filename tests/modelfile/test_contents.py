"""What a model file holds, and what ``load`` checks."""

import copy
from pathlib import Path

import numpy as np
import pytest

import fuzzyext
from fuzzyext import DAFC, FuzzyCMeans
from fuzzyext.modelfile import container
from tests.fcm.data import blobs
from tests.series.samples import quick, waves

pytestmark = pytest.mark.filterwarnings("error")
SIZES = (41, 43, 47)  # their sum is the size of nothing else


@pytest.fixture(scope="module", params=["vectors", "series", "images"])
def fitted(request, tmp_path_factory):
    """A model, its training data, and the folder of its checkpoint."""
    folder, (X, y) = tmp_path_factory.mktemp("private"), waves(SIZES)
    if request.param == "vectors":
        X = blobs(SIZES, 2)[0]
        model = FuzzyCMeans(3, init=X[:3])
    elif request.param == "series":
        model = quick(3, aligned=True)
    else:
        X = X.reshape(-1, 8, 8) + 3 * np.eye(8)[2 * y, None]
        model = DAFC(3, pretrain_steps=2, joint_steps=0, random_state=0)
    return model.set_params(checkpoint=folder / "state").fit(X), X, folder


def places(tree):
    """Each dict in the tree with each of its keys."""
    for key, value in tree.items():
        yield tree, key
        if isinstance(value, dict):
            yield from places(value)


def arrays(tree):
    return [(d, k) for d, k in places(tree) if getattr(d[k], "ndim", 0)]


def test_by_default_it_holds_no_sample_and_no_path(fitted, tmp_path):
    model, X, folder = fitted
    model.save(tmp_path / "model")
    tree = container.read(tmp_path / "model")[0]
    assert not any(len(X) in d[key].shape for d, key in arrays(tree))
    assert "init" not in tree["settings"]
    assert folder.name.encode() not in (tmp_path / "model").read_bytes()
    loaded = fuzzyext.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X), model.labels_)
    with pytest.raises(AttributeError, match="results=True"):
        _ = loaded.memberships_


def test_results_are_kept_on_request(fitted, tmp_path):
    fitted[0].save(tmp_path / "model", results=True)
    assert (fuzzyext.load(tmp_path / "model").memberships_ == fitted[0].memberships_).all()


def test_save_says_where_samples_cannot_be_hidden(tmp_path):
    with pytest.warns(UserWarning, match="fewer than 5 members"):
        FuzzyCMeans(2).fit(blobs([50, 3])[0]).save(tmp_path / "model")
    old = fuzzyext.load(Path(__file__).parents[1] / "models" / "series.fuzzyext")
    with pytest.warns(UserWarning, match="format 1"):
        old.save(tmp_path / "model")
    new = [[0, 1, 2, 3], [1, 2, 1]]
    assert (fuzzyext.load(tmp_path / "model").predict_proba(new) == old.predict_proba(new)).all()
    assert old.memberships_.shape == (12, 2) and len(old.embedding_) == 12


def test_a_missing_key_or_a_wrong_shape_is_refused_at_load(fitted, tmp_path):
    fitted[0].save(path := tmp_path / "model")
    whole = container.read(path)[0]
    for i in range(len(arrays(whole["fitted"]))):
        for fault in ("key", "axis", "size"):
            tree = copy.deepcopy(whole)
            parent, key = arrays(tree["fitted"])[i]
            value = parent.pop(key)
            if fault != "key":
                parent[key] = value[None] if fault == "axis" else value[1:]
            container.write(path, tree)
            with pytest.raises(ValueError, match="not a valid fuzzyext model"):
                fuzzyext.load(path)
                pytest.fail(f"{key} with a wrong {fault} was let through")
