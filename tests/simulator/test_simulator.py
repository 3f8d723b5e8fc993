"""The simulator runs right kernels, and catches wrong ones."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.instrumented import ASAN_OPTIONS, COMPILER, SUPPORTED

HERE = Path(__file__).parent
pytestmark = pytest.mark.skipif(
    not (SUPPORTED and shutil.which(COMPILER)), reason="needs g++ on x86-64 Linux"
)


@pytest.fixture(scope="module")
def run_sample(tmp_path_factory):
    program = tmp_path_factory.mktemp("simulator") / "samples"
    flags = ["-std=c++20", "-fsanitize=address", "-DFUZZYEXT_SIMULATE", f"-I{HERE.parent}"]
    sources = [HERE / "fibres.cpp", "-xc++", HERE / "samples.cu"]
    subprocess.run([COMPILER, *flags, *sources, "-o", program], check=True)
    environment = {**os.environ, "ASAN_OPTIONS": ASAN_OPTIONS}
    return lambda name: subprocess.run(
        [program, name], capture_output=True, text=True, env=environment
    )


@pytest.mark.parametrize("name", ["reductions", "tile_product"])
def test_runs_a_right_kernel(run_sample, name):
    result = run_sample(name)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("missing_barrier", "wrong result"),
        ("divergent_shuffle", "some lanes wait for their warp"),
        ("misaligned_tile", "not 32-byte aligned"),
        ("past_global_memory", "heap-buffer-overflow"),
        ("past_shared_memory", "heap-buffer-overflow"),
    ],
)
def test_catches_a_wrong_kernel(run_sample, name, complaint):
    result = run_sample(name)
    assert result.returncode != 0
    assert complaint in result.stderr
