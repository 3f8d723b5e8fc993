"""What the kernel benchmarks share: verify, time, find the peak memory and the hardware's limit.

CPU times are warm: data that fits in a cache stays there. GPU times are cold: L2 is overwritten
before each call, and CUDA events time it.
"""

import contextlib
import ctypes
import functools
import platform
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

Run = Callable[[], Any]  # returns a tensor or an array, or a sequence of them

KERNEL = "fuzzyext"
ROUNDS, SECONDS_A_ROUND = 3, 0.1
clock = time.perf_counter  # for calls on a CPU


@dataclass
class Rival:
    """An implementation whose result differs from the op's, or whose call does more."""

    run: Run
    expected: Run
    overhead: Run | None = None  # its time is taken off that of `run`
    repeats: int = 1  # how many more times `run` does the op than `overhead`
    tolerance: float = 1e-4


@dataclass
class Case:
    """One op at one size."""

    op: str
    size: str
    kernel: Run | Rival
    baselines: dict[str, Run | Rival]  # the twins go by "eager" and "compiled"
    flops: float  # the least arithmetic that the op needs
    traffic: float  # the least bytes that it must read and write
    backward: bool = False
    expected: Run | None = None  # by default, what the eager twin gives
    tolerance: float = 1e-4  # relative, in norm
    bits: int = 32  # of the kernel's operands; the limit takes narrower ones as that much faster


def call(function: Callable[..., Any], *arguments: Any, backward: bool = False) -> Run:
    """Bind the arguments. With `backward`, also return the gradients of those that want one."""
    if not backward:
        return torch.no_grad()(functools.partial(function, *arguments))
    leaves = [a for a in arguments if isinstance(a, Tensor) and a.requires_grad]
    upstream: list[Tensor] = []

    def run() -> Sequence[Tensor]:
        result = function(*arguments)
        if not upstream:
            generator = torch.Generator().manual_seed(0)
            upstream.append(torch.randn(result.shape, generator=generator).to(result))
        return result.detach(), *torch.autograd.grad(result, leaves, upstream)

    return run


def compiled(function: Callable[..., Any], device: torch.device, dynamic: bool = False) -> Any:
    """The function under ``torch.compile``, with CUDA graphs on a GPU."""
    mode = "reduce-overhead" if device.type == "cuda" else None
    return torch.compile(function, mode=mode, dynamic=dynamic)


def measure(case: Case, device: torch.device) -> list[dict[str, Any]]:
    """Verify every implementation, time them in turns, and return a row for each."""
    oracle = case.expected or case.baselines["eager"]
    assert not isinstance(oracle, Rival)
    expected = _copied(oracle())
    rivals = {
        name: run
        if isinstance(run, Rival)
        else Rival(run, lambda: expected, tolerance=case.tolerance)
        for name, run in {KERNEL: case.kernel, **case.baselines}.items()
    }
    for name, rival in rivals.items():
        verify(rival.run(), rival.expected(), rival.tolerance, f"{name}: {case.op}, {case.size}")

    samples: dict[str, list[float]] = {name: [] for name in rivals}
    overheads: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(ROUNDS):
        for name, rival in rivals.items():
            overheads[name] += seconds(rival.overhead, device) if rival.overhead else [0]
            samples[name] += seconds(rival.run, device)

    rate = peak_flops(device) * 32 / case.bits
    limit = max(case.flops / rate, case.traffic / bandwidth(device, case.traffic))
    rows = []
    for name, rival in rivals.items():
        times = (np.array(samples[name]) - np.median(overheads[name])) / rival.repeats
        low, median, high = np.percentile(times, [20, 50, 80])
        rows.append(
            {
                "op": case.op,
                "size": case.size,
                "mode": "forward+backward" if case.backward else "forward",
                "implementation": name,
                "median_ms": median * 1e3,
                "p20_ms": low * 1e3,
                "p80_ms": high * 1e3,
                "peak_mb": peak_bytes(rival.run, device) / 1e6,
                "gb_per_s": case.traffic / median / 1e9,
                "gflop_per_s": case.flops / median / 1e9,
                "share_of_limit": limit / median,
            }
        )
    return rows


