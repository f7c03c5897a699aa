"""One validation or test pass of a Trainer, over any number of loaders and ranks."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from torch import Tensor

from lightning_fair.assessment import Assessed, Totals
from lightning_fair.constraints import Scope
from lightning_fair.metrics.limits import Limit
from lightning_fair.namespace import pl
from lightning_fair.training.loaders import each_loader
from lightning_fair.training.ranks import Padding, from_all_ranks


def merged(trainer: pl.Trainer, totals: Totals | None, scope: Scope) -> Totals:
    """All ranks' totals as one. A rank may have had no rows."""
    every = [own for own in from_all_ranks(trainer, totals) if own is not None]
    return reduce(Totals.merge, every) if every else Totals(scope)


class Evaluation:
    def __init__(self, split: str, loaders: Any) -> None:
        self._split = split
        self.paddings = [Padding(loader) for loader in each_loader(loaders) or [None]]
        self._totals: dict[int, Totals] = {}

    def add(self, loader: int, scope: Scope, assessed: Assessed, loss: Tensor, weight: Tensor | None) -> dict[str, Any]:
        """Count a batch, and return what callbacks get as the step's outputs."""
        if loader not in self._totals:
            self._totals[loader] = Totals(scope)
        self._totals[loader].add(assessed, loss, weight)
        batch, decisions, robustness = assessed
        return {
            **{"x": batch.x, "y": batch.y, "group": batch.group, "loss": loss},
            **{"logits": decisions.logits, "prediction": decisions.prediction},
            "weight": loss.new_ones(len(loss)) if weight is None else weight,
            "robust": robustness and robustness.withstood,
            "assessed": assessed,
        }

    def figures(self, trainer: pl.Trainer, scope: Scope, limits: Sequence[Limit]) -> dict[str, float]:
        """As `val/accuracy` for the first loader, `val_1/accuracy` for the second, and so on."""
        return {
            f"{self._split}{f'_{loader}' if loader else ''}/{name}": value
            for loader in range(len(self.paddings))
            for name, value in merged(trainer, self._totals.get(loader), scope).figures(limits).items()
        }
