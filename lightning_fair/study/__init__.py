"""A grid of runs over many seeds, with one table of results and one report."""

from lightning_fair.study.runner import run_study
from lightning_fair.study.store import read_results

__all__ = ["read_results", "run_study"]
