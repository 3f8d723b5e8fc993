import pytest
import torch

from tests.instrumented import load_requested_build

SIMULATED = load_requested_build() == "simulator"

from fuzzyext.backend import default_device, extension  # noqa: E402 (after the build is chosen)

INSTRUCTION_SETS = extension.instruction_sets() if extension else ["baseline"]
CUDA = ["cuda"] if default_device().type == "cuda" else []
# Simulated cards have the compute capability and the shared memory of a T4 and of an H100.
TARGETS = ["sm_75", "sm_90"] if SIMULATED else [*INSTRUCTION_SETS, *CUDA]


@pytest.fixture(params=["cpu", *CUDA])
def device(request):
    """Each device that the machine has."""
    return torch.device(request.param)


@pytest.fixture(params=TARGETS)
def target(request, monkeypatch):
    """The device to use, once for each set of kernels that the machine can run."""
    if SIMULATED:
        monkeypatch.setenv("FUZZYEXT_SIMULATED_CARD", request.param.removeprefix("sm_"))
    elif extension and request.param != "cuda":
        extension.set_instruction_set(request.param)
    yield torch.device("cuda" if request.param == "cuda" else "cpu")
    if extension:
        extension.set_instruction_set(INSTRUCTION_SETS[-1])
