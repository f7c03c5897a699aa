"""The figures that need scores or features, as torchmetrics. They read each batch back from the device."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torchmetrics.utilities import dim_zero_cat

from lightning_fair.errors import InputError
from lightning_fair.metrics.base import PlottedMetric, as_array, as_tensors
from lightning_fair.metrics.checks import checked_features, checked_ids, checked_scores
from lightning_fair.metrics.neighbours import NEIGHBOURS, consistency
from lightning_fair.metrics.scores import (
    CALIBRATION_BINS,
    are_probabilities,
    auc,
    calibration_figures,
    calibration_table,
)
from lightning_fair.schema import NO_GROUP


def _checked_batch(
    scores: Tensor, labels: Tensor, groups: Tensor, num_groups: int, num_classes: int
) -> tuple[NDArray, NDArray, NDArray]:
    label = checked_ids("labels", as_array(labels), num_classes)
    group = checked_ids("groups", as_array(groups), num_groups, len(label), NO_GROUP)
    return checked_scores(as_array(scores), len(label), num_classes), label, group


class GroupAUC(PlottedMetric):
    """`auc`, `[groups]`: the area under each group's ROC curve. Keeps every score.

    Example:
        >>> GroupAUC(2)([0.2, 0.9, 0.6, 0.4], [0, 1, 0, 1], [0, 0, 1, 1])["auc"]
        tensor([1., 0.])
    """

    scores: list[Tensor]
    labels: list[Tensor]
    groups: list[Tensor]

    def __init__(self, num_groups: int, num_classes: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_groups, self.num_classes = num_groups, num_classes
        for state in ("scores", "labels", "groups"):
            self.add_state(state, [], dist_reduce_fx="cat")

    def update(self, preds: Tensor, target: Tensor, groups: Tensor) -> None:
        """Add scores of any scale (`[B]` for class 1, or `[B, C]`), class ids `[B]` and group ids `[B]`."""
        batch = _checked_batch(preds, target, groups, self.num_groups, self.num_classes)
        for state, values in zip((self.scores, self.labels, self.groups), batch, strict=True):
            state.append(torch.tensor(values, device=self.device))

    def compute(self) -> dict[str, Tensor]:
        if not len(self.labels):
            return as_tensors({"auc": [torch.nan] * self.num_groups}, self.device)
        scores, labels, groups = (as_array(dim_zero_cat(s)) for s in (self.scores, self.labels, self.groups))
        return as_tensors({"auc": auc(scores, labels, groups, self.num_groups)[:-1]}, self.device)


class GroupCalibration(PlottedMetric):
    """`calibration_error` and `brier_score`, each `[groups]`.

    Example:
        >>> GroupCalibration(2)([0.5, 1.0], [0, 1], [0, 1])["brier_score"]
        tensor([0.2500, 0.0000])
    """

    sums: Tensor

    def __init__(self, num_groups: int, num_classes: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_groups, self.num_classes = num_groups, num_classes
        empty = torch.zeros(5, num_groups + 1, CALIBRATION_BINS, dtype=torch.float64)
        self.add_state("sums", empty, dist_reduce_fx="sum")

    def update(self, preds: Tensor, target: Tensor, groups: Tensor) -> None:
        """Add probabilities (`[B]` for class 1, or `[B, C]`), class ids `[B]` and group ids `[B]`."""
        batch = _checked_batch(preds, target, groups, self.num_groups, self.num_classes)
        if not are_probabilities(batch[0]):
            raise InputError("Calibration needs probabilities. Pass logits.sigmoid() or logits.softmax(-1).")
        self.sums = self.sums + torch.tensor(calibration_table(*batch, self.num_groups), device=self.device)

    def compute(self) -> dict[str, Tensor]:
        return as_tensors(calibration_figures(as_array(self.sums)[:, :-1]), self.device)


class Consistency(PlottedMetric):
    """`consistency` among k nearest neighbours, and `sampled`: 1 if it is an estimate. Keeps every row.

    Example:
        >>> Consistency(k=1)([0, 0, 1, 1], [[0.0], [0.1], [5.0], [5.1]])["consistency"]
        tensor(1.)
    """

    features: list[Tensor]
    predictions: list[Tensor]

    def __init__(self, k: int = NEIGHBOURS, num_classes: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.k, self.num_classes = k, num_classes
        self.add_state("features", [], dist_reduce_fx="cat")
        self.add_state("predictions", [], dist_reduce_fx="cat")

    def update(self, preds: Tensor, features: Tensor) -> None:
        """Add class ids `[B]` and features `[B, D]`."""
        decisions = checked_ids("predictions", as_array(preds), self.num_classes)
        points = checked_features(as_array(features), len(decisions))
        self.predictions.append(torch.tensor(decisions, device=self.device))
        self.features.append(torch.tensor(points, device=self.device))

    def compute(self) -> dict[str, Tensor]:
        if not len(self.predictions):
            return as_tensors({"consistency": torch.nan, "sampled": False}, self.device)
        features, predictions = (as_array(dim_zero_cat(state)) for state in (self.features, self.predictions))
        score = consistency(features, predictions, self.k)
        return as_tensors({"consistency": score.value, "sampled": score.sampled}, self.device)
