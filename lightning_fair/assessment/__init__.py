"""Judging a `Model` on rows: its decisions, their robustness, and the record of its report. It needs no Lightning."""

from lightning_fair.assessment.threat import Threat
from lightning_fair.assessment.totals import Assessed, Totals, assess

__all__ = ["Assessed", "Threat", "Totals", "assess"]
