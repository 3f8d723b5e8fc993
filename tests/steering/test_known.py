"""Known labels, suggestions and new clusters from a fitted model."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

import fuzzyext
from fuzzyext import FuzzyCMeans
from fuzzyext.series.encoder import SeriesEncoder
from tests.images import data as images
from tests.series.samples import fast, quick, templates, waves


def corners(size=40):
    """Four blobs. At K = 2 the left ones go together, unless labels say otherwise."""
    y = np.repeat(np.arange(4), size)
    centers = np.array([[0, 0], [0, 8], [14, 0], [14, 8]])
    return centers[y] + np.random.default_rng(0).normal(size=(len(y), 2)), y


def table(n_clusters):
    return FuzzyCMeans(n_clusters, random_state=0)


def names_of(model):
    return model.cluster_names_[model.labels_]


both = pytest.mark.parametrize(
    ("make", "sample"), [(table, corners()), (fast, waves([40] * 4))], ids=["table", "series"]
)


@both
def test_labels_choose_among_valid_groupings(make, sample):
    X, y = sample
    for grouping in (["a", "a", "b", "b"], ["a", "b", "a", "b"]):
        wanted = np.array(grouping)[y]
        model = make(2).fit(X, known={row: wanted[row] for row in range(0, 160, 20)})
        assert np.mean(names_of(model) == wanted) > 0.97
        assert not len(model.conflicts_)
        np.testing.assert_array_equal(model.predict(X), model.labels_)


@both
def test_a_wrong_label_is_overruled_and_listed(make, sample):
    X, y = sample
    known = {row: y[row] for row in range(0, 160, 14)} | {14: 3}
    model = make(4).fit(X, known=known)
    assert np.mean(names_of(model) == y) > 0.95
    assert model.conflicts_.tolist() == [14]


@both
def test_spare_clusters_have_no_name_or_share_one(make, sample):
    X, y = sample
    model = make(4).fit(X, known={0: "b", 45: "b", 90: "a"})
    assert adjusted_rand_score(y, model.labels_) > 0.95
    assert names_of(model)[[5, 50, 95, 150]].tolist() == ["b", "b", "a", None]


@both
def test_suggestions_cover_the_groups_and_then_the_doubts(make, sample):
    X, y = sample
    model = make(2).fit(X)
    first = model.suggest(X, 4)
    assert sorted(y[first]) == [0, 1, 2, 3]
    known = {row: y[row] for row in first if y[row] != 2}
    assert y[model.suggest(X, 1, known=known)].tolist() == [2]
    assert sorted(model.suggest(X, 500, known=known)) == sorted({*range(160)} - {*known})


@both
def test_recluster_leaves_the_model_alone(make, sample):
    X, y = sample
    model = make(2).fit(X)
    before = model.memberships_.copy()
    for other in (model.recluster(X, 4), model.recluster(X, known={40 * k: k for k in range(4)})):
        assert other.n_clusters_ == other.get_params()["n_clusters"] == 4
        assert adjusted_rand_score(y, other.labels_) > 0.95
    assert model.n_clusters == 2 and model.cluster_names_ is None
    np.testing.assert_array_equal(model.memberships_, before)
    assert other.recluster(X).cluster_names_ is None


@both
def test_a_saved_model_keeps_its_names_and_no_rows(make, sample, tmp_path):
    X, y = sample
    make(4).fit(X, known={0: "a", 40: 7, 80: "c"}).save(tmp_path / "model", {"site": "north"})
    model = fuzzyext.load(tmp_path / "model")
    assert model.cluster_names_.tolist() == [7, "a", "c", None]
    assert not hasattr(model, "conflicts_")
    other = model.recluster(X[:120], 3)
    assert adjusted_rand_score(y[:120], other.labels_) > 0.95
    assert other.metadata_ == {"site": "north"}


def test_the_embedding_in_memory_is_reused(monkeypatch):
    X, y = waves()
    model = quick(3).fit(X)
    with monkeypatch.context() as patch:
        patch.setattr(SeriesEncoder, "embed", None)
        np.testing.assert_array_equal(model.recluster(X).labels_, model.labels_)
        np.testing.assert_array_equal(model.assess(X)[0], model.memberships_)
        assert len(model.suggest(X, 6)) == 6
    assert adjusted_rand_score(y[::-1], model.recluster(np.roll(X, 20, 0)).labels_) == 1
    np.testing.assert_array_equal(model.assess(X[::-1])[0].argmax(1), model.labels_[::-1])


def test_known_rows_outside_the_sample_count(monkeypatch):
    monkeypatch.setattr("fuzzyext.deep.estimator.SAMPLE_SIZE", 45)
    X, y = waves([40] * 3)
    model = fast(3).fit(X)
    others = np.setdiff1d(np.arange(120), model.embedding_rows_)[::15]
    known = {row: y[row] for row in others}
    for guided in (model.recluster(X, known=known), fast(3).fit(X, known=known)):
        np.testing.assert_array_equal(names_of(guided), y)


def test_known_samples_join_their_core_sets():
    X, y = waves()
    model = quick(3, core_threshold=1.0).fit(X, known={0: "a", 1: "a", 20: "b", 40: "c"})
    assert model.history_["core_sizes"][0] == [2, 1, 1]


def test_images_follow_labels():
    X, y = images.colours(30)
    model = images.quick(2).fit(X, known={0: "warm", 1: "warm", 2: "blue"})
    np.testing.assert_array_equal(names_of(model), np.where(y == 2, "blue", "warm"))
    assert sorted(y[model.suggest(X, 3)]) == [0, 1, 2]


def test_a_notebook_shows_a_summary_once_fitted():
    model = table(2)
    diagram = model._repr_mimebundle_()["text/html"]
    model.fit(corners()[0], known={0: "<left>", 80: "right"})
    page = model._repr_mimebundle_()["text/html"]
    assert "sk-" in diagram and "sk-" not in page and "&lt;left&gt;" in page


def test_the_paper_preset_follows_labels():
    X, y = templates([12] * 3)
    model = quick(3, preset="paper", pretrain_steps=2, joint_steps=1)
    assert np.mean(names_of(model.fit(X, known={0: 0, 12: 1, 24: 2})) == y) > 0.9


def test_a_model_of_format_1_can_recluster(tmp_path):
    folder = Path(__file__).parents[1] / "models"
    (tmp_path / "images").write_bytes(gzip.decompress((folder / "images.fuzzyext.gz").read_bytes()))
    X, y = templates([20] * 3)
    model = fuzzyext.load(folder / "series.fuzzyext").recluster(X, 3)
    assert adjusted_rand_score(y, model.labels_) == 1
    model = fuzzyext.load(tmp_path / "images")
    X = np.random.default_rng(0).integers(0, 40, (30, 12, 12), np.uint8)
    X[:15, 4:7] = X[15:, :, 4:7] = 255
    assert "".join(names_of(model.recluster(X, 2, known={0: "-", 15: "|"}))) == "-" * 15 + "|" * 15


@pytest.mark.parametrize(
    "known",
    [
        [1, None, -1, None],
        np.array([1, np.nan, -1, np.nan]),
        torch.tensor([1, np.nan, -1, np.nan]),
        pd.Series([1, pd.NA, -1, pd.NA], [9, 8, 7, 6], "Int64"),
        pd.Categorical([1, None, -1, None]),
        np.ma.masked_equal([1, 0, -1, 0], 0),
        [1, "", -1, " "],
    ],
)
def test_forms_of_known(known):
    model = table(2).fit([[0.0], [1.0], [9.0], [10.0]], known=known)
    assert repr(names_of(model).tolist()) == "[1, 1, -1, -1]"


@pytest.mark.parametrize(
    ("known", "cause"),
    [
        ([0, -1, -1, -1], "use NaN"),
        ([0, 1], r"shape \(2,\), expected \(4,\)"),
        ({4: "a"}, "rows from 0 to 3"),
        (["a", "b", "B", None], "3 known labels .*`B`.* only 2 clusters"),
    ],
)
def test_mistakes_in_known(known, cause):
    with pytest.raises(ValueError, match=cause):
        table(2).fit([[0.0], [1.0], [9.0], [10.0]], known=known)


def test_ids_are_no_labels():
    with pytest.raises(ValueError, match="2,000 different labels"):
        table("auto").fit(np.arange(2000.0)[:, None], known=range(2000))


def test_frames_keep_their_index():
    frame = pd.DataFrame(waves()[0], index=np.arange(60) + 100)
    embedding = fast(3).set_output(transform="pandas").fit_transform(frame)
    assert embedding.index.equals(frame.index) and embedding.columns[0] == "fcacc0"
