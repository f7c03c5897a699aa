"""The one place that imports Lightning, which has two namespaces whose classes do not mix.

A program that has imported `lightning.pytorch` gets that one, and any other gets `pytorch_lightning`.
`LIGHTNING_FAIR_NAMESPACE` overrides the choice.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from lightning_fair.errors import require_choice

_FABRIC_OF = {"pytorch_lightning": "lightning_fabric", "lightning.pytorch": "lightning.fabric"}

NAME = os.environ.get("LIGHTNING_FAIR_NAMESPACE") or (
    "lightning.pytorch" if "lightning.pytorch" in sys.modules else "pytorch_lightning"
)
require_choice("LIGHTNING_FAIR_NAMESPACE", NAME, _FABRIC_OF)

if TYPE_CHECKING:
    import lightning_fabric as fabric
    import pytorch_lightning as pl
    import pytorch_lightning.cli as cli
else:
    pl, cli, fabric = map(import_module, (NAME, f"{NAME}.cli", _FABRIC_OF[NAME]))

__all__ = ["NAME", "cli", "fabric", "pl"]
