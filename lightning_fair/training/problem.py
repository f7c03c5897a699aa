"""What a module is learning: the columns, classes, groups and region that its settings and its data add up to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightning_fair import specs
from lightning_fair.adversaries import require_logits
from lightning_fair.adversaries.regions import Region
from lightning_fair.assessment import Threat
from lightning_fair.batch import Batch
from lightning_fair.constraints import GapGoal, Scope
from lightning_fair.datamodules import BaseTabularDataModule
from lightning_fair.datamodules.loaders import default_batch_size
from lightning_fair.errors import InputError, listed, require_between
from lightning_fair.model import Model
from lightning_fair.model.checkpoints import outputs_for
from lightning_fair.namespace import pl
from lightning_fair.networks import Architecture
from lightning_fair.networks.base_score import BaseScore
from lightning_fair.networks.logits import class_count, require_labels
from lightning_fair.networks.members import member_count
from lightning_fair.training import defaults
from lightning_fair.training.loaders import row_length, tabular_data, training_sample
from lightning_fair.training.splits import TrainedSplit

#: A given score needs no folds, but the rule's proxies do.
PROXY_FOLDS = 5


class Problem:
    """With a plain DataLoader there is no schema, and the sizes are filled in as they become known."""

    def __init__(
        self,
        architecture: Architecture | None,
        region: Region | None,
        goals: Sequence[GapGoal],
        groups: int,
        classes: int,
    ) -> None:
        require_between("num_groups", groups, 1)
        require_between("num_classes", classes, 2)
        #: None where the network is ready-made, or has not been chosen yet.
        self.architecture = self._given = architecture
        #: Its network is a stand-in, as the module owns the real one.
        self.model = Model(nn.Identity())
        self.scope = Scope.numbered(groups, classes)
        #: The loss's weights by `[group slot, class]`, if classes or cells are balanced.
        self.balance: Tensor | None = None
        self.split = TrainedSplit()
        self._given_region = self._region = region
        self._limits = [goal.as_limit() for goal in goals]
        self._directions: Tensor | None = None
        self._threat: Threat | None = None
        #: What the present network was built from. None for a ready-made one.
        self._built_from: tuple[Any, ...] | None = None
        #: Whether a ready-made network has shown how many classes it gives.
        self._has_run = False
        within = {limit.within for limit in self._limits} - {None}
        if len(within) > 1:
            raise InputError(f"Limits can hold within one column, not {listed(sorted(map(str, within)))}.")
        self._within = within.pop() if within else None

    def meet(
        self,
        data: Any,
        trainer: pl.Trainer | None,
        network: nn.Module | None,
        build: Callable[[int, int], nn.Module],
        has_own_builder: bool,
    ) -> nn.Module:
        """Agree with the data on the columns, and return a network for them: `network`, if that fits."""
        data = data if isinstance(data, BaseTabularDataModule) else None
        named = [
            *(self._region.named_columns if self._region else ()),
            *(self._given.named_columns if self._given else ()),
        ]
        if data:
            # Rows must be encoded as the model learnt them, whatever a datamodule would fit for itself.
            if self.model.schema:
                data.use_schema(self.model.schema)
            data.carry(1, self._within, named)
            self._region = defaults.region_for(self._region, data)
            self.model = replace(self.model, schema=data.schema, inputs=data.schema.width)
            self.scope = replace(self.scope, levels=data.levels)
            self.balance = None if data.cell_weights is None else torch.as_tensor(data.cell_weights)
        elif trainer and self._within:
            raise InputError(f"A limit within {self._within!r} needs a datamodule with column names.")
        if schema := self.model.schema:
            self.scope = replace(self.scope, label=schema.label, grouping=schema.grouping)

        if network is not None and self._built_from is None:
            self.architecture = None
        else:
            if self.model.inputs is None:
                assert trainer is not None
                self.model = replace(self.model, inputs=row_length(trainer))
            self.architecture = defaults.architecture_for(self.architecture, data, has_own_builder)
            sizes = (self.model.inputs or 0, outputs_for(len(self.scope.label.classes)))
            if network is None or self._built_from != (sizes, schema, self.architecture):
                network, self._built_from = build(*sizes), (sizes, schema, self.architecture)
        if data:
            folds = PROXY_FOLDS if isinstance(network, BaseScore) else member_count(network)
            data.carry(folds, self._within, named, self._batch_size)
        learns = self._region is not None and self._region.learn_sensitive and self._directions is None
        if learns and self._region and trainer and (data or trainer.state.fn == "fit"):
            rows = training_sample(trainer)
            self._directions = self._region.learn_directions(rows.x, rows.group, schema)
        self._threat = None
        return network

    def assume(self, other: "Problem") -> None:
        """Take another's sizes on trust, for a network that cannot be run on a few rows to find them."""
        self.scope, self._has_run = other.scope, True

    def _batch_size(self, rows: int) -> int:
        return (self.architecture and self.architecture.batch_size(rows)) or default_batch_size(rows)

    def optimizer_defaults(self, data: BaseTabularDataModule | None) -> dict[str, float]:
        if self.architecture is None:
            return {"lr": Architecture.lr, "weight_decay": 0.0}
        # An ensemble's loss is the mean over its members, which shrinks each member's gradient.
        rows = int(data.training_counts.sum()) * getattr(self.architecture, "members", 1) if data else math.inf
        return {"lr": self.architecture.lr, "weight_decay": self.architecture.prior / rows}

    @property
    def attack_every(self) -> int:
        """Unless the user says. A region of their own is a threat that they mean in full."""
        is_default = self._given_region is None and self.model.schema and getattr(self.architecture, "members", 1) > 1
        return defaults.ATTACK_EVERY if is_default else 1

    @property
    def least_epochs(self) -> int:
        """Before a run may stop by itself. One whose network the user chose stops only where Lightning would run on."""
        return 12 if self._given is None else 100

    @property
    def threat(self) -> Threat:
        if self._threat is None:
            inputs, names = self.model.inputs or 0, self.scope.grouping.names
            self._threat = Threat(self._region, inputs, self.model.schema, names, self._directions)
        return self._threat

    @property
    def barred_inputs(self) -> Tensor:
        """Those that a rule must not lean on: monotone columns, and values that are meant to be alike."""
        schema, barred = self.model.schema, torch.zeros(self.model.inputs or 0, dtype=torch.bool)
        if self.architecture:
            barred |= self.architecture.directions(len(barred), schema) != 0
        if schema and self._region:
            for name, values in (self._region.between or {}).items():
                barred[[schema.position(name, str(value)) for value in values]] = True
        return barred

    def start_fit(self, trainer: pl.Trainer, network: nn.Module, is_resuming: bool) -> None:
        """Note the split, and find the groups that are too small for a limit."""
        if data := tabular_data(trainer):
            if is_resuming:
                self.split.require_same(data, None)
            self.split = TrainedSplit.of(data)
            self.scope = self.scope.covering(self._limits, data.training_counts)
        elif self._limits or self.model.inputs is None:
            rows = self.checked(training_sample(trainer), network)
            counts = self.scope.new_counts().add(rows.y, rows.y, rows.group).rows.sum(2)
            self.scope = self.scope.covering(self._limits, counts)

    def require_held_out(self, trainer: pl.Trainer, own_file: str) -> None:
        if data := tabular_data(trainer):
            self.split.require_same(data, own_file)

    def checked(self, given: Any, network: nn.Module) -> Batch:
        """A datamodule's batch is right by construction. A plain loader's is checked, and may settle the sizes."""
        if isinstance(given, Batch) and self._has_run and self.model.schema:
            return given
        return self._checked(Batch.of(given), network)

    @torch.compiler.disable
    def _checked(self, batch: Batch, network: nn.Module) -> Batch:
        groups, classes = len(self.scope.grouping.names), len(self.scope.label.classes)
        if not self._has_run:
            require_logits(network, Model(network).as_input(batch.x[:2]).clone())
            self._has_run = self._built_from is not None
        if not self._has_run:
            found = class_count(Model(network).decide(Model(network).as_input(batch.x[:2]).clone()).network_logits)
            if self.model.schema and found != classes:
                raise InputError(f"The network's output is for {found} classes, but the data has {classes}.")
            self.model, self._threat, self._has_run = replace(self.model, inputs=batch.x[0].numel()), None, True
            if not self.model.schema:
                classes, self.scope = found, replace(self.scope, label=Scope.numbered(groups, found).label)
        require_labels(batch.y, len(batch.x), classes)
        # Values are read only on the CPU, where that is free.
        if batch.group.is_cpu and len(batch.group):
            lowest, highest = np.min(ids := batch.group.numpy()), np.max(ids)
            if lowest < -1 or highest >= groups:
                raise InputError(
                    f"Group ids run from {lowest} to {highest}, but the model has {groups} groups. Ids start at 0, "
                    "with -1 for no group; set num_groups for more."
                )
        return batch

    def to_dict(self, is_built_in: bool) -> dict[str, Any]:
        architecture = specs.describe(self.architecture)
        is_ours = type(self.architecture).__module__.startswith("lightning_fair.")
        sizes = {"groups": len(self.scope.grouping.names), "classes": len(self.scope.label.classes)}
        return {
            "model": self.model.to_dict(),
            "network": {"architecture": architecture if is_ours else None, "is_built_in": is_built_in and is_ours},
            "run": sizes | asdict(self.split) | {"directions": self._directions, "uncovered": self.scope.uncovered},
        }

    def restore(self, stored: dict[str, Any]) -> None:
        """`meet` must follow."""
        run = stored["run"]
        self.model, self._directions = Model.from_dict(stored["model"], nn.Identity()), run["directions"]
        self.scope = replace(Scope.numbered(run["groups"], run["classes"] or 2), uncovered=tuple(run["uncovered"]))
        self.split = TrainedSplit(run["fingerprint"], run["data_arguments"])
        self.architecture = defaults.as_stored(
            self._given, specs.build(stored["network"]["architecture"], Architecture)
        )
