import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits
from torch.utils._python_dispatch import TorchDispatchMode

import fuzzyext
from benchmarks.busy import busy_processes
from fuzzyext import ops, threads
from fuzzyext.backend import HAS_KERNELS, extension
from fuzzyext.convolution import Conv2d
from fuzzyext.threads import map_tasks, on_one_thread, shared_threads

pytestmark = pytest.mark.skipif(
    not HAS_KERNELS or sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2,
    reason="needs the kernels, Linux and two CPUs",
)


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@contextmanager
def on_cpus(count):
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(before)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def in_new_thread(function):
    """Its workers start with its own affinity."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def masks():
    found = {}
    for thread in map(int, os.listdir("/proc/self/task")):
        try:
            found[thread] = os.sched_getaffinity(thread)
        except ProcessLookupError:
            continue
    return found


def blas_threads():
    return {p["num_threads"] for p in threadpool_info() if p.get("threading_layer") == "pthreads"}


def sums():
    """Of the kinds whose rounding follows the number of threads."""
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(8, 32, 32, 64, generator=generator)
    weight = (torch.randn(2, 3, 64, 64, generator=generator) / 14).requires_grad_()
    layer = Conv2d(64, 16, 3, bias=False)
    torch.nn.init.normal_(layer.weight, generator=generator)
    total = layer(x.permute(0, 3, 1, 2)).square().sum()
    total = total + ops.dilated_blocks(x[0], weight, torch.zeros(2, 64))[0].square().sum()
    return [total, x.sum(), *torch.autograd.grad(total, [weight, layer.weight])]


def test_a_crowded_team_is_confined_with_the_same_results_and_then_freed():
    def work():
        expected, allowed = sums(), os.sched_getaffinity(0)
        bystander = threading.main_thread().native_id
        with busy_processes(3), shared_threads():
            deadline = time.monotonic() + 30
            while not extension.confined_cpus():
                assert time.monotonic() < deadline
                sums()
            child = threading.Thread(target=done.wait)
            child.start()
            assert sum(len(mask) == 1 for mask in masks().values()) >= 3
            assert masks()[bystander] == allowed
            assert all(map(torch.equal, sums(), expected))
        assert all(mask >= allowed for mask in masks().values())

    done = threading.Event()
    try:
        with on_cpus(2):
            in_new_thread(work)
    finally:
        done.set()


def test_a_team_with_no_work_is_left_alone():
    @shared_threads()
    def wait():
        time.sleep(0.2)
        return extension.confined_cpus()

    assert any(in_new_thread(wait) == 0 for _ in range(5))  # its start-up may meet real load


def test_limits_hold_for_one_thread_until_it_leaves_even_by_an_error():
    with on_cpus(1), pytest.raises(KeyError), shared_threads():
        with shared_threads():
            assert torch.get_num_threads() == 1
        assert torch.get_num_threads() == 1 and in_new_thread(torch.get_num_threads) == 2
        raise KeyError
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize(("torch_threads", "quota", "expected"), [(1, 8, 1), (2, 1, 1), (2, 8, 2)])
def test_takes_the_fewer_of_torchs_threads_and_the_quota(
    monkeypatch, torch_threads, quota, expected
):
    monkeypatch.setattr(threads.joblib, "cpu_count", lambda: quota)
    monkeypatch.setattr(threads, "_cpu_count", threads._cpu_count.__wrapped__)
    torch.set_num_threads(torch_threads)
    assert shared_threads()(torch.get_num_threads)() == expected


def test_the_main_thread_alone_limits_numpy_and_restores_it():
    threads._other_pools.cache_clear()
    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("NumPy has no pool of its own")
        assert shared_threads()(blas_threads)() == {1}
        assert in_new_thread(shared_threads()(blas_threads)) == blas_threads() == {2}


def test_concurrent_calls_give_the_results_of_one():
    expected = sums()
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda _: shared_threads()(sums)(), range(6)):
            assert all(map(torch.equal, found, expected))


FORK = """
import os, signal, torch
from fuzzyext.threads import shared_threads
torch.set_num_threads(2)
x = torch.rand(10**6)
with shared_threads():
    total = x.sum()
    if not (child := os.fork()):
        signal.alarm(20)
        same = x.sum() == total
if not child:
    os._exit(0 if same and shared_threads()(x.sum)() == total else 1)
assert x.sum() == total and os.waitpid(child, 0)[1] == 0
"""


def test_a_forked_child_has_working_threads():
    subprocess.run([sys.executable, "-c", FORK], check=True, cwd=Path(__file__).parents[1])


def test_tasks_run_on_one_thread_each_and_pass_on_an_error():
    assert map_tasks(lambda i: (i, torch.get_num_threads()), 5) == [(i, 1) for i in range(5)]
    with pytest.raises(ZeroDivisionError):
        map_tasks(lambda i: 1 / (i - 3), 5)
    assert on_one_thread(torch.get_num_threads) == 1 and torch.get_num_threads() == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("shape", "bias"), [((9, 3, 20, 20), True), ((2, 24, 3, 3), False)])
def test_the_convolution_has_torchs_gradients(shape, bias, dtype):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    plain, ours = (kind(shape[1], 40, 3, 2, 1, bias=bias) for kind in (torch.nn.Conv2d, Conv2d))
    ours.load_state_dict(plain.state_dict())
    results = []
    for layer in (plain, ours):
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            y = layer(x).relu_().float()
        results.append([y, *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])])
    for theirs, found in zip(*results, strict=True):
        assert (found - theirs).norm() <= 4 * torch.finfo(dtype).eps * theirs.norm()


class Spinners(TorchDispatchMode):
    """Collects the calls under ``shared_threads`` whose threads would spin for each other."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        name = op.__name__.split(".")[0]
        lapack = "linalg" in name and not any(s in name for s in ("norm", "check", "cross"))
        spins = lapack or name == "convolution_backward" and any(args[-1][1:])
        if spins and getattr(threads._local, "inside", False) and torch.get_num_threads() > 1:
            self.found.add(name)
        return op(*args, **kwargs or {})


def test_no_fit_calls_a_routine_that_spins():
    rng = np.random.default_rng(0)
    steps = {"pretrain_steps": 1, "joint_steps": 1, "device": "cpu"}
    with Spinners() as spinners:
        with shared_threads():
            torch.linalg.qr(torch.eye(3))
        assert spinners.found.pop() == "linalg_qr"
        fuzzyext.FuzzyCMeans(3, device="cpu").fit(rng.random((50, 3)))
        fuzzyext.FCACC(3, **steps).fit(rng.random((400, 16)))
        fuzzyext.DAFC(3, **steps).fit(rng.random((40, 8, 8)))
    assert not spinners.found, "use on_one_thread, or fuzzyext.convolution.Conv2d"


def test_taps_that_meet_only_padding_get_no_gradient():
    layer = Conv2d(64, 128, 3, 2, 1).to(memory_format=torch.channels_last)
    x = torch.ones(24, 64, 2, 1).contiguous(memory_format=torch.channels_last)
    for size in range(1, 8):  # leave NaN in freed memory, where an unwritten gradient would lie
        dirty = [torch.full((size * 20_000,), torch.nan) for _ in range(8)]
        del dirty
        with torch.autocast("cpu"):
            y = layer(x)
        assert (torch.autograd.grad(y.float().sum(), layer.weight)[0][..., ::2] == 0).all()
