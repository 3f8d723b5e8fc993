import pytest
import torch

from fuzzyext.backend import extension

INSTRUCTION_SETS = extension.instruction_sets() if extension else ["baseline"]
CUDA = ["cuda"] if torch.cuda.is_available() else []


@pytest.fixture(params=["cpu", *CUDA])
def device(request):
    """Each device that the machine has."""
    return torch.device(request.param)


@pytest.fixture(params=[*INSTRUCTION_SETS, *CUDA])
def target(request):
    """The device to use, once for each set of kernels that the machine can run."""
    if extension and request.param != "cuda":
        extension.set_instruction_set(request.param)
    yield torch.device("cuda" if request.param == "cuda" else "cpu")
    if extension:
        extension.set_instruction_set(INSTRUCTION_SETS[-1])
