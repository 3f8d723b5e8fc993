import importlib.util
import os
import shutil
import subprocess
import sysconfig
import zipfile
from pathlib import Path

import pytest
import torch

import fuzzyext

ROOT = Path(__file__).parents[1]
CMAKE = shutil.which("cmake", path=sysconfig.get_path("scripts")) or shutil.which("cmake")


@pytest.fixture
def backend():
    pytest.importorskip("scikit_build_core")
    spec = importlib.util.spec_from_file_location("backend", ROOT / "buildsys/backend.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_asks_for_torch_only_where_none_that_fits_is_installed(backend, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("CXX", "c++")
    assert Path(backend.installed_torch()).samefile(Path(torch.__file__).parent)
    assert not any("torch" in name for name in backend.get_requires_for_build_wheel())
    monkeypatch.setattr(backend, "TORCH", backend.Requirement("torch>=99"))
    assert "torch>=99" in backend.get_requires_for_build_wheel()


def test_builds_a_pure_wheel_where_there_is_no_compiler(backend, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("CMAKE_EXECUTABLE", str(tmp_path / "missing"))
    assert backend.get_requires_for_build_wheel() == []
    backend.prepare_metadata_for_build_wheel(str(tmp_path))
    wheel = backend.build_wheel(str(tmp_path))
    assert wheel == f"fuzzyext-{fuzzyext.__version__}-py3-none-any.whl"
    names = zipfile.ZipFile(tmp_path / wheel).namelist()
    assert "fuzzyext/reference/fcm.py" in names
    assert not any(name.endswith(".so") for name in names)


@pytest.mark.skipif(not CMAKE or os.name != "posix", reason="needs cmake and a shell")
@pytest.mark.parametrize(
    ("variables", "cards", "expected"),
    [
        ({"CUDAARCHS": "89", "TORCH_CUDA_ARCH_LIST": "8.0"}, ["9.0"], "89"),
        ({"TORCH_CUDA_ARCH_LIST": "7.0 8.6;12.0+PTX"}, ["9.0"], "86-real;120"),
        ({}, ["9.0", "9.0", "7.5"], "90;75"),
        ({}, ["13.0", "10.3"], "120;100"),
        ({"TORCH_CUDA_ARCH_LIST": "8.0 14.0"}, [], "80-real;120"),
        ({"CUDAARCHS": "native"}, [], "native"),
        ({}, ["6.1"], "75-real;80-real;90"),
        ({}, [], "75-real;80-real;90"),
    ],
)
def test_choice_of_architectures(tmp_path, variables, cards, expected):
    fake = tmp_path / "nvidia-smi"
    fake.write_text("#!/bin/sh\n" + "".join(f"echo {card}\n" for card in cards))
    fake.chmod(0o755)
    script = tmp_path / "script.cmake"
    script.write_text(
        f'include("{ROOT}/buildsys/architectures.cmake")\n'
        'choose_architectures(chosen "75;80;86;89;120;90;100")\nmessage("${chosen}")\n'
    )
    environment = {"PATH": str(tmp_path), **variables}
    result = subprocess.run([CMAKE, "-P", script], env=environment, capture_output=True, text=True)
    assert result.stderr.strip() == expected
