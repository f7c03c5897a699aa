"""Splits in which a model is never judged on someone whom it has learnt by heart."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from lightning_fair.datamodules.chunks import Chunk
from lightning_fair.datamodules.splits import NO_TICKET, TRAIN, SplitDealer, TicketDealer, split_sizes
from lightning_fair.schema.identity import Identity
from lightning_fair.schema.repeats import KeyCounts, mixed


class PersonDealer:
    """Deals whole persons to splits and folds, stratified by the rarest label-by-group cell among their rows.

    Persons beyond the `most` that are remembered go where their key says.
    """

    def __init__(
        self,
        chunks: Iterable[Chunk],
        identity: Identity,
        counts: NDArray[np.int64],
        shares: tuple[float, float],
        seed: int,
        most: int | None,
    ) -> None:
        self.identity, self._shares, self._seed = identity, shares, seed
        rarest_first = np.argsort(counts, axis=None, kind="stable")
        rarity = np.argsort(rarest_first).reshape(counts.shape)
        self.people = KeyCounts(most)
        for chunk in chunks:
            self.people.add(identity.keys(chunk.frame), rarity[chunk.groups, chunk.labels])
        cells = rarest_first[self.people.low]
        groups, labels = np.divmod(cells, counts.shape[1])
        sizes = split_sizes(np.bincount(cells, minlength=counts.size).reshape(counts.shape), *shares)
        rng = np.random.default_rng([seed, 6])
        self._splits = SplitDealer(sizes, rng).deal(labels, groups)
        self._tickets = TicketDealer(sizes[TRAIN], rng).deal(labels, groups, self._splits)

    def deal(self, chunk: Chunk) -> Chunk:
        keys = self.identity.keys(chunk.frame)
        at, repeats = self.people.find(keys), self.people.rows_of(keys)
        if chunk.source != TRAIN:
            return chunk._replace(persons=keys, repeats=repeats)
        luck = mixed(keys, self._seed)
        by_luck = np.searchsorted([1 - sum(self._shares), 1 - self._shares[1]], luck / 2.0**64)
        splits = np.where(at >= 0, self._splits[at], by_luck).astype(np.int8)
        tickets = np.where(at >= 0, self._tickets[at], luck.astype(np.int64) % 2**31)
        return chunk._replace(
            splits=splits, tickets=np.where(splits == TRAIN, tickets, NO_TICKET), persons=keys, repeats=repeats
        )
