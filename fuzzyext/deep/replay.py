"""Runs a training step as a replayed CUDA graph."""

import threading
import warnings
from collections.abc import Callable, Iterator

import torch

WARM_UP_CALLS = 3
_capturing = threading.Lock()  # beginning a capture synchronises, which another capture forbids
# torch has 32 streams to hand out, and destroying a graph frees its stream's cuBLAS workspace.
# So a stream serves one graph at a time, and then the next.
_idle_streams: dict[torch.device, list[torch.cuda.Stream]] = {}


def replayed(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Each call of the result runs ``step`` exactly once: on a GPU, soon as a graph."""
    return _steps(step, device).__next__ if device.type == "cuda" else step


def _steps(step: Callable[[], None], device: torch.device) -> Iterator[None]:
    idle, graph = _idle_streams.setdefault(device, []), torch.cuda.CUDAGraph()
    with _capturing:
        stream = idle.pop() if idle else torch.cuda.Stream(device)
    try:
        for _ in range(WARM_UP_CALLS):
            stream.wait_stream(torch.cuda.current_stream(device))
            with torch.cuda.device(device), torch.cuda.stream(stream):
                step()
            torch.cuda.current_stream(device).wait_stream(stream)
            yield
        advance = step
        try:
            # A failed capture does not restore the current stream itself.
            with _capturing, torch.cuda.device(device), torch.cuda.stream(stream):  # noqa: SIM117
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    step()
            advance = graph.replay
        except RuntimeError as failure:
            cause = str(failure).partition("\n")[0]
            warnings.warn(
                f"training is slower, as no CUDA graph was captured: {cause}", stacklevel=2
            )
        while True:
            with torch.cuda.device(device):
                advance()
            yield
    finally:
        graph.reset()
        idle.append(stream)
