"""Turning a config and overrides into a run."""

from lightning_fair.config.parsing import Settings, as_arguments, parse_config
from lightning_fair.config.run import Run, tune

__all__ = ["Run", "Settings", "as_arguments", "parse_config", "tune"]
