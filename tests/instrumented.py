"""Runs the tests of the ops on a second build of the kernels, under AddressSanitizer and UBSan.

    python -m tests.instrumented simulator    # the CUDA sources, on the host
    python -m tests.instrumented sanitizers   # the CPU kernels

Further arguments go to pytest in place of ``tests/ops``. Tests marked ``large`` are left out.
"""

import argparse
import importlib.util
import os
import platform
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[1]
COMPILER = "g++"
SUPPORTED = (sys.platform, platform.machine()) == ("linux", "x86_64")
BUILD_VARIABLE = "FUZZYEXT_INSTRUMENTED_BUILD"

# Python never frees some of its memory. Fresh memory is filled with NaN, so that a kernel that
# reads what it has not written gives a wrong result.
ASAN_OPTIONS = (
    "detect_leaks=0:detect_stack_use_after_return=0:malloc_context_size=0:"
    "malloc_fill_byte=255:max_malloc_fill_size=16777216:allocator_may_return_null=1"
)


def build(kind: str) -> Path:
    folder = ROOT / "build" / kind
    tools = {**os.environ, "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    configure = [
        *("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", "--log-level=WARNING"),
        f"-DCMAKE_CXX_COMPILER={COMPILER}",
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-DFUZZYEXT_INSTRUMENT={kind}",
    ]
    subprocess.run(configure, check=True, env=tools)
    subprocess.run(["cmake", "--build", folder], check=True, env=tools)
    return folder


def runtime_library(name: str) -> str:
    return subprocess.check_output([COMPILER, f"-print-file-name={name}"], text=True).strip()


def environment(kind: str) -> dict[str, str]:
    """Build the kernels, and return the variables for a child process that is to use them."""
    return {
        **os.environ,
        BUILD_VARIABLE: str(build(kind)),
        "LD_PRELOAD": f"{runtime_library('libasan.so')} {runtime_library('libstdc++.so')}",
        "ASAN_OPTIONS": ASAN_OPTIONS,
        "CUDA_VISIBLE_DEVICES": "",
        "FUZZYEXT_TWINS": "0",
    }


def load_requested_build() -> str | None:
    """In the child process, puts the second build in the place of ``fuzzyext._C``.

    Returns its kind, or None in an ordinary run of the tests.
    """
    if BUILD_VARIABLE not in os.environ:
        return None
    importlib.import_module("torch")
    folder = Path(os.environ[BUILD_VARIABLE])
    module = folder / ("_C" + sysconfig.get_config_var("EXT_SUFFIX"))
    spec = importlib.util.spec_from_file_location("fuzzyext._C", module)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    return folder.name


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=["simulator", "sanitizers"])
    options, selection = parser.parse_known_args()
    if not SUPPORTED:
        print(f"Skipped: the {options.kind} build needs Linux on x86-64")
        return 0
    # A sanitizer ends the process, so its report must not be held back in pytest's capture.
    pytest = [sys.executable, "-m", "pytest", "--capture=sys", "-m", "not large"]
    command = [*pytest, *(selection or ["-q", "tests/ops"])]
    return subprocess.run(command, cwd=ROOT, env=environment(options.kind)).returncode


if __name__ == "__main__":
    sys.exit(main())
