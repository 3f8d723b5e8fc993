import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import fuzzyext
from fuzzyext import backend, selftest
from fuzzyext.cli import info, main

needs_kernels = pytest.mark.skipif(backend.twins_in_use(), reason="runs on the twins")


@needs_kernels
def test_the_switch_holds_for_one_block_of_one_thread():
    op = backend.with_twin(lambda: "twin")(lambda: "kernel")
    elsewhere = []
    with fuzzyext.use_twins():
        thread = threading.Thread(target=lambda: elsewhere.append(op()))
        thread.start()
        thread.join()
        assert op() == "twin"
    assert elsewhere == ["kernel"] and op() == "kernel"


@needs_kernels
def test_build_info_names_the_kernels_in_use(target, request):
    info = fuzzyext.build_info()
    if target.type == "cpu":
        assert info["cpu_instruction_set"] == request.node.callspec.params["target"]
    assert (info["cuda"] is None) == (info["cuda_architectures"] == [])


@pytest.fixture
def gpu(monkeypatch):
    """Two pretended cards. Those tried are in ``tried``, and ``faults`` holds what is found."""
    gpu = SimpleNamespace(
        cuda_architectures="90", cuda_version="13.0", card=(9, 0), faults={}, tried=[]
    )

    def find_fault(device):
        gpu.tried.append(device.index)
        return gpu.faults.get(device.index)

    for name, value in {"extension": gpu, "_faults": {}, "_warned": set()}.items():
        monkeypatch.setattr(backend, name, value)
    monkeypatch.setattr(selftest, "find_fault", find_fault)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: gpu.card)
    return gpu


@needs_kernels
@pytest.mark.parametrize(
    ("built", "card", "usable"),
    [
        ("", (9, 0), False),
        ("75-real 80-real 90", (7, 0), False),
        ("75-real 80-real 90", (8, 9), True),
        ("75-real 80-real 90", (12, 0), True),
        ("86-real", (8, 0), False),
        ("86-real", (9, 0), False),
        ("native", (8, 6), True),
    ],
)
def test_auto_takes_only_a_gpu_that_the_kernels_run_on(gpu, built, card, usable):
    gpu.cuda_architectures, gpu.card = built, card
    if usable:
        assert backend.default_device().type == "cuda"
    else:
        with pytest.warns(UserWarning, match="no CUDA kernels"):
            assert backend.default_device().type == "cpu"


@needs_kernels
def test_a_faulty_gpu_is_tried_once_and_warned_of_once(gpu):
    gpu.faults[0] = "fcm_step failed: driver too old"
    with pytest.warns(UserWarning, match="on the CPU.*driver too old") as caught:
        assert [backend.default_device().type for _ in range(2)] == ["cpu", "cpu"]
    with pytest.raises(ValueError, match="'cuda:0' was asked for.*driver too old"):
        backend.proven_device("cuda")
    assert (
        backend.proven_device("cuda:1") == backend.proven_device("cuda:1") == torch.device("cuda:1")
    )
    assert len(caught) == 1 and gpu.tried == [0, 1]
    with fuzzyext.use_twins():
        assert backend.default_device().type == "cuda"


def test_names_a_missing_gpu(gpu):
    assert backend.proven_device("cpu").type == "cpu"
    with pytest.raises(ValueError, match="'cuda:2'.*no such CUDA GPU"):
        backend.proven_device("cuda:2")


@needs_kernels
def test_the_check_prints_every_op_and_fails_on_a_wrong_one(monkeypatch, capsys):
    monkeypatch.setattr(info, "SCALES", (1, 2))
    monkeypatch.setattr(info, "SECONDS_A_TIMING", 0)
    assert main(["info", "--check"]) == 0
    assert capsys.readouterr().out.count("| ok ") == len(selftest.trials())
    monkeypatch.setattr(fuzzyext.ops, "random_normal", fuzzyext.ops.random_uniform)
    assert main(["info", "--check"]) == 1
    printed = capsys.readouterr()
    assert printed.out.count("FAILED") == 1 and "random_normal differs" in printed.err


WITHOUT_KERNELS = """
import sys
sys.modules["fuzzyext._C"] = None
import fuzzyext
print(fuzzyext.FuzzyCMeans(2, random_state=0).fit([[0], [1], [9], [10]]).memberships_.shape)
print(fuzzyext.build_info()["cpu_instruction_set"])
"""


def test_runs_without_the_extension_and_warns_once():
    command = [sys.executable, "-c", WITHOUT_KERNELS]
    root = Path(__file__).parents[1]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert result.stdout.splitlines() == ["(4, 2)", "None"], result.stderr
    assert result.stderr.count("kernels are not built") == 1
