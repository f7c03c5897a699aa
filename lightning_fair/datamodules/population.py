"""The rows of a data set with their labels, groups and splits, before any input is encoded."""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.datamodules.roles import Roles
from lightning_fair.datamodules.sources import ParquetStream, Source, Tables, batches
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
from lightning_fair.errors import InputError
from lightning_fair.schema import NO_LABEL, Grouping, Label, Schema, normalise
from lightning_fair.schema.targets import distinct_rows, fit_grouping, fit_label
from lightning_fair.tables.cells import factorize, find_column

#: From this many rows, a third class with a single row is a slip of the hand.
_ROWS_TO_JUDGE_TYPOS = 20


class Chunk(NamedTuple):
    """Rows that have a label, from one table."""

    frame: pd.DataFrame
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    splits: NDArray[np.int8]
    #: Numbers from which the folds of training rows follow.
    tickets: NDArray[np.int64]
    #: The split that the table was given for: TRAIN for the main one.
    source: int

    def take(self, rows: NDArray) -> "Chunk":
        parts = (part[rows] for part in (self.labels, self.groups, self.splits, self.tickets))
        return Chunk(self.frame.iloc[rows], *parts, self.source)  # type: ignore[call-arg, arg-type]


class Population:
    """Counts a data set's cells and fixes its splits. Every later pass sees the same rows in each split.

    Args:
        tables: The data.
        roles: Its label, sensitive and weight columns.
        schema: A stored schema whose classes and groups to use. By default they are fitted on all rows.
        shares: The shares of the main table for validation and test, where no table is given for them.
        cut: "classes" or "cells", to cut those to equal size in the training rows.
        seed: Picks the rows of each split.
    """

    def __init__(
        self,
        tables: Tables,
        roles: Roles,
        schema: Schema | None,
        shares: tuple[float, float],
        cut: str | None,
        seed: int,
    ) -> None:
        self.roles, self._seed = roles, seed
        self._sources = {split: source for split, source in enumerate(tables) if source is not None}
        #: The splits that have a table of their own.
        self.given = self._sources.keys() - {TRAIN}
        self.streamed = any(isinstance(source, ParquetStream) for source in self._sources.values())
        kinds = {split: self._distinct_rows(source) for split, source in self._sources.items()}
        self.label, self.grouping = (schema.label, schema.grouping) if schema else self._fit(kinds)

        self.unlabelled = 0
        cells = np.zeros((UNUSED + 1, len(self.grouping.names) + 1, len(self.label.classes)), dtype=np.int64)
        for split, (frame, counts) in kinds.items():
            known, labels, groups = self._identify(frame)
            np.add.at(cells[split], (groups, labels), counts[known])
            self.unlabelled += int(counts.sum() - counts[known].sum())
        if schema is None:
            self._check_classes(cells[TRAIN].sum(0))
        val_share, test_share = (0.0 if split in kinds else share for split, share in enumerate(shares, 1))
        self._main_sizes = split_sizes(cells[TRAIN], val_share, test_share)
        if cut:
            self._main_sizes = cut_to_balance(self._main_sizes, cut)
        cells[TRAIN] = 0
        #: Rows by `[split, group slot, class]`.
        self.sizes = self._main_sizes + cells
        for split, share in enumerate((1.0, val_share, test_share)):
            if (share or split in kinds) and not self.count(split):
                raise InputError(
                    f"There are too few labelled rows ({self.sizes.sum()}) to fill the {SPLITS[split]} split."
                )

    def count(self, split: int) -> int:
        return int(self.sizes[split].sum())

    def _distinct_rows(self, source: Source) -> tuple[pd.DataFrame, NDArray]:
        roles = self.roles
        parts = batches(source, roles.columns, only_named=True)
        return distinct_rows(parts, [roles.label], roles.sensitive, roles.cuts)

    def _fit(self, kinds: dict[int, tuple[pd.DataFrame, NDArray]]) -> tuple[Label, Grouping]:
        frame = pd.concat([frame for frame, _ in kinds.values()])
        label = fit_label(find_column(frame, self.roles.label), self.roles.positive).favouring(self.roles.favourable)
        return label, fit_grouping(frame, self.roles.sensitive, self.roles.cuts)

    def _check_classes(self, rows: NDArray[np.int64]) -> None:
        name, classes = self.label.name, self.label.classes
        if not rows.all():
            raise InputError(f"No training row has the class {classes[rows.argmin()]!r} of {name!r}.")
        if len(rows) > 2 and (rows > 1).sum() == 2 and rows.sum() >= _ROWS_TO_JUDGE_TYPOS:
            raise InputError(
                f"The label {name!r} has two classes, and one row that says {classes[rows.argmin()]!r}. "
                "Correct or remove that row."
            )

    def _identify(self, frame: pd.DataFrame) -> tuple[NDArray[np.intp], NDArray[np.int64], NDArray[np.int64]]:
        labels = self.label.encode(find_column(frame, self.roles.label), allow_missing=True)
        known = np.flatnonzero(labels != NO_LABEL)
        return known, labels[known], self.grouping.encode(frame)[known]

    def _read(self, split: int) -> Iterator[Chunk]:
        dealer = SplitDealer(self._main_sizes, np.random.default_rng([self._seed, 2]))
        numbering = TicketDealer(self._main_sizes[TRAIN], np.random.default_rng([self._seed, 5]))
        for frame in batches(self._sources[split], self.roles.columns):
            known, labels, groups = self._identify(frame)
            splits, tickets = np.full(len(known), split, np.int8), np.full(len(known), NO_TICKET)
            if split == TRAIN:
                splits = dealer.deal(labels, groups)
                tickets = numbering.deal(labels, groups, splits)
            yield Chunk(
                frame if len(known) == len(frame) else frame.iloc[known], labels, groups, splits, tickets, split
            )

    @cached_property
    def _held(self) -> dict[int, list[Chunk]]:
        in_memory = (split for split, source in self._sources.items() if isinstance(source, pd.DataFrame))
        return {split: list(self._read(split)) for split in in_memory}

    def chunks(self, main_only: bool = False) -> Iterator[Chunk]:
        """One pass over the main table, and by default the held-out tables too."""
        for split in [TRAIN] if main_only else self._sources:
            yield from self._held.get(split) or self._read(split)

    def teacher(self, chunk: Chunk) -> NDArray[np.float64]:
        """The teacher's probabilities, or zeros for the rows of a held-out table, which nothing learns from."""
        if chunk.source == TRAIN:
            return self.roles.probabilities(chunk.frame, self.label)
        classes = len(self.label.classes)
        return np.zeros((len(chunk.labels), classes) if classes > 2 else len(chunk.labels))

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
            names = [normalise(name) for name in chunk.frame.columns]
            digest.update(repr(sorted(names)).encode())
            for index in np.argsort(names, kind="stable").tolist():
                series = chunk.frame.iloc[:, index]
                if series.dtype.kind in "iuf":
                    digest.update(series.to_numpy(dtype="<f8", na_value=np.nan).tobytes())
                else:
                    codes, cells = factorize(series)
                    digest.update(codes.astype("<i8").tobytes() + ascii(cells.tolist()).encode())
            digest.update((chunk.splits == TRAIN).tobytes())
        return digest.hexdigest()
