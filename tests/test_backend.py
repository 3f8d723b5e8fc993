import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import fuzzyext
from fuzzyext import backend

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
def test_auto_takes_only_a_gpu_that_the_kernels_run_on(monkeypatch, built, card, usable):
    monkeypatch.setattr(backend, "extension", SimpleNamespace(cuda_architectures=built))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: card)
    if usable:
        assert backend.default_device().type == "cuda"
    else:
        with pytest.warns(UserWarning, match="no CUDA kernels"):
            assert backend.default_device().type == "cpu"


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
