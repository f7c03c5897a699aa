"""What an audit keeps of the rows that it has seen."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lightning_fair.audit.score_order import UNLABELLED, ScoreOrder
from lightning_fair.errors import InputError
from lightning_fair.metrics.checks import checked_amounts, checked_features, checked_ids, checked_rows, checked_scores
from lightning_fair.metrics.count_table import CountTable
from lightning_fair.metrics.neighbours import MOST_EXACT_POINTS, Points, distinct_points, pooled
from lightning_fair.metrics.scores import (
    CALIBRATION_BINS,
    are_probabilities,
    calibration_table,
    one_against_rest,
)
from lightning_fair.schema import NO_LABEL, Grouping, Label

#: The distinct feature vectors that a binned tally keeps.
MOST_POINTS = 2 * MOST_EXACT_POINTS


class Tally:
    """Sums over batches of rows, for `summarise`. It can be pickled, and merged with those of other ranks.

    Args:
        label: The classes.
        grouping: The groups.
        binned: Keep memory bounded whatever the number of rows. ROC curves and AUC then come from score
            histograms, and consistency from a sample of the points. All other figures stay exact.
        levels: The values of the column that limits hold within.

    Example:
        >>> tally = Tally(Label("hired", ("no", "yes")), Grouping(("team",), ("a", "b")))
        >>> tally.add(predictions=[1, 0, 1], labels=[1, 0, 0], groups=[0, 0, 1])
        >>> tally.rows
        3
    """

    def __init__(self, label: Label, grouping: Grouping, binned: bool = False, levels: Sequence[str] = ()) -> None:
        self.label, self.grouping, self.binned, self.levels = label, grouping, binned, tuple(levels)
        groups, classes = len(grouping.names), len(label.classes)
        self.counts = CountTable(groups, classes, max(1, len(self.levels)))
        self.orders = [ScoreOrder(groups, binned) for _ in range(1 if classes == 2 else classes)]
        self.calibration: NDArray = np.zeros((5, groups + 1, CALIBRATION_BINS))
        self.rows = self.scored_rows = self.featured_rows = 0
        #: Whether every batch came with probabilities.
        self.has_probabilities = True
        self._points: list[Points] = []
        self._held_points = 0

    def add(
        self,
        predictions: ArrayLike,
        labels: ArrayLike | None,
        groups: ArrayLike,
        scores: ArrayLike | None = None,
        features: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        levels: ArrayLike | None = None,
        repeats: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
    ) -> None:
        """Count a batch.

        Args:
            predictions: Class ids `[N]`.
            labels: Class ids `[N]`, with -1 for a row whose label is not known. None if no label is.
            groups: Group ids `[N]`, with -1 for no group.
            scores: `[N]` for class 1, or `[N, C]`, on any scale.
            features: Encoded features `[N, D]`, for the consistency score.
            weights: `[N]`, how much each row counts for.
            levels: `[N]`, each row's index into the tally's `levels`.
            repeats: `[N]`, how many rows each row's person has. Intervals allow for it.
            probabilities: Shaped like `scores`. Calibration is judged on these, or else on scores that look like them.
        """
        num_groups, num_classes = len(self.grouping.names), len(self.label.classes)
        labels = np.full(len(np.atleast_1d(predictions)), NO_LABEL) if labels is None else labels
        prediction, label, group = checked_rows(predictions, labels, groups, num_groups, num_classes, NO_LABEL)
        rows = len(label)
        if (levels is None) == bool(self.levels):
            raise InputError("`levels` goes to both `Tally` and its `add`, or to neither.")
        level = None if levels is None else checked_ids("levels", levels, len(self.levels), rows)
        weight = np.ones(rows) if weights is None else checked_amounts("weights", weights, rows, 0)
        repeats = None if repeats is None else checked_amounts("repeats", repeats, rows, 1)
        stated = None if probabilities is None else checked_scores(probabilities, rows, num_classes)
        score = stated if scores is None else checked_scores(scores, rows, num_classes)
        points = None if features is None else checked_features(features, rows)

        self.rows += rows
        self.counts.add(prediction, label, group, weight, level, repeats)
        if score is not None:
            self._add_scores(score, score if stated is None else stated, label, group, weight)
        if points is not None:
            self.featured_rows += rows
            self._keep([distinct_points(points, prediction, num_classes)])

    def _add_scores(self, scores: NDArray, stated: NDArray, labels: NDArray, groups: NDArray, weights: NDArray) -> None:
        self.scored_rows += len(labels)
        known = labels != NO_LABEL
        for order, (score, positive) in zip(self.orders, one_against_rest(scores, labels), strict=True):
            order.add(score, np.where(known, positive, UNLABELLED), groups, weights)
        self.has_probabilities &= are_probabilities(stated)
        if self.has_probabilities:
            rows = slice(None) if known.all() else known
            num_groups = len(self.grouping.names)
            self.calibration += calibration_table(stated[rows], labels[rows], groups[rows], num_groups, weights[rows])

    def merge(self, other: "Tally") -> "Tally":
        """Add another tally's rows to this one, and return this one."""
        if any(getattr(self, name) != getattr(other, name) for name in ("label", "grouping", "binned", "levels")):
            raise InputError("Tallies can be merged only if their classes, groups, levels and binning are the same.")
        self.counts.merge(other.counts)
        self.calibration += other.calibration
        self.rows += other.rows
        self.scored_rows += other.scored_rows
        self.featured_rows += other.featured_rows
        self.has_probabilities &= other.has_probabilities
        for ours, theirs in zip(self.orders, other.orders, strict=True):
            ours.merge(theirs)
        self._keep(other._points)
        return self

    def points(self) -> Points:
        """The distinct feature vectors; if binned, those with the smallest hashes, whatever the row order."""
        points = pooled(self._points)
        return Points(*(array[:MOST_POINTS].copy() for array in points)) if self.binned else points

    def _keep(self, parts: list[Points]) -> None:
        self._held_points += sum(len(part.hashes) for part in parts)
        self._points += parts
        if self.binned and self._held_points > 2 * MOST_POINTS:
            self._points, self._held_points = [self.points()], MOST_POINTS
