"""The build backend: scikit-build-core, with two changes.

An isolated build compiles against the torch that is installed already, instead of downloading
gigabytes to get its headers. Where no kernel can be built, the wheel holds the Python code alone,
and the package runs on the twins.
"""

import os
import shutil
import subprocess
import sys
from typing import Any

from packaging.requirements import Requirement
from scikit_build_core import build as scikit_build

Settings = dict[str, Any] | None

TORCH = Requirement("torch>=2.10")
FIND_TORCH = (
    "from importlib.metadata import distribution; torch = distribution('torch');"
    "print(torch.version); print(torch.locate_file('torch'))"
)


def can_build_kernels() -> bool:
    """The kernels need the vector extensions of GCC or clang, which MSVC lacks."""
    if sys.platform not in ("linux", "darwin"):
        return False
    return bool(os.environ.get("CXX")) or any(map(shutil.which, ("c++", "g++", "clang++")))


def installed_torch() -> str | None:
    """The folder of a recent enough torch in the environment that is being installed into."""
    # pip isolates a build through these two variables.
    outside = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    command = [sys.executable, "-c", FIND_TORCH]
    found = subprocess.run(command, env=outside, capture_output=True, text=True)
    if found.returncode != 0:
        return None
    version, folder = found.stdout.splitlines()[-2:]
    recent = TORCH.specifier.contains(version, prereleases=True)
    return folder if recent and os.path.isdir(os.path.join(folder, "include")) else None


def _settings(given: Settings) -> Settings:
    if not can_build_kernels():
        return {"wheel.cmake": "false", **(given or {})}
    if folder := installed_torch():
        return {"cmake.define.FUZZYEXT_TORCH_DIR": folder, **(given or {})}
    return given


def _missing_torch() -> list[str]:
    return [str(TORCH)] if can_build_kernels() and not installed_torch() else []


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    return scikit_build.get_requires_for_build_wheel(_settings(config_settings)) + _missing_torch()


def get_requires_for_build_editable(config_settings: Settings = None) -> list[str]:
    requires = scikit_build.get_requires_for_build_editable(_settings(config_settings))
    return requires + _missing_torch()


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings = None
) -> str:
    return scikit_build.prepare_metadata_for_build_wheel(
        metadata_directory, _settings(config_settings)
    )


def prepare_metadata_for_build_editable(
    metadata_directory: str, config_settings: Settings = None
) -> str:
    return scikit_build.prepare_metadata_for_build_editable(
        metadata_directory, _settings(config_settings)
    )


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    return scikit_build.build_wheel(wheel_directory, _settings(config_settings), metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    settings = _settings(config_settings)
    return scikit_build.build_editable(wheel_directory, settings, metadata_directory)


get_requires_for_build_sdist = scikit_build.get_requires_for_build_sdist
build_sdist = scikit_build.build_sdist
