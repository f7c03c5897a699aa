"""What an audit keeps of the rows that it has seen."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lightning_fair.audit.ranks import ScoreRanks
from lightning_fair.errors import InputError
from lightning_fair.metrics.checks import checked_features, checked_rows, checked_scores
from lightning_fair.metrics.counts import count_table
from lightning_fair.metrics.neighbours import MOST_EXACT_POINTS, Points, distinct_points, pooled
from lightning_fair.metrics.scores import (
    CALIBRATION_BINS,
    are_probabilities,
    calibration_table,
    one_against_rest,
)
from lightning_fair.schema import Grouping, Label

#: The distinct feature vectors that a binned tally keeps.
MOST_POINTS = 2 * MOST_EXACT_POINTS


class Tally:
    """Sums over batches of rows, for `summarise`. It can be pickled, and merged with those of other ranks.

    Args:
        label: The classes.
        grouping: The groups.
        binned: Keep memory bounded whatever the number of rows. ROC curves and AUC then come from score
            histograms, and consistency from a sample of the points. All other figures stay exact.
    """

    def __init__(self, label: Label, grouping: Grouping, binned: bool = False) -> None:
        self.label, self.grouping, self.binned = label, grouping, binned
        groups, classes = len(grouping.names), len(label.classes)
        #: The count table of `lightning_fair.metrics.counts`.
        self.table: NDArray = np.zeros((groups + 1, classes, classes), dtype=np.int64)
        self.ranks = [ScoreRanks(groups, binned) for _ in range(1 if classes == 2 else classes)]
        self.calibration: NDArray = np.zeros((4, groups + 1, CALIBRATION_BINS))
        self.scored_rows = self.featured_rows = 0
        self.scores_are_probabilities = True
        self._points: list[Points] = []
        self._held_points = 0

    @property
    def rows(self) -> int:
        return int(self.table.sum())

    def add(
        self,
        predictions: ArrayLike,
        labels: ArrayLike,
        groups: ArrayLike,
        scores: ArrayLike | None = None,
        features: ArrayLike | None = None,
    ) -> None:
        """Count a batch.

        Args:
            predictions: Class ids `[N]`.
            labels: Class ids `[N]`.
            groups: Group ids `[N]`, with -1 for no group.
            scores: `[N]` for class 1, or `[N, C]`. Calibration needs probabilities; AUC takes any scale.
            features: Encoded features `[N, D]`, for the consistency score.
        """
        num_groups, num_classes = len(self.grouping.names), len(self.label.classes)
        prediction, label, group = checked_rows(predictions, labels, groups, num_groups, num_classes)
        score = None if scores is None else checked_scores(scores, len(label), num_classes)
        points = None if features is None else checked_features(features, len(label))
        self.table = self.table + count_table(prediction, label, group, num_groups, num_classes)
        if score is not None:
            self.scored_rows += len(label)
            for ranks, pair in zip(self.ranks, one_against_rest(score, label), strict=True):
                ranks.add(*pair, group)
            self.scores_are_probabilities &= are_probabilities(score)
            if self.scores_are_probabilities:
                self.calibration = self.calibration + calibration_table(score, label, group, num_groups)
        if points is not None:
            self.featured_rows += len(label)
            self._keep([distinct_points(points, prediction, num_classes)])

    def merge(self, other: "Tally") -> "Tally":
        """Add another tally's rows to this one, and return this one."""
        if (self.label, self.grouping, self.binned) != (other.label, other.grouping, other.binned):
            raise InputError("Tallies can be merged only if their classes, groups and binning are the same.")
        self.table = self.table + other.table
        self.calibration = self.calibration + other.calibration
        self.scored_rows += other.scored_rows
        self.featured_rows += other.featured_rows
        self.scores_are_probabilities &= other.scores_are_probabilities
        for ours, theirs in zip(self.ranks, other.ranks, strict=True):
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
