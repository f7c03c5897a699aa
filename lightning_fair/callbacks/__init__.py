"""Callbacks for any Trainer. The command line adds them all by itself."""

from lightning_fair.callbacks.epoch_timer import EpochTimer
from lightning_fair.callbacks.fairness_report import FairnessReport

__all__ = ["EpochTimer", "FairnessReport"]
