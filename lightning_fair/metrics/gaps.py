"""The count table as a torchmetrics metric."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torchmetrics import Metric

from lightning_fair.errors import require_between
from lightning_fair.metrics.checks import checked_rows
from lightning_fair.metrics.counts import figures


def as_array(values: Tensor) -> NDArray:
    tensor = torch.as_tensor(values).detach().cpu()
    # NumPy has no bfloat16.
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def as_tensors(values: Mapping[str, ArrayLike], device: torch.device) -> dict[str, Tensor]:
    dtype = torch.get_default_dtype()
    return {name: torch.tensor(value, dtype=dtype, device=device) for name, value in values.items()}


class FairnessGaps(Metric):
    """Accuracy, and the independence, separation and sufficiency gaps between any number of groups.

    A gap is the largest minus the smallest group rate. `compute()` always has the keys `accuracy`,
    `independence`, `separation_y0`, `separation_y1`, `separation`, `sufficiency_yhat0`, `sufficiency_yhat1`
    and `sufficiency`, with NaN for what is undefined. With more than two classes each gap is that of the
    worst class against the rest.

    Args:
        num_groups: Group ids run from 0 to `num_groups - 1`. An id of -1 marks a row with no group, which
            counts towards accuracy only.
        num_classes: Class ids run from 0 to `num_classes - 1`.
        validate_args: Check that the ids are whole and in range. On a GPU this waits for the device; without
            it, a wrong id is counted in the wrong cell.
        **kwargs: Settings of `torchmetrics.Metric`.
    """

    is_differentiable = False
    full_state_update = False
    #: `[groups + 1, label, prediction]`, as in `lightning_fair.metrics.counts`.
    counts: Tensor

    def __init__(self, num_groups: int, num_classes: int = 2, validate_args: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_between("num_groups", num_groups, 1)
        require_between("num_classes", num_classes, 2)
        self.num_groups, self.num_classes, self.validate_args = num_groups, num_classes, validate_args
        empty = torch.zeros(num_groups + 1, num_classes, num_classes, dtype=torch.int64)
        self.add_state("counts", empty, dist_reduce_fx="sum")

    def update(self, predictions: Tensor, labels: Tensor, groups: Tensor) -> None:
        """Count a batch of class ids `[B]`, class ids `[B]` and group ids `[B]`."""
        if self.validate_args:
            checked_rows(as_array(predictions), as_array(labels), as_array(groups), self.num_groups, self.num_classes)
        prediction, label, group = (
            torch.as_tensor(ids, device=self.counts.device).reshape(-1).long() for ids in (predictions, labels, groups)
        )
        cells = (group % (self.num_groups + 1) * self.num_classes + label) * self.num_classes + prediction
        # Out of place, as a state made in inference mode cannot be changed outside it. Not `bincount`, which
        # reads the largest id back from a GPU.
        self.counts = self.counts.flatten().index_add(0, cells, torch.ones_like(cells)).view_as(self.counts)

    def compute(self) -> dict[str, Tensor]:
        return as_tensors(figures(as_array(self.counts)), self.device)
