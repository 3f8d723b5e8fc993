"""Loads the kernels, picks the device, and holds the switch between kernels and twins."""

import functools
import importlib
import importlib.util
import os
import platform
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import torch  # before the extension, which links against its libraries

from fuzzyext import __version__

P = ParamSpec("P")
R = TypeVar("R")

HAS_KERNELS = importlib.util.find_spec("fuzzyext._C") is not None
extension: Any = importlib.import_module("fuzzyext._C") if HAS_KERNELS else None
if not HAS_KERNELS:
    warnings.warn(
        "fuzzyext's kernels are not built, so it runs on their slower plain-PyTorch twins",
        stacklevel=2,
    )


class _Switch(threading.local):
    def __init__(self) -> None:
        self.twins = not HAS_KERNELS or os.environ.get("FUZZYEXT_TWINS") == "1"


_switch = _Switch()
_lock = threading.Lock()
_faults: dict[torch.device, str | None] = {}
_warned: set[torch.device] = set()
_flags_lock = threading.Lock()
_flags_before: list[tuple[bool, bool]] = []  # of cuDNN, once for each caller that holds them


def twins_in_use() -> bool:
    """Whether the ops run as plain PyTorch in this thread."""
    return _switch.twins


@contextmanager
def use_twins() -> Iterator[None]:
    """Run every op as its plain-PyTorch twin, in this thread, inside the ``with`` block."""
    before, _switch.twins = _switch.twins, True
    try:
        yield
    finally:
        _switch.twins = before


def with_twin(twin: Callable[..., Any]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorate an op's wrapper so that the switch sends its calls to ``twin``."""

    def decorate(op: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(op)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            return twin(*args, **kwargs) if _switch.twins else op(*args, **kwargs)

        return call

    return decorate


def sent(x: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A CPU tensor on ``device``. Unlike ``to``, this does not wait for a GPU's earlier work."""
    return x.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else x


@contextmanager
def repeatable_convolutions(device: torch.device) -> Iterator[None]:
    """Hold cuDNN to deterministic algorithms. The last thread to leave restores its flags."""
    if device.type != "cuda":
        yield
        return
    cudnn = torch.backends.cudnn
    with _flags_lock:
        _flags_before.append((cudnn.deterministic, cudnn.benchmark))
        cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        with _flags_lock:
            cudnn.deterministic, cudnn.benchmark = _flags_before.pop()


def default_device() -> torch.device:
    """What ``device="auto"`` means: the GPU if the kernels work on it, and else the CPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    device = torch.device("cuda", torch.cuda.current_device())
    fault = _fault(device)
    if fault is None:
        return device
    if device not in _warned:
        _warned.add(device)
        warnings.warn(f"running on the CPU, because {fault}", stacklevel=2)
    return torch.device("cpu")


def proven_device(device: torch.device | str) -> torch.device:
    """A device that was asked for, with its index. Raises ValueError if it does not work."""
    device = torch.device(device)
    if device.type != "cuda":
        return device
    if not torch.cuda.is_available() or (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device={str(device)!r} was asked for, but torch finds no such CUDA GPU")
    if device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    if fault := _fault(device):
        raise ValueError(f"device={str(device)!r} was asked for, but {fault}")
    return device


def _fault(device: torch.device) -> str | None:
    """Why a GPU cannot be used. The kernels are tried on it once in a process."""
    if twins_in_use():
        return None
    if not _has_kernels_for(*torch.cuda.get_device_capability(device)):
        return (
            "fuzzyext has no CUDA kernels for this GPU. To use a card of compute capability 7.5 or "
            "more, install fuzzyext again with nvcc on PATH."
        )
    with _lock:
        if device not in _faults:
            _faults[device] = importlib.import_module("fuzzyext.selftest").find_fault(device)
    return _faults[device] and (
        f"fuzzyext's kernels do not work on this GPU: {_faults[device]}. They need a driver "
        f"for CUDA {extension.cuda_version}; `fuzzyext info --check` says more."
    )


def _has_kernels_for(major: int, minor: int) -> bool:
    """Machine code ("-real") serves later cards of its generation; PTX serves all later cards."""
    for architecture in extension.cuda_architectures.split():
        number = re.match(r"\d+", architecture)
        if number is None:  # "native" or "all"
            return (major, minor) >= (7, 5)
        built = divmod(int(number[0]), 10)
        if built <= (major, minor) and (built[0] == major or not architecture.endswith("-real")):
            return True
    return False


def build_info() -> dict[str, Any]:
    """Versions, and the kernels that this install holds.

    Returns
    -------
    dict
        ``fuzzyext``, ``python`` and ``torch`` are versions. ``compiler`` built the kernels, and
        ``cpu_instruction_set`` names those in use; both are None in an install without kernels.
        ``cuda`` is the version of nvcc, or None, and ``cuda_architectures`` lists its targets.

    Examples
    --------
    >>> import fuzzyext
    >>> fuzzyext.build_info()["fuzzyext"] == fuzzyext.__version__
    True
    """
    return {
        "fuzzyext": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "compiler": extension.compiler if extension else None,
        "cpu_instruction_set": extension.instruction_set() if extension else None,
        "cuda": (extension.cuda_version or None) if extension else None,
        "cuda_architectures": extension.cuda_architectures.split() if extension else [],
    }
