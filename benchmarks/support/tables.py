"""Markdown tables, and figures judged against their targets."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Table:
    """Cells that are floats are shown to three significant digits."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""

    def __str__(self) -> str:
        lines = [self.columns, ["---"] * len(self.columns), *self.rows]
        grid = "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)
        return "\n\n".join(filter(None, [f"### {self.title}", grid, self.note]))


def cell(value: object) -> str:
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else str(value).replace("|", "\\|")
    if not math.isfinite(value):
        return "none"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value) or 1)))}f}"


class Target(NamedTuple):
    figure: str
    measured: str
    target: str
    result: str


def _judged(figure: str, value: float, target: str, shortfall: float, unit: str, tie: float) -> Target:
    # A figure that could not be measured is NaN, which fails both comparisons.
    result = "met" if shortfall <= 0 else "tie" if shortfall <= tie else "MISSED"
    measured = "none" if math.isnan(value) else f"{cell(float(value))}{unit}" if unit else f"{value:.4f}"
    return Target(figure, measured, target + unit, result)


def at_least(figure: str, value: float, bound: float, unit: str = "x", tie: float = 0.0) -> Target:
    """A shortfall of up to `tie` is a tie. A figure with no unit is a share, and is shown to four decimals."""
    return _judged(figure, value, f"at least {bound:g}", bound - value, unit, tie)


def at_most(figure: str, value: float, bound: float, unit: str = "x", tie: float = 0.0) -> Target:
    return _judged(figure, value, f"at most {bound:g}", value - bound, unit, tie)


def holds(figure: str, measured: str, target: str, met: bool) -> Target:
    return Target(figure, measured, target, "met" if met else "MISSED")


def targets(rows: Iterable[Target], note: str = "", title: str = "Targets") -> Table:
    return Table(title, ["Figure", "Measured", "Target", "Result"], list(rows), note)
