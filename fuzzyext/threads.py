"""Threads that share the machine with other programs. ``csrc/threads/team.h`` says how."""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import joblib
import torch
from threadpoolctl import ThreadpoolController

from fuzzyext.backend import extension

R = TypeVar("R")

_local = threading.local()


@contextmanager
def shared_threads() -> Iterator[None]:
    """Keep torch and the kernels fast in this thread, whatever else the machine is doing.

    The number of threads is torch's, within the CPU affinity and the container's quota. The load
    decides only where they run, and so never changes a result. scikit-learn gets one thread, and
    in the main thread so do NumPy and SciPy. All is restored on leaving. It nests, and serves as a
    decorator too.

    Two things spin in ways of their own. So call LAPACK through :func:`on_one_thread`, and train
    convolutions as :class:`fuzzyext.convolution.Conv2d`.
    """
    if getattr(_local, "inside", False):
        yield
        return
    _local.inside = True
    try:
        pools = _other_pools(threading.current_thread() is threading.main_thread())
        with pools.limit(limits=1), _team():
            yield
    finally:
        _local.inside = False


def map_tasks(task: Callable[[int], R], count: int) -> list[R]:
    """Return ``task(i)`` for each ``i < count``, from torch's threads, each working by itself."""
    if extension is None:
        return list(map(task, range(count)))
    return extension.run_serial_tasks(count, task)


def on_one_thread(function: Callable[..., R], *args: Any, **kwargs: Any) -> R:
    """Call a factorisation, such as ``torch.linalg.qr``, with no threads to wait for."""
    return map_tasks(lambda _: function(*args, **kwargs), 1)[0]


@contextmanager
def _team() -> Iterator[None]:
    if extension is None:
        yield
        return
    cpus = _cpu_count(int(time.monotonic()), *getattr(os, "sched_getaffinity", lambda _: ())(0))
    try:
        extension.enter_team(min(torch.get_num_threads(), cpus))
        yield
    finally:
        extension.leave_team()


@functools.lru_cache(maxsize=1)
def _cpu_count(*_: int) -> int:
    """Within the affinity and the quota, whose files are read again when the arguments change."""
    return joblib.cpu_count()


@functools.cache
def _other_pools(main_thread: bool) -> ThreadpoolController:
    """scikit-learn has one for each thread. NumPy's serves them all, so one alone may limit it."""
    pools = ThreadpoolController()
    paths = [
        pool["filepath"]
        for pool in pools.info()
        if "scikit_learn" in pool["filepath"]
        or (main_thread and pool.get("threading_layer") == "pthreads")
    ]
    return pools.select(filepath=paths)
