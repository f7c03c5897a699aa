"""Whom a run's limits cover."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from lightning_fair.errors import InputError
from lightning_fair.metrics.count_table import CountTable
from lightning_fair.metrics.intervals import ENOUGH_ROWS
from lightning_fair.metrics.limits import Comparison, Limit
from lightning_fair.schema import Grouping, Label


@dataclass(frozen=True)
class Scope:
    """The classes, the groups, the levels that limits hold within, and the groups too small to be covered."""

    label: Label
    grouping: Grouping
    levels: tuple[str, ...] = ()
    uncovered: tuple[str, ...] = ()

    @classmethod
    def numbered(cls, num_groups: int, num_classes: int) -> "Scope":
        """For rows that come with ids and no names."""
        groups, classes = (tuple(map(str, range(count))) for count in (num_groups, num_classes))
        return cls(Label("label", classes), Grouping(("group",), groups))

    def new_counts(self) -> CountTable:
        return CountTable(len(self.grouping.names), len(self.label.classes), len(self.levels) or 1)

    def compare(self, limit: Limit) -> Comparison:
        return Comparison(limit, self.grouping, len(self.label.classes), self.label.favourable_id, self.uncovered)

    def covering(self, limits: Sequence[Limit], label_counts: NDArray) -> "Scope":
        """Leave out the groups that are too small to steer on, given the rows by `[group slot, label]`.

        A covered group whose rate could never be defined is refused.
        """
        everyone, small = replace(self, uncovered=()), []
        for comparison in map(everyone.compare, limits):
            rows = comparison.members @ label_counts.sum(1)
            if (rows >= ENOUGH_ROWS).sum() >= 2:
                small += [name for name, own in zip(comparison.names, rows, strict=True) if own < ENOUGH_ROWS]
        scope = replace(self, uncovered=tuple(dict.fromkeys(small)))
        for comparison in map(scope.compare, limits):
            _require_rows(comparison, label_counts)
        return scope


def _require_rows(comparison: Comparison, label_counts: NDArray) -> None:
    criterion = comparison.limit.criterion
    if len(comparison.names) < 2:
        raise InputError(f"The {criterion} gap needs at least two groups, and the data has one.")
    any_prediction = np.repeat(label_counts[None, :, :, None], label_counts.shape[1], axis=3)
    counted = comparison.total(comparison.given, any_prediction)[0]
    for rate in dict.fromkeys(rate for rate, _ in comparison.parts):
        rows = counted[[own == rate for own, _ in comparison.parts]].max(0)
        if not rows.all():
            raise InputError(
                f"Group {comparison.names[rows.argmin()]!r} has no training rows for its {rate.name.replace('_', ' ')}"
                f", which {criterion} compares. Merge the group with another, or choose another criterion."
            )


def table_slopes(comparison: Comparison, prices: NDArray, rates: NDArray) -> NDArray:
    """What a row in each cell of a count table costs, if a hit costs `prices`, `[levels, rates, groups]`.

    A row that joins a rate's denominator without being a hit lowers the rate, which the second term accounts for.
    """
    by_hit, by_row = (values @ comparison.members for values in (prices, prices * np.nan_to_num(rates)))
    return np.einsum("lrs,ryc->lsyc", by_hit, comparison.hits) - np.einsum("lrs,ryc->lsyc", by_row, comparison.given)
