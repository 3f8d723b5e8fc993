"""Runs a training step as a replayed CUDA graph."""

import threading
from collections.abc import Callable

import torch

WARM_UP_CALLS = 3
_capturing = threading.Lock()  # beginning a capture synchronises, which another capture forbids


def replayed(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Each call of the result runs ``step`` exactly once: on a GPU, soon as a graph."""
    if device.type != "cuda":
        return step
    graph, stream, calls = torch.cuda.CUDAGraph(), torch.cuda.Stream(device), 0

    def run() -> None:
        nonlocal calls
        calls += 1
        with torch.cuda.device(device):
            if calls <= WARM_UP_CALLS:
                stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(stream):
                    step()
                torch.cuda.current_stream().wait_stream(stream)
                return
            if calls == WARM_UP_CALLS + 1:
                capture = torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local")
                with _capturing, capture:
                    step()
            graph.replay()

    return run
