"""``fuzzyext info``."""

import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from importlib import metadata

import torch

from fuzzyext import ops, reference, selftest
from fuzzyext.backend import build_info, default_device, twins_in_use
from fuzzyext.cli.console import plain_warnings, say
from fuzzyext.extras import EXTRA_OF

SCALES = (1, 4, 15)  # of the trials; the last is timed
SECONDS_A_TIMING = 0.2


def run(args: Namespace) -> None:
    gpus = [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())]
    with plain_warnings():
        facts = build_info() | {"gpus": gpus, "default_device": default_device()}
    facts["threads"] = torch.get_num_threads()
    for package, extra in EXTRA_OF.items():
        try:
            facts[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            facts[package] = f"not installed (the [{extra}] extra)"
    width = max(map(len, facts))
    for name, value in facts.items():
        shown = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
        say(f"{name.replace('_', ' '):{width}}  {'none' if shown in ('', None) else shown}")
    if args.check:
        _check(torch.device("cuda", torch.cuda.current_device()) if gpus else torch.device("cpu"))


def _check(device: torch.device) -> None:
    """Print a Markdown table, which a bug report can take as it is."""
    if twins_in_use():
        raise ValueError(
            "there are no kernels to check: they are not built, or FUZZYEXT_TWINS is set"
        )
    row = "| {:29} | {:>7} | {:>7} | {:>9} | {:>9} | {:6} |".format
    say("")
    say(row(f"op on {device}", "error", "allowed", "kernel ms", "twin ms", "result"))
    say(row(*("-" * width for width in (29, 7, 7, 9, 9, 6))))
    faults = []
    for sizes in zip(*map(selftest.trials, SCALES), strict=True):
        trial, cells, fault = sizes[-1], ["", "", "", ""], None
        try:
            error = max(size.error(device) for size in sizes)
            cells[:2] = f"{error:.0e}", f"{trial.tolerance:.0e}"
            if error > trial.tolerance:
                fault = "differs from its twin"
            else:
                cells[2:] = (f"{_ms(trial.bound(m, device), device):.3f}" for m in (ops, reference))
        except (RuntimeError, ValueError) as failure:
            fault = f"failed: {str(failure).partition(chr(10))[0]}"
        say(row(trial.op, *cells, "FAILED" if fault else "ok"))
        faults += [f"{trial.op} {fault}"] if fault else []
    if faults:
        raise ValueError(f"the check found {len(faults)} of the ops at fault; {faults[0]}")


def _ms(call: Callable[[], object], device: torch.device) -> float:
    """The median time of a call, after the first."""
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < SECONDS_A_TIMING:
        start = time.perf_counter()
        call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])
