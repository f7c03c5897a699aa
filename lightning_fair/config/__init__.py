"""Turning a config and overrides into a run."""

from lightning_fair.config.run import Run, parse_config

__all__ = ["Run", "parse_config"]
