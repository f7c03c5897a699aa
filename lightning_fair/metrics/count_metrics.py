"""The figures of each group that the count table gives, as torchmetrics. They are updated like `FairnessGaps`."""

from typing import Any

from torch import Tensor

from lightning_fair.errors import require_between
from lightning_fair.metrics.base import CountMetric, as_array, as_tensors
from lightning_fair.metrics.comparisons import risk_measures, slot_summaries
from lightning_fair.metrics.counts import RATES, group_rates


class GroupRates(CountMetric):
    """Each group's `rows`, `accuracy` and `f_score`, `[groups]`, and its five rates.

    The rates are `[groups]` for two classes, and `[classes, groups]` for more.

    Example:
        >>> GroupRates(2)([1, 1, 1, 0], [1, 0, 1, 0], [0, 0, 1, 1])["selection_rate"]
        tensor([1.0000, 0.5000])
    """

    def compute(self) -> dict[str, Tensor]:
        table = as_array(self.counts)
        summaries = {name: values[:-1] for name, values in slot_summaries(table).items()}
        classes = 0 if self.num_classes == 2 else slice(None)
        rates = {rate.name: group_rates(table, rate)[classes] for rate in RATES.values()}
        return as_tensors(summaries | rates, self.device) | {"rows": self.counts[:-1].sum((1, 2))}


class RiskMeasures(CountMetric):
    """`denial_rate`, `risk_difference`, `risk_ratio`, `relative_chance` and `odds_ratio`, each `[groups]`.

    Args:
        num_groups: As in `FairnessGaps`.
        num_classes: As in `FairnessGaps`.
        favourable: The class id that people want. Any other prediction is a denial.
        reference: The group id that each group is compared with. By default, all rows that have a group.
        **kwargs: Other settings of `FairnessGaps`.

    Example:
        >>> RiskMeasures(2, reference=1)([0, 0, 1, 0], [1, 0, 1, 0], [0, 0, 1, 1])["risk_ratio"]
        tensor([2., 1.])
    """

    def __init__(
        self,
        num_groups: int,
        num_classes: int = 2,
        favourable: int = 1,
        reference: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_groups, num_classes, **kwargs)
        require_between("favourable", favourable, 0, num_classes - 1)
        if reference is not None:
            require_between("reference", reference, 0, num_groups - 1)
        self.favourable, self.reference = favourable, reference

    def compute(self) -> dict[str, Tensor]:
        decisions = as_array(self.counts).sum(1)
        return as_tensors(risk_measures(decisions, self.favourable, self.reference), self.device)
