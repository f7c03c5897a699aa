"""Columns, and values of a column, that only say again what the group or the label is."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lightning_fair.schema.features import CategoricalColumn, FeatureColumn

#: One column restates another if guessing the other from it is wrong on at most this share of rows,
_WRONG_ROWS = 0.02
#: and on at most this share of the rows on which a constant guess is wrong.
_WRONG_OF_CONSTANT = 0.1
#: With fewer rows outside the commonest value, a match may be chance.
_LEAST_ROWS = 10
#: A numeric column is judged in bins of this many rows.
_BIN_ROWS = 10
_FEW_NUMBERS = 10
#: A copy of the group may have one value that says nothing, as Dr or a code of 9 does, in up to this share of rows.
#: Categories with more of it keep their column, as `merge_values` takes the group out of them.
_MUTE_CATEGORY, _MUTE_NUMBER = 0.1, 0.5
#: The share of a value's rows that may lie outside its group, as slips of the pen. Jobs are seldom so one-sided.
_SLIPS = 0.005
#: Values restate a group only if one of them has this many rows, and this share of all: a rare job can be
#: one-sided by chance, and among hundreds some are.
_SURE_ROWS, _SURE_SHARE = 100, 0.03
#: How unlikely a value's rows must be by the size of its group alone, in nats: for that one, and for the others.
_SURE_SURPRISE, _SURPRISE = 20.0, 7.0


def _crossed(parts: NDArray[np.intp], targets: NDArray[np.integer]) -> NDArray[np.intp]:
    """Rows by `[part, target]`, of those that have a target."""
    known, width = targets >= 0, max(int(targets.max()) + 1, 1)
    cells = np.bincount(parts[known] * width + targets[known], minlength=(int(parts.max()) + 1) * width)
    return cells.reshape(-1, width)


def _determines(table: NDArray[np.intp]) -> bool:
    """Whether the row of a count table gives its column away: Goodman and Kruskal's (1954) lambda is near 1."""
    rows = table.sum()
    wrong, wrong_if_constant = rows - table.max(axis=1).sum(), rows - table.sum(axis=0).max()
    enough = wrong_if_constant >= _LEAST_ROWS
    return bool(enough and wrong <= min(_WRONG_ROWS * rows, _WRONG_OF_CONSTANT * wrong_if_constant))


def _is_cut_into(steps: NDArray[np.intp], groups: NDArray[np.integer]) -> bool:
    """Whether a few cuts of the numbers give the groups exactly. In a small table, bins would straddle the cuts."""
    known = groups >= 0
    width = int(groups.max()) + 1
    places, owners = np.divmod(np.unique(steps[known] * width + groups[known]), max(width, 1))
    cuts = np.count_nonzero(np.diff(owners))
    few = cuts < min(2 * width, known.sum() / 5) and bool(np.diff(places).all())
    return bool(few and known.sum() - np.bincount(groups[known]).max() >= _LEAST_ROWS)


class Parts:
    """A column's training rows, sorted into its values or into small bins.

    Args:
        column: The fitted column.
        codes: What it makes of the training rows.
    """

    def __init__(self, column: FeatureColumn, codes: NDArray[np.float32]) -> None:
        self.column = column
        #: Each row's place among a numeric column's distinct values.
        self._steps: NDArray[np.intp] | None = None
        if isinstance(column, CategoricalColumn):
            self._fine = self._coarse = codes.astype(np.intp) + 1
            self._filled = codes != len(column.categories)
            return
        self._filled = ~np.isnan(codes)
        _, values, counts = np.unique(codes, return_inverse=True, return_counts=True)
        self._steps = values
        if len(counts) <= _FEW_NUMBERS:
            self._fine = self._coarse = values
            return
        before = counts.cumsum() - counts
        # A value that fills a bin by itself shares it with no other.
        self._fine = ((before // _BIN_ROWS) + (counts >= _BIN_ROWS).cumsum())[values]
        self._coarse = np.where(np.isnan(codes), 2, values == counts.argmax())

    def _tables(self, parts: NDArray[np.intp], targets: NDArray[np.integer]) -> list[NDArray[np.intp]]:
        """The counts of all rows and, as a copy may be incomplete, of the filled ones if those are most."""
        tables = [_crossed(parts, targets)]
        if 0.5 <= self._filled.mean() < 1:
            tables.append(_crossed(parts, np.where(self._filled, targets, -1)))
        return tables

    def restate_group(self, groups: NDArray[np.integer]) -> bool:
        most_mute = _MUTE_CATEGORY if isinstance(self.column, CategoricalColumn) else _MUTE_NUMBER
        for table in self._tables(self._fine, groups):
            rows = table.sum(axis=1)
            mute = (rows - table.max(axis=1)).argmax()
            telling = np.delete(table, mute, axis=0) if 0 < rows[mute] <= most_mute * rows.sum() else table
            if _determines(table) or _determines(table.T) or _determines(telling):
                return True
        return self._steps is not None and _is_cut_into(self._steps, groups)

    def restate_label(self, labels: NDArray[np.integer]) -> bool:
        """A label that is a cut of a measurement is a rule to learn. One that shows in its gaps or zeros is a leak."""
        tables = self._tables(self._coarse, labels)
        return any(_determines(table) or (self._coarse is self._fine and _determines(table.T)) for table in tables)

    def merge_values(self, groups: NDArray[np.integer]) -> "Parts":
        """With one category for all the values that each belong to a single group, as Husband and Wife do."""
        column = self.column
        if not isinstance(column, CategoricalColumn) or not (groups >= 0).any():
            return self
        whole = _crossed(self._fine, groups)
        table = whole[1 : len(column.categories) + 1]
        rows, owners = table.sum(axis=1), table.argmax(axis=1)
        slips, share = rows - table.max(axis=1), (whole.sum(axis=0) / whole.sum())[owners].clip(1e-9)
        surprise = -(rows - slips) * np.log(share) - slips * np.log(rows.clip(1))
        sure = (rows >= max(_SURE_ROWS, _SURE_SHARE * whole.sum())) & (slips <= _SLIPS * rows)
        chosen = np.flatnonzero((slips <= 1 + _SLIPS * rows) & (surprise > _SURPRISE))
        if not (sure & (surprise > _SURE_SURPRISE)).any() or len(set(owners[chosen])) < 2:
            return self
        joined = [column.categories[index] for index in chosen]
        name = " or ".join(joined[:4]) + f" or {len(joined) - 4} more" * (len(joined) > 4)
        merged = {value: name if old in joined else old for value, old in column.merged.items()}
        renamed = [name if category in joined else category for category in column.categories]
        categories = tuple(dict.fromkeys(renamed))
        offsets = np.array([-1, *map(categories.index, renamed), len(categories)], dtype=np.float32)
        return Parts(
            replace(column, categories=categories, merged=merged | dict.fromkeys(joined, name)), offsets[self._fine]
        )
