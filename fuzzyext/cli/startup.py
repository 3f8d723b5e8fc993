"""Quick imports for a process that runs one command."""

import gc
import importlib
import sys
from types import ModuleType


def imported(name: str) -> ModuleType:
    """Import a module, and hide all that is alive by then from the garbage collector.

    torch and pandas make a few hundred thousand objects that last as long as the process. Looking
    through them as they come, and again at exit, takes a fifth of a short run.
    """
    if name in sys.modules:
        return sys.modules[name]
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
