"""Gaps between groups as torchmetrics.

Lightning logs a metric only if it is a single number. So each class here is a collection of such metrics, which
share one count table.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torchmetrics import MetricCollection

from lightning_fair.metrics.base import CountMetric, as_array
from lightning_fair.metrics.comparisons import gap_ratio
from lightning_fair.metrics.counts import GAPS, accuracy, gap
from lightning_fair.metrics.intervals import gap_interval

Formula = Callable[[NDArray], ArrayLike]


class _Figure(CountMetric):
    def __init__(self, formula: Formula, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.formula = formula

    def compute(self) -> Tensor:
        return torch.tensor(self.formula(as_array(self.counts)), dtype=torch.get_default_dtype(), device=self.device)


class FairnessGaps(MetricCollection):
    """Accuracy, and the independence, separation and sufficiency gaps between any number of groups.

    A gap is the largest minus the smallest group rate. `compute()` always has the keys `accuracy`,
    `independence`, `separation_y0`, `separation_y1`, `separation`, `sufficiency_yhat0`, `sufficiency_yhat1`
    and `sufficiency`, with NaN for what is undefined. With more than two classes each gap is that of the
    worst class against the rest. The criteria are those of Barocas, Hardt and Narayanan (2023), "Fairness and
    Machine Learning".

    Args:
        num_groups: Group ids run from 0 to `num_groups - 1`. An id of -1 marks a row with no group, which
            counts towards accuracy only.
        num_classes: Class ids run from 0 to `num_classes - 1`.
        validate_args: Check that the ids are whole and in range. On a GPU this waits for the device; without
            it, a wrong id is counted in the wrong cell.
        prefix: Put before each key.
        **kwargs: Settings of `torchmetrics.Metric`.

    Example:
        >>> gaps = FairnessGaps(num_groups=2)
        >>> gaps.update(preds=[1, 1, 1, 0], target=[1, 0, 1, 0], groups=[0, 0, 1, 1])
        >>> gaps.compute()["independence"]
        tensor(0.5000)
    """

    formulas: ClassVar[Mapping[str, Formula]] = {"accuracy": accuracy} | {n: partial(gap, name=n) for n in GAPS}

    def __init__(
        self,
        num_groups: int,
        num_classes: int = 2,
        validate_args: bool = True,
        prefix: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__([], prefix=prefix)
        self.num_groups, self.num_classes = num_groups, num_classes
        # One by one, as the keys of a mapping would be sorted.
        for key, formula in self.formulas.items():
            self.add_metrics({key: _Figure(formula, num_groups, num_classes, validate_args, **kwargs)})

    @property
    def counts(self) -> Tensor:
        """`[groups + 1, label, prediction]`, as in `lightning_fair.metrics.counts`."""
        return next(iter(self.values(copy_state=False))).metric_state["counts"]  # type: ignore[return-value]

    def plot(self, val: Any = None, ax: Any = None, together: bool = True) -> Any:
        """Plot one result or a list of them, by default `compute()`. Returns the figure and the axes."""
        return super().plot(val, ax, together)


class GapRatios(FairnessGaps):
    """The smallest over the largest group rate, as `independence_ratio` and so on.

    Example:
        >>> GapRatios(2)([1, 1, 1, 0], [1, 0, 1, 0], [0, 0, 1, 1])["independence_ratio"]
        tensor(0.5000)
    """

    formulas: ClassVar[Mapping[str, Formula]] = {f"{name}_ratio": partial(gap_ratio, name=name) for name in GAPS}


def _interval_end(table: NDArray, name: str, end: str) -> float:
    return getattr(gap_interval(table, name), end)


class GapIntervals(FairnessGaps):
    """The 95% interval of each gap, as `independence_low`, `independence_high` and so on.

    Example:
        >>> GapIntervals(2)([1, 1, 1, 0], [1, 0, 1, 0], [0, 0, 1, 1])["independence_low"]
        tensor(0.)
    """

    formulas: ClassVar[Mapping[str, Formula]] = {
        f"{name}_{end}": partial(_interval_end, name=name, end=end) for name in GAPS for end in ("low", "high")
    }
