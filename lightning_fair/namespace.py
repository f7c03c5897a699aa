"""The one place that imports Lightning, which has two namespaces whose classes do not mix.

The program gets the one that its own code imports, whether above or below its import of this package. Failing that,
it gets `lightning.pytorch` if that is loaded, and else `pytorch_lightning`. `LIGHTNING_FAIR_NAMESPACE` overrides both.
"""

import dis
import inspect
import os
import re
import sys
import warnings
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import TYPE_CHECKING

from lightning_fair.errors import require_choice

_FABRIC_OF = {"pytorch_lightning": "lightning_fabric", "lightning.pytorch": "lightning.fabric"}
_NAMESPACE_OF = {"pytorch_lightning": "pytorch_lightning", "lightning": "lightning.pytorch"}


def _imports(code: CodeType) -> Iterator[str]:
    if any(name.partition(".")[0] in _NAMESPACE_OF for name in code.co_names):
        yield from (step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME")
    for inner in code.co_consts:
        yield from _imports(inner) if isinstance(inner, CodeType) else ()


def _of_the_caller() -> str | None:
    """The namespace of the nearest calling code that uses just one. A notebook's earlier cells show in its globals."""
    frame = inspect.currentframe()
    while frame and (frame := frame.f_back):
        if str(frame.f_globals.get("__name__")).partition(".")[0] == "lightning_fair":
            continue
        held = list(frame.f_globals.values())
        names = [one.__name__ for one in held if type(one) is ModuleType]
        names += [str(one.__module__) for one in held if issubclass(type(one), type)]
        packages = {name.partition(".")[0] for name in (*names, *_imports(frame.f_code))} & _NAMESPACE_OF.keys()
        if len(installed := list(filter(find_spec, packages))) == 1:
            return _NAMESPACE_OF[installed[0]]
    return None


NAME = (
    os.environ.get("LIGHTNING_FAIR_NAMESPACE")
    or _of_the_caller()
    or ("lightning.pytorch" if "lightning.pytorch" in sys.modules else "pytorch_lightning")
)
require_choice("LIGHTNING_FAIR_NAMESPACE", NAME, _FABRIC_OF)
(OTHER,) = _FABRIC_OF.keys() - {NAME}
MIXED = (
    f"lightning_fair has loaded {NAME}, whose classes do not mix with those of {OTHER}. To use {OTHER}, set "
    f"LIGHTNING_FAIR_NAMESPACE={OTHER}, or in Python restart and import it before lightning_fair."
)

if TYPE_CHECKING:
    import lightning_fabric as fabric
    import pytorch_lightning as pl
    import pytorch_lightning.cli as cli
else:
    pl, cli, fabric = map(import_module, (NAME, f"{NAME}.cli", _FABRIC_OF[NAME]))

#: The packages that log Lightning's notes. If both namespaces are loaded, the later one logs for both.
PACKAGES = (*_FABRIC_OF, *_FABRIC_OF.values())


def warn_if_mixed() -> None:
    """The other namespace's Trainer would only say that our module is no LightningModule."""
    if OTHER in sys.modules and _of_the_caller() == OTHER:
        warnings.warn(MIXED, stacklevel=3)


def translated(text: str) -> str:
    """With the other namespace's class paths in this one."""
    return re.sub(rf"(?<![\w./]){re.escape(OTHER)}(?=(\.\w+)*\.[A-Z])", NAME, text).replace(
        f"{_FABRIC_OF[OTHER]}.plugins.", f"{_FABRIC_OF[NAME]}.plugins."
    )


__all__ = ["MIXED", "NAME", "OTHER", "PACKAGES", "cli", "fabric", "pl", "translated", "warn_if_mixed"]
