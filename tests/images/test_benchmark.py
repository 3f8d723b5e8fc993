"""The benchmark reads small files in each data set's own format through torchvision."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.io

from benchmarks import images as benchmark
from tests.images.data import colours, quick

datasets = pytest.importorskip("torchvision.datasets")


def write_svhn(root):
    X, y = colours(6, 32, 32)
    for split in ("train", "test"):
        content = {"X": X.transpose(1, 2, 3, 0), "y": y[:, None] + 8}
        scipy.io.savemat(root / f"{split}_32x32.mat", content)


def write_stl10(root):
    X, y = colours(6, 96, 96)
    (root / "stl10_binary").mkdir()
    for split in ("train", "test"):
        X.transpose(0, 3, 2, 1).tofile(root / "stl10_binary" / f"{split}_X.bin")
        (y + 1).astype(np.uint8).tofile(root / "stl10_binary" / f"{split}_y.bin")


def write_cifar100(root):
    X, y = colours(6, 32, 32)
    rows = X.transpose(0, 3, 1, 2).reshape(6, -1)
    batch = {"data": rows, "fine_labels": list(range(6)), "coarse_labels": y.tolist()}
    (root / "cifar-100-python").mkdir()
    for name in ("train", "test"):
        (root / "cifar-100-python" / name).write_bytes(pickle.dumps(batch))


@pytest.fixture(autouse=True)
def trust_the_files(monkeypatch):
    for loader in (datasets.SVHN, datasets.STL10, datasets.CIFAR10):
        monkeypatch.setattr(loader, "download", lambda self: None)
        monkeypatch.setattr(loader, "_check_integrity", lambda self: True)
    monkeypatch.setattr(datasets.CIFAR10, "_load_meta", lambda self: None)


@pytest.mark.parametrize(
    ("name", "write"), [("svhn", write_svhn), ("stl10", write_stl10), ("cifar100", write_cifar100)]
)
def test_a_set_is_pooled_and_scored(name, write, tmp_path):
    write(tmp_path)
    steps = ["--pretrain-steps", "10", "--joint-steps", "1", "--seeds", "0", "--baseline"]
    benchmark.main(["quality", "--sets", name, *steps, f"--root={tmp_path}", f"--out={tmp_path}"])
    table = pd.read_csv(tmp_path / "images_quality.csv")
    assert table.images.tolist() == [12, 12] and table.acc.tolist() == [1, 1]


def test_a_torchvision_data_set_fits_as_its_array_does(tmp_path):
    write_svhn(tmp_path)
    data = datasets.SVHN(tmp_path)
    assert np.array_equal(quick(3).fit(data).memberships_, quick(3).fit(data.data).memberships_)
