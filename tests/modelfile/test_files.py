import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fuzzyext
from fuzzyext import FuzzyCMeans
from fuzzyext.modelfile import atomic, container
from tests.fcm.data import assert_same_fit, blobs

X = blobs([20, 20, 20])[0]


@pytest.fixture
def path(tmp_path):
    """A saved model."""
    FuzzyCMeans(3, random_state=0).fit(X).save(tmp_path / "model.fuzzyext")
    return tmp_path / "model.fuzzyext"


def test_a_tree_comes_back_as_it_was(tmp_path):
    shared = torch.arange(6.0).view(2, 3)
    plain = {1: [None, True, 2**70, -np.inf, "é"], "dict": {"array": (range(2, 9, 3), {})}}
    tensors = [shared, shared.T, shared.bfloat16(), shared > 2, shared[0, 0], shared[:0]]
    arrays = [np.eye(2)[::-1], np.array(3, np.uint8), np.array(["a", "b"], object), np.ones((0, 2))]
    container.write(tmp_path / "tree", [plain, tensors, arrays])
    read = container.read(tmp_path / "tree")[0]
    assert read[0] == plain
    torch.testing.assert_close(read[1], tensors, rtol=0, atol=0)
    for ours, theirs in zip(read[2], arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    "settings", [{"n_clusters": range(2, 5), "standardize": True}, {"n_clusters": 3, "init": X[:3]}]
)
def test_a_model_comes_back_from_its_file_and_from_pickle(settings, tmp_path, device):
    model = FuzzyCMeans(device=str(device), **settings).fit(X)
    model.save(tmp_path / "model", metadata={"source": "table.csv"}, results=True)
    loaded = fuzzyext.load(tmp_path / "model")
    assert loaded.metadata_ == {"source": "table.csv"}
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        assert_same_fit(model, copy)
        np.testing.assert_array_equal(copy.predict_proba(X), model.memberships_)
        np.testing.assert_array_equal(copy.score_samples(X), model.score_samples_)
        np.testing.assert_equal(clone(copy).get_params(), model.get_params())
        assert copy.k_scores_ == model.k_scores_


def test_column_names_are_saved(tmp_path):
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(X, columns=list("abcd"))
    model = FuzzyCMeans(3, random_state=np.random.RandomState(0)).set_output(transform="pandas")
    model.fit(table).save(tmp_path / "model")
    with pytest.raises(ValueError, match="feature names"):
        fuzzyext.load(tmp_path / "model").predict(table.rename(columns={"a": "z"}))


def test_a_model_from_an_absent_gpu_still_predicts(tmp_path):
    model = FuzzyCMeans(3).fit(X).set_params(device="cuda:99")
    model.save(tmp_path / "model")
    for copy in (fuzzyext.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(X), model.labels_)
    assert fuzzyext.load(tmp_path / "model", device="cpu").device == "cpu"


def test_the_first_format_still_opens():
    """The file holds two standardised clusters of [[0, 0], [1, 10], [9, 90], [10, 100]]."""
    model = fuzzyext.load(Path(__file__).parents[1] / "models" / "vectors.fuzzyext")
    np.testing.assert_allclose(model.predict_proba([[4, 40]]), [[0.712, 0.288]], atol=1e-3)
    np.testing.assert_allclose(model.cluster_centers_, [[0.5, 5], [9.5, 95]], atol=1e-2)
    assert model.score_samples([[50, 0]]) < model.score_samples_.min()


def test_a_cut_or_damaged_file_says_so(path):
    whole = path.read_bytes()
    flipped = whole[:-5] + bytes([whole[-5] ^ 1]) + whole[-4:]
    edited = whole.replace(b"FuzzyCMeans", b"FuzzyCMeanz")
    for content in (b"", whole[:5], whole[:200], whole[:-1], flipped, edited):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="cut short"):
            fuzzyext.load(path)


def test_a_foreign_file_says_so_and_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "pickle").write_bytes(pickle.dumps(MakesFolder()))
    safetensors.torch.save_file({"weight": torch.ones(2)}, tmp_path / "weights")
    container.write(tmp_path / "tree", {"estimator": "load"})
    for name in ("pickle", "weights", "tree"):
        with pytest.raises(ValueError, match="not a fuzzyext"):
            fuzzyext.load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_newer_file_says_so(path, monkeypatch):
    tree = container.read(path)[0]
    tree["settings"]["metric"] = "cosine"
    container.write(path, tree)
    with pytest.raises(ValueError, match="newer.*metric"):
        fuzzyext.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        container.write(path, {})
    with pytest.raises(ValueError, match="newer.*Upgrade"):
        fuzzyext.load(path)


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def disk_full(_):
        raise OSError("no space left")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="no space"):
        FuzzyCMeans(2).fit(X).save(path)
    with pytest.raises(NotFittedError):
        FuzzyCMeans(2).save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_the_file_has_ordinary_permissions(path):
    (path.parent / "other").touch()
    assert path.stat().st_mode == (path.parent / "other").stat().st_mode


def test_the_draft_of_a_killed_save_goes_but_that_of_a_running_one_stays(path):
    program = (
        "import os, sys\nfrom fuzzyext.modelfile.atomic import replacing\n"
        "with replacing(sys.argv[1]): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == -signal.SIGKILL
    assert list(path.parent.glob(".*.tmp"))
    with atomic.replacing(path) as file:
        FuzzyCMeans(3).fit(X).save(path)
        file.write(b"the later one")
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == b"the later one"
