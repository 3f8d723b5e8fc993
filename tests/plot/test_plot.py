from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

import fuzzyext
from fuzzyext import FuzzyCMeans, plot
from fuzzyext.readers import read_series

GROUPS = np.repeat([0, 1, 2], [20, 15, 5])
X = np.random.default_rng(0).normal(size=(40, 12)) + 8 * GROUPS[:, None]


@pytest.fixture(scope="module")
def model():
    return FuzzyCMeans(range(2, 5), random_state=0).fit(X)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_confident_outlier_is_not_typical():
    fitted = SimpleNamespace(
        labels_=np.array([0, 0, 0, 1]),
        memberships_=np.array([[1.0, 0], [0.9, 0.1], [0.6, 0.4], [0, 1]]),
        score_samples_=np.array([-50.0, -0.1, -2, 0]),
    )
    assert plot.most_typical(fitted, 0, 1).tolist() == [1]


@pytest.mark.parametrize(
    "form", [np.asarray, pd.DataFrame, torch.tensor, list, lambda x: x[:, None]]
)
def test_typical_series_are_the_clusters_own(model, form):
    axes = Figure().subplots(1, 3)
    assert list(plot.typical_series(model, form(X), n=6, axes=axes)) == list(axes)
    for cluster, ax in enumerate(axes):
        drawn = [line.get_ydata() for line in ax.lines]
        np.testing.assert_array_equal(drawn, X[plot.most_typical(model, cluster, 6)])
        assert ax.get_ylim() == axes[0].get_ylim()


@pytest.mark.parametrize("shape", [(9, 7), (1, 9, 7), (3, 9, 7), (9, 7, 3)])
def test_typical_images(model, shape):
    images = [np.full(shape, 100 * label, np.uint8) for label in model.labels_]
    axes = plot.typical_images(model, images, n=1, axes=Figure().subplots(3))
    for cluster, ax in enumerate(axes):
        sheet = ax.images[0].get_array()
        assert sheet.shape == (128, 99, 3) and (sheet == 100 * cluster).all()


def test_profiles_take_any_column_name(model):
    names = [f"$a_{{{j}$" for j in range(12)]  # not valid as mathtext
    figure = Figure()
    axes = plot.cluster_profiles(model, X, columns=names, n=4, axes=figure.subplots(3))
    figure.draw_without_rendering()
    highest = axes[model.labels_[-1]]
    assert len(highest.patches) == 4 and all(bar.get_width() > 1 for bar in highest.patches)


def test_map_is_coloured_by_cluster_and_shaded_by_confidence(model, ax):
    assert plot.cluster_map(model, X, ax=ax) is ax
    colors = ax.collections[0].get_facecolors()
    expected = to_rgba_array([plot.cluster_color(label) for label in model.labels_])
    np.testing.assert_allclose(colors[:, :3], expected[:, :3])
    assert np.corrcoef(colors[:, 3], model.memberships_.max(axis=1))[0, 1] > 0.99


def test_map_of_a_sample_keeps_a_rare_cluster(model, ax):
    plot.cluster_map(model, X, n=3, ax=ax)
    assert sorted(text.get_text() for text in ax.texts) == ["0", "1", "2"]


def test_heatmap_is_sorted_by_cluster(model, ax):
    shown = plot.membership_heatmap(model, ax=ax).images[0].get_array()
    assert shown.argmax(axis=0).tolist() == sorted(model.labels_)


def test_k_scores_mark_the_choice(model, ax):
    curve, choice = plot.k_scores(model, ax=ax).lines
    assert list(curve.get_xdata()) == [2, 3, 4] and list(choice.get_xdata()) == [3]


def test_training_curves():
    history = {"step": [1, 2, 3, 4], "loss": [9, 7, 8, 6], "round_step": [2, 3]}
    fitted = SimpleNamespace(history_=history | {"core_sizes": [[1, 5], [2, 6]]})
    losses = plot.loss_curve(fitted, ax=Figure().subplots()).lines
    assert [list(line.get_ydata()) for line in losses] == [[9, 7], [8, 6]]
    bars = plot.core_sizes(fitted, ax=Figure().subplots()).patches
    assert [(bar.get_y(), bar.get_height()) for bar in bars] == [(0, 1), (1, 5), (0, 2), (2, 6)]


def test_mistakes_are_named(model, ax):
    with pytest.raises(ValueError, match="40 samples that were fitted; got 5"):
        plot.typical_series(model, X[:5], axes=ax)
    with pytest.raises(ValueError, match="3 clusters need 3 axes"):
        plot.typical_series(model, X, axes=ax)
    with pytest.raises(ValueError, match="no core sets"):
        plot.core_sizes(model, ax=ax)


@pytest.mark.filterwarnings("ignore:the saved model")
def test_a_model_without_its_results_is_drawn_from_the_data(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = fuzzyext.load(tmp_path / "model")
    assert plot.most_typical(loaded, 1, X=X).tolist() == plot.most_typical(model, 1).tolist()
    shown = plot.membership_heatmap(loaded, X, ax=Figure().subplots()).images[0].get_array()
    assert shown.argmax(axis=0).tolist() == sorted(model.labels_)
    assert (
        len(plot.cluster_map(loaded, X, ax=Figure().subplots()).collections[0].get_offsets()) == 40
    )
    with pytest.raises(ValueError, match="holds no results .*: pass X"):
        plot.most_typical(loaded, 1)


@pytest.mark.filterwarnings("ignore:the level or size")
def test_bands_and_series_have_a_real_time_axis():
    samples = read_series(pd.DataFrame(X, columns=range(2000, 2012)))
    model = fuzzyext.FCACC(3, preset="fast", random_state=0).fit(samples)
    ax = plot.cluster_bands(model, samples, clusters=[1], axes=Figure().subplots())[0]
    members = X[model.labels_ == 1]
    np.testing.assert_allclose(
        ax.lines[0].get_ydata(), fuzzyext.describe(model, samples)["typical"].loc[1]
    )
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        np.quantile(members, 0.9, axis=0).max()
    )
    other = plot.typical_series(model, samples, clusters=[1], axes=Figure().subplots())[0]
    assert ax.get_xticklabels()[1].get_text() == other.get_xticklabels()[1].get_text() == "2002"
