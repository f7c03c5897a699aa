"""Keeping a little of every batch over a long pass."""

import torch
from torch import Tensor

#: Small tensors that outlive their batch pin the heap around them, and each then costs a whole batch of memory.
MOST_LOOSE = 64


class Pile:
    """Columns that grow by a batch at a time. A tensor with no axes counts as one row."""

    def __init__(self) -> None:
        self._blocks: list[tuple[Tensor, ...]] = []
        self._loose: list[tuple[Tensor, ...]] = []

    def __bool__(self) -> bool:
        return bool(self._blocks or self._loose)

    def add(self, *columns: Tensor) -> None:
        self._loose.append(columns)
        if len(self._loose) == MOST_LOOSE:
            self._fold()

    def columns(self) -> tuple[Tensor, ...]:
        self._fold()
        return _joined(self._blocks)

    def _fold(self) -> None:
        if self._loose:
            self._blocks.append(_joined(self._loose))
            self._loose = []

    @classmethod
    def of(cls, piles: "list[Pile]") -> "Pile":
        whole = cls()
        whole._blocks = [pile.columns() for pile in piles if pile]
        return whole


def _joined(batches: list[tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
    return tuple((torch.cat if parts[0].ndim else torch.stack)(parts) for parts in zip(*batches, strict=True))
