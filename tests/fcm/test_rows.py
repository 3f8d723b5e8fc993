"""Tables that are read in chunks."""

import numpy as np
import pytest
import torch

from fuzzyext import FuzzyCMeans
from fuzzyext.base import stack
from fuzzyext.fcm import rows
from tests.fcm.data import assert_same_fit, blobs


@pytest.fixture
def no_room(monkeypatch):
    """A function that leaves no memory for a copy of the table, on either device."""

    def take_it():
        monkeypatch.setattr(rows, "CPU_COPY", 0)
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (0, 0))

    return take_it


@pytest.mark.parametrize("standardize", [False, True])
def test_a_memory_map_streams_to_the_same_result(
    standardize, no_room, monkeypatch, tmp_path, device
):
    X, _ = blobs([3000] * 3, dtype=np.float32)
    weights = np.linspace(1, 2, len(X))
    np.save(tmp_path / "table.npy", X)

    def fit(table):
        model = FuzzyCMeans(3, standardize=standardize, device=device, random_state=0)
        return model.fit(table, sample_weight=weights)

    whole = fit(X)
    monkeypatch.setattr(rows, "CPU_CHUNK", 7000)
    monkeypatch.setattr(rows, "GPU_CHUNK", 7000)
    chunked = fit(X)
    no_room()
    assert_same_fit(chunked, fit(np.load(tmp_path / "table.npy", mmap_mode="r")))
    assert chunked.objective_ == pytest.approx(whole.objective_, rel=1e-5)
    assert chunked.score(X, sample_weight=weights) == pytest.approx(-whole.objective_, rel=1e-5)


def test_no_step_reads_a_large_table_at_once(no_room, monkeypatch):
    """Short calls bound the memory of a fit, and its delay after Ctrl-C."""
    no_room()
    monkeypatch.setattr(rows, "CPU_CHUNK", 2**14)
    lengths, convert = [], rows.as_tensor
    monkeypatch.setattr(rows, "as_tensor", lambda part: lengths.append(len(part)) or convert(part))
    X = (blobs([10000] * 3)[0] + 100).astype(np.uint8)
    FuzzyCMeans(3, standardize=True, device="cpu", random_state=0).fit(X).transform(X)
    assert max(lengths) <= 4096


def test_a_plain_array_is_not_copied():
    X = np.ones((10, 3), np.float32)
    table = rows.Rows(X, device=torch.device("cpu"), dtype=torch.float32).keep()
    assert np.shares_memory(table.source.numpy(), X)


@pytest.mark.parametrize("expected", [0, 6, 50])
def test_chunks_are_joined_whatever_length_was_expected(expected):
    values = np.arange(12).reshape(6, 2)
    np.testing.assert_array_equal(stack(np.split(values, [1, 5]), range(expected)), values)
