"""Loading large libraries quickly, in a process that is ours."""

import gc
import importlib
import sys
from types import ModuleType


def load(name: str) -> ModuleType:
    """Import a module, and keep the garbage collector away from what that makes.

    Nearly all of it lasts as long as the process. Searching it, on the way and at exit, takes up to three seconds.
    """
    if name in sys.modules or not gc.isenabled():
        return importlib.import_module(name)
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()