def verify(found: Any, expected: Any, tolerance: float, what: str) -> None:
    """Stop on a mismatch. NaN is one."""
    for ours, theirs in zip(_copied(found), _copied(expected), strict=True):
        if ours.shape != theirs.shape:
            raise SystemExit(f"{what}: shape {ours.shape} in place of {theirs.shape}")
        error, size = (ours - theirs).norm(), theirs.norm()
        if not error <= tolerance * size:
            raise SystemExit(f"{what}: wrong by a relative {error / size:.1e}")


def seconds(run: Run, device: torch.device) -> list[float]:
    """The times of as many calls as fit in a round, and of one at least."""
    times: list[float] = []
    end = time.perf_counter() + SECONDS_A_ROUND
    while not times or time.perf_counter() < end:
        if device.type == "cuda":
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            torch.compiler.cudagraph_mark_step_begin()
            _larger_than_cache(device).zero_()
            start.record()
            run()
            stop.record()
            stop.synchronize()
            times.append(start.elapsed_time(stop) / 1e3)
        else:
            before = clock()
            run()
            times.append(clock() - before)
    return times


def peak_bytes(run: Run, device: torch.device) -> float:
    """The most memory that a call holds, its outputs included. On a CPU this needs Linux.

    A replayed CUDA graph allocates nothing: its own pool is not counted.
    """
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        run()
        return torch.cuda.max_memory_allocated(device) - before
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or the call would reuse freed pages unseen
        Path("/proc/self/clear_refs").write_text("5")  # restarts the high-water mark
    except OSError:
        return float("nan")
    before = _resident_peak()
    run()
    return max(0, _resident_peak() - before)


@functools.cache
def peak_flops(device: torch.device) -> float:
    """The best float32 rate of a large matrix product.

    On a CPU, NumPy and oneDNN try too: a BLAS that does not know the processor runs at half speed.
    """
    size = 8192 if device.type == "cuda" else 1024
    a, b = torch.rand(2, size, size, device=device)
    runs: list[Run] = [lambda: a @ b]
    if device.type == "cpu":
        runs.append(lambda: a.numpy() @ b.numpy())
        if torch.backends.mkldnn.is_available():
            runs.append(functools.partial(torch.nn.functional.linear, a.to_mkldnn(), b.to_mkldnn()))
    best = min(min(seconds(run, device)) for run in runs for _ in range(ROUNDS))
    time.sleep(0.2)  # NumPy's threads spin for a while after their work
    return 2 * size**3 / best


def bandwidth(device: torch.device, traffic: float) -> float:
    """Bytes a second at which memory is read. On a CPU, that of a cache that holds `traffic`."""
    buffer = _larger_than_cache(device)
    parts = [buffer]
    if device.type == "cpu":
        parts.append(buffer[: max(1 << 18, int(traffic) // buffer.element_size())])
    return max(part.nbytes / min(seconds(part.sum, device)) for part in parts)


def hardware(device: torch.device) -> str:
    """The name of the card, or that of the processor with the number of threads in use."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        name = found[1] if found else name
    threads = "1 thread" if torch.get_num_threads() == 1 else f"{torch.get_num_threads()} threads"
    threads += ", CPU time" if clock is time.process_time else ""
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}, {threads}"


@functools.cache
def _larger_than_cache(device: torch.device) -> Tensor:
    return torch.ones(1 << 27, device=device)


def _resident_peak() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def _copied(result: Any) -> list[Tensor]:
    parts = result if isinstance(result, tuple | list) else [result]
    return [torch.as_tensor(part).detach().to("cpu", torch.float64, copy=True) for part in parts]
