"""The datamodule that every table shares: a subclass supplies the table, and this does the rest."""

import os
import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader

from lightning_fair import specs
from lightning_fair.datamodules.encoding import Encoded, encode_splits, to_records
from lightning_fair.datamodules.inputs import InputChoice
from lightning_fair.datamodules.loaders import (
    OrderedSampler,
    Shard,
    ShuffledSampler,
    default_batch_size,
    make_loader,
)
from lightning_fair.datamodules.notes import describe_data
from lightning_fair.datamodules.overlap import refuse_overlap
from lightning_fair.datamodules.poison import Poison
from lightning_fair.datamodules.population import Dealing, Population
from lightning_fair.datamodules.roles import Roles
from lightning_fair.datamodules.rows import Rows, Serving, unpack
from lightning_fair.datamodules.sources import Source, Tables
from lightning_fair.datamodules.splits import SPLITS, TEST, TRAIN, VAL, balancing_weights
from lightning_fair.datamodules.stored import refuse_contradictions
from lightning_fair.datamodules.targets import Targets
from lightning_fair.errors import InputError, require_between, require_choice
from lightning_fair.files import is_remote
from lightning_fair.namespace import pl
from lightning_fair.schema import Schema, normalise
from lightning_fair.schema.levels import Levels
from lightning_fair.schema.naming import as_words
from lightning_fair.schema.targets import cuts_by_column
from lightning_fair.schema.values import one_stop

_DEFAULT_VAL_SHARE = 0.2
#: A value of a table, as YAML may read it.
Value = str | int | float | bool


class _Prepared(NamedTuple):
    population: Population
    schema: Schema
    #: Why each of the other columns is no input.
    left_out: dict[str, str]


def as_names(names: str | list[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, () if names is None else names))


