"""From a network's scores to probabilities and decisions. Applying a rule needs only torch; fitting one is apart."""

from lightning_fair.decisions.calibration import Calibration
from lightning_fair.decisions.rule import Rule
from lightning_fair.decisions.utility import Utility

__all__ = ["Calibration", "Rule", "Utility"]
