"""Fuzzy clustering of time series, images and vectors."""

import importlib
import pkgutil
from typing import Any

# From a checkout, the compiled module is found in the installed copy.
__path__ = pkgutil.extend_path(__path__, __name__)
__version__ = "0.1.0"

# The estimator for each kind of data.
ESTIMATORS = {"series": "FCACC", "images": "DAFC", "vectors": "FuzzyCMeans"}

# Imported on first use, so that `import fuzzyext` does not wait for torch.
_HOMES = {
    "DAFC": "fuzzyext.images",
    "FCACC": "fuzzyext.series",
    "FuzzyCMeans": "fuzzyext.fcm.estimator",
    "build_info": "fuzzyext.backend",
    "describe": "fuzzyext.explain",
    "load": "fuzzyext.modelfile.models",
    "use_twins": "fuzzyext.backend",
}
_MODULES = ("explain", "metrics", "ops", "plot", "readers", "reference", "report")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *_MODULES, "__version__"]
