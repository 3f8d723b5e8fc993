import pytest
import torch

from fuzzyext.backend import twins_in_use
from tests.pretend_gpu import PretendGPU


@pytest.fixture
def gpu():
    if twins_in_use():
        pytest.skip("needs the kernels")
    with PretendGPU() as gpu:
        yield gpu


@pytest.fixture
def tf32():
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    yield
    matmul.fp32_precision = before
