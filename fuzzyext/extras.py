"""Import a package that only an extra installs."""

from importlib import import_module
from types import ModuleType

EXTRA_OF = {"aeon": "series", "timm": "images", "torchvision": "images"}


def require(module: str) -> ModuleType:
    """Import ``module``, or raise an ImportError that says how to install it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise ImportError(
            f'this needs {package}: run pip install ".[{EXTRA_OF[package]}]" in the fuzzyext '
            f"checkout, or pip install {package}",
            name=package,
        ) from error
