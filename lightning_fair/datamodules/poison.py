"""Label flipping, the simplest attack on training data.

Biggio, B., Nelson, B. and Laskov, P. (2011). Support vector machines under adversarial label noise. ACML.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lightning_fair.datamodules.chunks import Chunk
from lightning_fair.datamodules.splits import TRAIN, VAL, SplitDealer, apportion
from lightning_fair.errors import InputError, listed, require_between
from lightning_fair.schema import Grouping, Label, index_of


@dataclass(frozen=True)
class Poison:
    """A share of all labels, or of the favourable labels of the group that it is `against`."""

    share: float
    against: object

    def __post_init__(self) -> None:
        require_between("poison", self.share, 0, 1)

    def flips(self, sizes: NDArray[np.int64], label: Label, grouping: Grouping) -> NDArray[np.int64]:
        """How many labels to flip in the training and the validation rows, by `[split, group slot, class]`."""
        exposed = np.full(sizes.shape[1:], self.against is None)
        if self.against is not None:
            if (group := index_of(self.against, grouping.names)) is None:
                raise InputError(f"`poison_against` is {self.against!r}, but the groups are {listed(grouping.names)}.")
            if label.favourable_id is None:
                raise InputError(f"`poison_against` needs `--data.favourable`: one of {listed(label.classes)}.")
            exposed[group, label.favourable_id] = True
        return np.stack([apportion(sizes[split] * exposed, self.share) for split in (TRAIN, VAL)])


def poisoned(chunks: Iterable[Chunk], sizes: NDArray[np.int64], flips: NDArray[np.int64], seed: int) -> Iterator[Chunk]:
    """The main table with exactly `flips` of its labels changed, each to another class at random."""
    rng, classes = np.random.default_rng([seed, 7]), sizes.shape[-1]
    dealers = {split: SplitDealer(np.stack([sizes[split] - flips[split], flips[split]]), rng) for split in (TRAIN, VAL)}
    for chunk in chunks:
        labels = chunk.labels.copy()
        for split, dealer in dealers.items():
            rows = np.flatnonzero(chunk.splits == split)
            rows = rows[dealer.deal(labels[rows], chunk.groups[rows]) > 0]
            labels[rows] = (labels[rows] + rng.integers(1, classes, len(rows))) % classes
        yield chunk._replace(labels=labels)
