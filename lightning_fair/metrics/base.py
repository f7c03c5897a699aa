"""What the torchmetrics share: the count table as their state, and plotting."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torchmetrics import Metric

from lightning_fair.errors import require_between
from lightning_fair.metrics.checks import checked_rows
from lightning_fair.metrics.count_table import CountTable


def as_array(values: Tensor) -> NDArray:
    tensor = torch.as_tensor(values).detach().cpu()
    # NumPy has no bfloat16.
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def as_tensors(values: Mapping[str, ArrayLike], device: torch.device) -> dict[str, Tensor]:
    dtype = torch.get_default_dtype()
    return {name: torch.tensor(value, dtype=dtype, device=device) for name, value in values.items()}


class PlottedMetric(Metric):
    is_differentiable = False
    full_state_update = False

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot one result or a list of them, by default `compute()`. Returns the figure and the axes."""
        return self._plot(val, ax)


class CountMetric(PlottedMetric):
    """A metric whose state is the count table. The arguments are those of `FairnessGaps`."""

    #: `[groups + 1, label, prediction]`, as in `lightning_fair.metrics.counts`.
    counts: Tensor

    def __init__(self, num_groups: int, num_classes: int = 2, validate_args: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_between("num_groups", num_groups, 1)
        require_between("num_classes", num_classes, 2)
        self.num_groups, self.num_classes, self.validate_args = num_groups, num_classes, validate_args
        self._layout = CountTable(num_groups, num_classes)
        self.add_state("counts", torch.from_numpy(self._layout.rows), dist_reduce_fx="sum")

    def update(self, preds: Tensor, target: Tensor, groups: Tensor) -> None:
        """Count a batch of class ids `[B]`, class ids `[B]` and group ids `[B]`."""
        if self.validate_args:
            checked_rows(as_array(preds), as_array(target), as_array(groups), self.num_groups, self.num_classes)
        ids = (torch.as_tensor(part, device=self.counts.device).reshape(-1).long() for part in (preds, target, groups))
        cells = self._layout.cells(*ids)
        # Out of place, as a state made in inference mode cannot be changed outside it. Not `bincount`, which
        # reads the largest id back from a GPU.
        self.counts = self.counts.flatten().index_add(0, cells, torch.ones_like(cells)).view_as(self.counts)
