"""One objective hides the network from an adversary, whichever source gives its derivatives."""

from lightning_fair.adversaries.derivatives.objective import Expansion, Objective
from lightning_fair.adversaries.derivatives.sources import SOURCES, open_objective

__all__ = ["SOURCES", "Expansion", "Objective", "open_objective"]
