"""The rows of a data set with their labels, groups and splits, before any input is encoded."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.datamodules.chunks import Chunk, first_rows
from lightning_fair.datamodules.persons import PersonDealer
from lightning_fair.datamodules.poison import Poison, poisoned
from lightning_fair.datamodules.roles import Roles
from lightning_fair.datamodules.sources import ParquetStream, Tables, batches
from lightning_fair.datamodules.splits import (
    NO_TICKET,
    SPLITS,
    TRAIN,
    UNUSED,
    SplitDealer,
    TicketDealer,
    cut_to_balance,
    split_sizes,
)
from lightning_fair.datamodules.targets import Targets, identify
from lightning_fair.errors import InputError
from lightning_fair.schema import normalise
from lightning_fair.schema.identity import Identity, Parts, find_identity
from lightning_fair.schema.repeats import STREAMED_KEYS
from lightning_fair.tables.cells import INDEX, ORIGIN, RANGES, factorize, find_column


@dataclass(frozen=True)
class Dealing:
    """How the rows of the main table are dealt to splits."""

    #: For validation and test, where no table is given for them.
    shares: tuple[float, float]
    #: "classes" or "cells", to cut those to equal size in the training rows.
    cut: str | None
    poison: Poison
    #: Whether to keep each person's rows together.
    by_person: bool
    seed: int


class Population:
    """Fixes a data set's splits. Every pass sees the same rows in each split.

    Args:
        tables: The data.
        roles: The columns that are no inputs.
        targets: Its classes and groups.
        dealing: How to split it.
        excluded: Columns that the user has left out.
    """

    def __init__(
        self, tables: Tables, roles: Roles, targets: Targets, dealing: Dealing, excluded: Collection[str]
    ) -> None:
        self.roles, self.targets, self.by_person, self._seed = roles, targets, dealing.by_person, dealing.seed
        self._sources = tables.by_split()
        #: The splits that have a table of their own.
        self.given = self._sources.keys() - {TRAIN}
        self.streamed = any(isinstance(source, ParquetStream) for source in self._sources.values())
        #: How many people or kinds of row are remembered, if not all.
        self.remembered = STREAMED_KEYS if self.streamed else None
        in_memory = [split for split, source in self._sources.items() if isinstance(source, pd.DataFrame)]
        self._read = {split: list(self._label(split)) for split in in_memory}

        counts = targets.counts
        val_share, test_share = (0.0 if split in self.given else share for split, share in enumerate(dealing.shares, 1))
        self.identity = self._identity(excluded) if dealing.by_person and counts[TRAIN].any() else None
        self.persons: dict[int, PersonDealer] = {}
        if self.identity:
            for split in filter(lambda split: counts[split].any(), self._sources):
                chunks, shares = self.labelled(split), (val_share, test_share)
                self.persons[split] = PersonDealer(
                    chunks, self.identity, counts[split], shares, self._seed, self.remembered
                )
            self._main_sizes = self._count(map(self.persons[TRAIN].deal, self.labelled(TRAIN)))
        else:
            self._main_sizes = split_sizes(counts[TRAIN], val_share, test_share)
        if dealing.cut:
            self._main_sizes = cut_to_balance(self._main_sizes, dealing.cut)
        self._flips = dealing.poison.flips(self._main_sizes, targets.label, targets.grouping)
        #: How many labels the poison has changed.
        self.flipped = int(self._flips.sum())
        self._held = {split: list(self._deal(split)) for split in in_memory}

        #: Rows by `[split, group slot, class]`.
        self.sizes = self._count(self.chunks(main_only=True)) if self.flipped else self._main_sizes.copy()
        self.sizes[TRAIN + 1 : UNUSED] += counts[TRAIN + 1 :]
        for split, share in enumerate((1.0, val_share, test_share)):
            if (share or split in self.given) and not self.count(split):
                few = f"labelled rows ({self.sizes.sum()})"
                if self.identity:
                    few = f"people ({len(self.persons[TRAIN].people.keys)}, by {self.identity})"
                raise InputError(f"There are too few {few} to fill the {SPLITS[split]} split.")

    def count(self, split: int) -> int:
        return int(self.sizes[split].sum())

    def _count(self, chunks: Iterable[Chunk]) -> NDArray[np.int64]:
        sizes = np.zeros((UNUSED + 1, *self.targets.counts.shape[1:]), dtype=np.int64)
        for chunk in chunks:
            np.add.at(sizes, (chunk.splits, chunk.groups, chunk.labels), 1)
        return sizes

    def _identity(self, excluded: Collection[str]) -> Identity | None:
        if self.roles.person is not None:
            find_column(first_rows(self.labelled(TRAIN)), self.roles.person)
            return Identity((self.roles.person,))
        return find_identity(partial(self.parts, TRAIN), excluded, self.remembered)

    def _label(self, split: int) -> Iterator[Chunk]:
        for frame in batches(self._sources[split], self.roles.columns, self.roles.missing):
            known, labels, groups = identify(frame, self.roles, self.targets.label, self.targets.grouping)
            splits, tickets = np.full(len(known), split, np.int8), np.full(len(known), NO_TICKET)
            yield Chunk(
                frame if len(known) == len(frame) else frame.iloc[known], split, labels, groups, splits, tickets
            )

    def labelled(self, split: int) -> Iterator[Chunk]:
        """One pass over the table that was given for a split, as it was read."""
        return iter(self._read[split]) if split in self._read else self._label(split)

    def parts(self, split: int) -> Parts:
        return ((chunk.frame, chunk.groups) for chunk in self.labelled(split))

    def _deal_rows(self) -> Iterator[Chunk]:
        dealer = SplitDealer(self._main_sizes, np.random.default_rng([self._seed, 2]))
        numbering = TicketDealer(self._main_sizes[TRAIN], np.random.default_rng([self._seed, 5]))
        for chunk in self.labelled(TRAIN):
            splits = dealer.deal(chunk.labels, chunk.groups)
            yield chunk._replace(splits=splits, tickets=numbering.deal(chunk.labels, chunk.groups, splits))

    def _deal_persons(self) -> Iterator[Chunk]:
        cutter = SplitDealer(self._main_sizes[[TRAIN, UNUSED]], np.random.default_rng([self._seed, 2]))
        for chunk in map(self.persons[TRAIN].deal, self.labelled(TRAIN)):
            rows = np.flatnonzero(chunk.splits == TRAIN)
            chunk.splits[rows[cutter.deal(chunk.labels[rows], chunk.groups[rows]) > 0]] = UNUSED
            yield chunk

    def _deal(self, split: int) -> Iterator[Chunk]:
        if split != TRAIN:
            return (
                map(self.persons[split].deal, self.labelled(split)) if split in self.persons else self.labelled(split)
            )
        chunks = self._deal_persons() if self.persons else self._deal_rows()
        return poisoned(chunks, self._main_sizes, self._flips, self._seed) if self.flipped else chunks

    def chunks(self, main_only: bool = False) -> Iterator[Chunk]:
        """One pass over the main table, and by default the held-out tables too."""
        for split in [TRAIN] if main_only else self._sources:
            yield from self._held.get(split) or self._deal(split)

    @cached_property
    def training_mass(self) -> NDArray:
        """The training rows' total weight by `[group slot, class]`, as the user gave it."""
        if self.roles.weight is None:
            return self.sizes[TRAIN]
        mass = np.zeros(self.sizes[TRAIN].shape)
        for chunk in self.chunks(main_only=True):
            np.add.at(mass, (chunk.groups, chunk.labels), self.roles.weights(chunk.frame) * (chunk.splits == TRAIN))
        if not mass.any():
            raise InputError(f"Every training row has a weight of 0 in column {self.roles.weight!r}.")
        return mass

    def sample_positions(self, max_rows: int) -> NDArray[np.int64]:
        """Increasing positions among the training rows: all of them if they fit, else a seeded sample."""
        rows = self.count(TRAIN)
        if rows <= max_rows:
            return np.arange(rows)
        return np.sort(np.random.default_rng([self._seed, 3]).choice(rows, max_rows, replace=False))

    def sample(self, max_rows: int) -> Iterator[Chunk]:
        """The training rows at `sample_positions`, batch by batch."""
        positions, start = self.sample_positions(max_rows), 0
        for chunk in self.chunks(main_only=True):
            rows = np.flatnonzero(chunk.splits == TRAIN)
            first, last = np.searchsorted(positions, [start, start + len(rows)])
            if last > first:
                yield chunk.take(rows[positions[first:last] - start])
            start += len(rows)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the main table's cells, and of which rows are training rows."""
        digest = hashlib.sha256()
        for chunk in self.chunks(main_only=True):
            # The index of a table in memory is no part of its content, nor is one that a file holds only as bounds.
            index = chunk.frame.attrs.get(RANGES if ORIGIN in chunk.frame.attrs else INDEX, ())
            frame = chunk.frame.drop(columns=[*index], errors="ignore")
            names = [normalise(name) for name in frame.columns]
            digest.update(repr(sorted(names)).encode())
            for at in np.argsort(names, kind="stable").tolist():
                series = frame.iloc[:, at]
                if series.dtype.kind in "iuf":
                    digest.update(series.to_numpy(dtype="<f8", na_value=np.nan).tobytes())
                else:
                    codes, cells = factorize(series)
                    digest.update(codes.astype("<i8").tobytes() + ascii(cells.tolist()).encode())
            digest.update((chunk.splits == TRAIN).tobytes())
        return digest.hexdigest()