class BaseTabularDataModule(pl.LightningDataModule):
    """Splits, encodes and batches a table of people. A subclass overrides `load_tables`.

    >>> import pandas as pd
    >>> class Claims(BaseTabularDataModule):
    ...     def load_tables(self):
    ...         return pd.DataFrame({"age": [30, 40, 50, 60] * 5, "sex": list("FFFMM") * 4, "paid": [0, 1] * 10})
    >>> Claims(label="paid", sensitive="sex").schema.grouping.names
    ('F', 'M')

    Args:
        label: The column to predict.
        sensitive: The column that defines the groups, or several for their intersections.
        positive: The label value that counts as positive. Needed for two classes with no obvious order.
        features: The input columns. By default, every usable column but the label and the sensitive ones.
        favourable: The label value that people would rather get. Ratios, approval rates and reasons need it.
        label_cuts: Cut points that turn a numeric label into classes, as in [10].
        keep_classes: Take each of a label's many numbers for a class.
        exclude: Columns that are no inputs.
        categorical: Columns whose values are categories even if they look like numbers.
        sensitive_as_input: Give the model the sensitive columns too.
        cuts: Cut points for a numeric sensitive column, as in [25, 60] or {age: [25, 60]}.
        merge: Values that form one group, as in {Other: [A, B]} or {race: {Other: [A, B]}}.
        missing: More words that mean "no value", in any column.
        person: The column that says whose row it is. A person's rows stay in one split and one fold. By default it is
            looked for, as are copied rows. With false, every row counts as a new person.
        weight: A column of row weights.
        base_score: A column of another model's scores, to which the model learns only a correction.
        teacher: A column of another model's probabilities of the positive class to learn from, or one per class.
        standardise: Scale numeric inputs so that a few extreme rows do not matter, or with "plain" to mean 0 and
            standard deviation 1, on the training rows.
        balance: Give each class, or each label-by-group cell, the same weight in training.
        balance_by: Balance with weights on the loss, or by cutting training rows to equal numbers.
        val_share: The share of rows held out for validation, unless those are given. By default 0.2, which
            an ensemble also uses as one of its folds.
        test_share: The share of rows held out for testing, unless those are given.
        poison: The share of labels to flip in the rows that are not test rows, to study the harm.
        poison_against: Flip only this group's favourable labels.
        batch_size: Rows per training step in each process. By default, about a fiftieth of the training rows.
        eval_batch_size: Rows per validation or test step.
        num_workers: Worker processes per loader. Tables in memory are fastest with none; streamed ones use none.
        seed: Picks the splits and the order of rows. By default the run's seed, or 0 from Python.
    """

    #: Arguments that may be file names. `arguments` has them absolute, so that a checkpoint works anywhere.
    path_arguments: ClassVar[tuple[str, ...]] = ("path", "val_path", "test_path", "data_dir")
    #: Whether to print how each column was read.
    verbose = False

    def __init__(
        self,
        label: str,
        sensitive: str | list[str],
        positive: Value | None = None,
        features: list[str] | None = None,
        *,
        favourable: Value | None = None,
        label_cuts: list[float] | None = None,
        keep_classes: bool = False,
        exclude: list[str] | None = None,
        categorical: list[str] | None = None,
        sensitive_as_input: bool = False,
        cuts: list[float] | dict[str, list[float]] | None = None,
        merge: dict[Any, Any] | None = None,
        missing: list[Value] | None = None,
        person: bool | str | None = True,
        weight: str | None = None,
        base_score: str | None = None,
        teacher: str | list[str] | None = None,
        standardise: bool | Literal["plain"] = True,
        balance: Literal["classes", "cells"] | None = None,
        balance_by: Literal["weights", "cutting"] = "weights",
        val_share: float | None = None,
        test_share: float = 0.2,
        poison: float = 0.0,
        poison_against: Value | None = None,
        batch_size: int | None = None,
        eval_batch_size: int = 4096,
        num_workers: int = 0,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        #: The constructor's arguments as plain data, from which a checkpoint rebuilds this datamodule.
        self.arguments: dict[str, Any] = specs.describe(
            {name: self._absolute(name, value) for name, value in specs.constructor_arguments(self).items()}
        )
        require_choice("balance", balance, (None, "classes", "cells"))
        require_choice("balance_by", balance_by, ("weights", "cutting"))
        require_choice("standardise", standardise, (True, False, "plain"))
        self._chose_val_share = val_share is not None
        val_share = _DEFAULT_VAL_SHARE if val_share is None else val_share
        require_between("val_share", val_share, 0, 1)
        require_between("test_share", test_share, 0, 1)
        require_between("batch_size", 1 if batch_size is None else batch_size, 1)
        require_between("eval_batch_size", eval_batch_size, 1)
        require_between("num_workers", num_workers, 0)
        require_between("seed", seed or 0, 0)
        if val_share + test_share >= 1:
            raise InputError("val_share and test_share must add up to less than 1, to leave training rows.")
        columns = as_names(sensitive)
        self.roles = Roles(
            label=label,
            positive=positive,
            favourable=favourable,
            label_cuts=cuts_by_column([label], label_cuts).get(label, ()),
            keep_classes=keep_classes,
            sensitive=columns,
            cuts=cuts_by_column(columns, cuts),
            merge=merge,
            missing=as_words(missing or ()),
            person=person if isinstance(person, str) else None,
            weight=weight,
            teacher=as_names(teacher),
            base_score=base_score,
        )
        self.person, self._poison = person, Poison(poison, poison_against)
        named = None if features is None else as_names(features)
        self.inputs = InputChoice(
            self.roles, named, as_names(exclude), as_names(categorical), sensitive_as_input, standardise
        )
        self.balance, self.balance_by = balance, balance_by
        self.val_share, self.test_share = val_share, test_share
        self.batch_size, self.eval_batch_size, self.num_workers = batch_size, eval_batch_size, num_workers
        self.seed = seed or 0
        self._stored_schema: Schema | None = None
        self._prepared: _Prepared | None = None
        self._encoded: dict[Shard, Encoded] = {}
        self._folds: int | None = None
        self._within: str | None = None
        self._keep = frozenset[str]()
        self._levels: Levels | None = None
        self._batch_size_for: Callable[[int], int] = default_batch_size
        self._has_printed = False

    def _absolute(self, name: str, value: Any) -> Any:
        is_path = isinstance(value, os.PathLike) or (isinstance(value, str) and name in self.path_arguments)
        return Path(value).expanduser().absolute() if is_path and not is_remote(value) else value

    def __getstate__(self) -> dict[str, Any]:
        # A spawned process encodes its own share, and must not rely on this one's scratch files.
        return self.__dict__ | {"_encoded": {}}

    def load_tables(self) -> Source | Tables:
        """Return the table, as a DataFrame or a `ParquetStream`, or `Tables` if some splits are fixed."""
        raise NotImplementedError(f"{type(self).__name__} must override load_tables().")

    def setup(self, stage: str | None = None) -> None:
        """Read, split and encode the data. Under a Trainer that waits, as the model may first call `carry`."""
        if self.trainer is None:
            self._rows(TRAIN)

    def carry(
        self,
        folds: int = 1,
        within: str | None = None,
        keep: Collection[str] = (),
        batch_size: Callable[[int], int] | None = None,
    ) -> None:
        """From now on, loaders yield `Batch` objects. Each call replaces the settings of the last.

        Args:
            folds: The members of a cross-fitted ensemble. Member k does not train on fold k.
            within: The column whose values are the rows' `level`.
            keep: Columns that the model names, which stay inputs as they are.
            batch_size: From the training rows of one process to the default batch size.
        """
        require_between("folds", folds, 1)
        self._folds, self._batch_size_for = folds, batch_size or default_batch_size
        if within != self._within:
            self._within, self._levels, self._encoded = within, None, {}
        kept_before, self._keep = self._keep, frozenset(map(normalise, keep))
        if self._keep != kept_before and self._prepared and not self._stored_schema:
            population, schema, _ = self._prepared
            self._prepared = _Prepared(population, *self.inputs.fit(population, self._keep))
            if self._prepared.schema != schema:
                self._encoded, self._has_printed = {}, False

    @property
    def pools_validation(self) -> bool:
        """Whether the validation rows are fold 0, which `train_dataloader` serves too."""
        # Rows that were not cut would undo the balance.
        set_aside = self._chose_val_share or (self.balance is not None and self.balance_by == "cutting")
        return (self._folds or 1) > 1 and not set_aside and VAL not in self._population.given

    def _fit_levels(self) -> Levels | None:
        if self._within is not None and self._levels is None:
            self._levels = Levels.fit(self._within, (chunk.frame for chunk in self._population.chunks()))
        return self._levels

    @property
    def levels(self) -> tuple[str, ...]:
        """The names of the values of the `within` column, by `Batch.level`."""
        levels = self._fit_levels()
        return tuple(levels.names.values()) if levels else ()

    def use_schema(self, schema: Schema) -> None:
        """Encode every split with a trained model's schema, in place of one fitted to the training rows.

        Settings that contradict it are refused. If it has no favourable class, `self.schema` takes this datamodule's.
        """
        refuse_contradictions(self.inputs, schema)
        self._stored_schema = replace(schema, label=schema.label.favouring(self.roles.favourable))
        if self._prepared and self._prepared.schema != self._stored_schema:
            self._prepared, self._levels, self._encoded = None, None, {}

    def _prepare(self) -> _Prepared:
        if self._prepared is None:
            loaded, stored = self.load_tables(), self._stored_schema
            tables = loaded if isinstance(loaded, Tables) else Tables(loaded)
            try:
                population = self._split(tables)
            except InputError as error:
                # A table that cannot be read fails both in the same words.
                problems = dict.fromkeys([str(error), *([] if stored else self.inputs.problems(tables))])
                raise one_stop([*problems]) from None
            prepared = _Prepared(population, *((stored, {}) if stored else self.inputs.fit(population, self._keep)))
            refuse_overlap(population, prepared.schema)
            self._prepared = prepared
        return self._prepared

    def _split(self, tables: Tables) -> Population:
        stored = self._stored_schema
        cut = self.balance if self.balance_by == "cutting" else None
        # A stored run's split must be repeated, even if it did not keep people apart.
        by_person = self.person is not False and (self.roles.person is not None or not stored or stored.by_person)
        dealing = Dealing((self.val_share, self.test_share), cut, self._poison, by_person, self.seed)
        return Population(tables, self.roles, Targets.read(tables, self.roles, stored), dealing, self.inputs.exclude)

    @property
    def _population(self) -> Population:
        return self._prepare().population

    @property
    def schema(self) -> Schema:
        return self._prepare().schema

    @property
    def streamed(self) -> bool:
        return self._population.streamed

    @property
    def fingerprint(self) -> str:
        """A digest of the table's content and of which rows are training rows."""
        return self._population.fingerprint

    @property
    def training_counts(self) -> NDArray[np.int64]:
        """Training rows by `[group, class]`. The last group slot holds the rows with no group."""
        return self._population.sizes[TRAIN].copy()

    @property
    def cell_weights(self) -> NDArray[np.float32] | None:
        """Loss weights shaped like `training_counts`, with a mean of 1, if balancing is by weights."""
        if self.balance is None or self.balance_by != "weights":
            return None
        return balancing_weights(self._population.training_mass, self.balance)

    def training_sample(self, max_rows: int) -> tuple[Tensor, Tensor, Tensor]:
        """`(x, y, group)` of all training rows if they fit, else of a seeded sample, on any rank."""
        require_between("max_rows", max_rows, 1)
        population, schema = self._population, self.schema
        if self._shard() == Shard() and not self.streamed:
            arrays = self._rows(TRAIN).store.fetch(population.sample_positions(max_rows))
        else:
            records = np.concatenate([to_records(part, population, schema) for part in population.sample(max_rows)])
            arrays = unpack(records, schema)
        return torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["y"]), torch.from_numpy(arrays["group"])

    def reading_notes(self) -> str:
        """How each column was read, and how many rows went where."""
        return describe_data(*self._prepare())

    def show_notes(self) -> None:
        """Print `reading_notes` once, if `verbose`. The first use of the rows does this."""
        if self.verbose and not self._has_printed and self._shard().rank == 0:
            # A name that the terminal cannot show is no reason to stop a run.
            terminal = getattr(sys.stdout, "encoding", None) or "utf-8"
            print(self.reading_notes().encode(terminal, "backslashreplace").decode(terminal))
        self._has_printed = True

    def _shard(self) -> Shard:
        # A process group outlives its Trainer, and a Trainer that has spawned processes is in no group itself.
        alone = self.trainer is not None and self.trainer.world_size == 1
        if alone or not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            return Shard()
        return Shard(torch.distributed.get_rank(), torch.distributed.get_world_size())

    def _rows(self, split: int, through: int | None = None) -> Rows:
        """This process's rows of one split, or of it and the next."""
        shard, population = self._shard(), self._population
        if shard not in self._encoded:
            self._encoded = {shard: encode_splits(population, self.schema, self._fit_levels(), shard)}
        self.show_notes()
        if 0 < (rows := population.count(split)) < shard.processes:
            raise InputError(f"{shard.processes} processes cannot share {rows} {SPLITS[split]} rows.")
        serving = None
        if self._folds:
            untaught = ["teacher"] if split in population.given else []
            serving = Serving(self._folds, self.pools_validation and split != TEST, untaught)
        store, spans = self._encoded[shard]
        return Rows(store, range(spans[split].start, spans[through or split].stop), serving)

    def evaluation_loader(self, split: str) -> DataLoader[Any]:
        """The rows of "train", "val" or "test" in order, each once across all processes."""
        require_choice("split", split, SPLITS)
        rows = self._rows(SPLITS.index(split))
        return make_loader(rows, OrderedSampler(rows, self._shard()), self.eval_batch_size, self.num_workers)

    def train_dataloader(self) -> DataLoader[Any]:
        shard, splits = self._shard(), (TRAIN, VAL) if self.pools_validation else (TRAIN,)
        rows = self._rows(TRAIN, through=splits[-1])
        rows_each = sum(-(-self._population.count(split) // shard.processes) for split in splits)
        sampler = ShuffledSampler(rows, shard, rows_each, self.seed)
        return make_loader(rows, sampler, self.batch_size or self._batch_size_for(rows_each), self.num_workers)

    def val_dataloader(self) -> DataLoader[Any]:
        return self.evaluation_loader("val")

    def test_dataloader(self) -> DataLoader[Any]:
        return self.evaluation_loader("test")

    def predict_dataloader(self) -> DataLoader[Any]:
        return self.evaluation_loader("test")
