"""A network with its schema, region and decision rule: everything of a model but its training and storage."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from lightning_fair import specs
from lightning_fair.adversaries import withstands_attack
from lightning_fair.adversaries.derivatives.sources import in_eval_mode
from lightning_fair.adversaries.regions import Basis, Region
from lightning_fair.batch import as_ids
from lightning_fair.errors import InputError, require_between
from lightning_fair.namespace import pl
from lightning_fair.networks import Architecture
from lightning_fair.networks.logits import (
    class_count,
    cross_entropy,
    logits_of,
    one_logit,
    predicted_class,
    probabilities,
    require_labels,
)
from lightning_fair.schema import NumericColumn, Schema
from lightning_fair.training.batches import Batch, only_loader, require_batch
from lightning_fair.training.layout import Layout, sample_rows, tabular_data
from lightning_fair.training.ranks import Padding
from lightning_fair.training.totals import Assessed, Totals, require_groups


class Classifier(pl.LightningModule):
    """The part of `RobustModule` that validates, tests and predicts. Its arguments are described there."""

    network: nn.Module

    def __init__(
        self,
        network: Architecture | nn.Module,
        radius: float,
        region: Region | None,
        attack_radius: float | None,
        num_groups: int,
        num_classes: int,
    ) -> None:
        super().__init__()
        self.radius = radius
        self.attack_radius = radius if attack_radius is None else attack_radius
        require_between("radius", self.radius, 0)
        require_between("attack_radius", self.attack_radius, 0)
        require_between("num_groups", num_groups, 1)
        require_between("num_classes", num_classes, 2)
        if isinstance(network, nn.Module):
            self.architecture, self.network = None, network
        elif isinstance(network, Architecture):
            self.architecture = network
        else:
            raise InputError(f"network must be an object such as MLP(), or an nn.Module, not {network!r}.")
        if not isinstance(region, Region | None):
            raise InputError(f"region must be an object such as Region(fixed=['age']), not {region!r}.")
        self.region = region
        self.layout = Layout(None, num_groups, classes=num_classes if self.architecture else None)
        self.limits: dict[str, float] = {}
        #: On the logit: one for everyone, or one per group and then one for rows with no group.
        self.thresholds = [0.0]
        self.kept_epoch: int | None = None
        #: The logged figures of each training epoch.
        self.history: list[dict[str, float]] = []
        arguments = specs.describe(specs.constructor_arguments(self))
        #: The settings that a checkpoint stores. The command line adds its own sections.
        self.run_config: dict[str, Any] = {
            "model": {"class_path": specs.class_path(type(self)), "init_args": arguments}
        }
        self._set_hparams(arguments)
        self._hparams_initial, self._log_hyperparams = dict(arguments), True
        self._built_network = False
        self._cell_weights: Tensor | None = None
        self._totals: Totals | None = None
        self._padding = Padding(None)

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this some forty times a step, and torch's checks on it take a tenth of a small model's step.
        if name == "_current_fx_name":
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def build_network(self, inputs: int, outputs: int) -> nn.Module:
        """Make the network, once the data has given its sizes. `outputs` is 1 for two classes.

        Override this for a new model. It is not called if `network` was a ready-made module.
        """
        assert self.architecture is not None
        return self.architecture.build(inputs, outputs, self.schema)

    def row_loss(self, logits: Tensor, y: Tensor) -> Tensor:
        """One loss per row, which training lowers and the adversary raises. Override this for a new loss."""
        return cross_entropy(logits, y)

    @property
    def schema(self) -> Schema | None:
        return self.layout.schema

    @property
    def is_fitting(self) -> bool:
        state = self._trainer.state if self._trainer else None
        return state is not None and state.fn == pl.trainer.states.TrainerFn.FITTING and not state.stopped

    def setup(self, stage: str) -> None:
        data = tabular_data(self.trainer)
        layout = self.layout
        if data and layout.schema is None:
            layout = Layout.of(data.schema)
        learns = self.region is not None and self.region.learn_sensitive and layout.directions is None
        if layout.inputs is None and (self.architecture or learns):
            layout.inputs = math.prod(sample_rows(self.trainer, 1)[0].shape[1:])
        if self.region is not None and learns and (data or self.is_fitting):
            x, _, group, *_ = sample_rows(self.trainer)
            layout.directions = self.region.learn_directions(x, group, layout.schema)
        self.adopt(layout)
        self._use_own_schema()

    def adopt(self, layout: Layout) -> None:
        """Take on a layout, and build a built-in network for it unless the present one fits."""
        held, self.layout = self.layout, layout
        changed = (held.schema, held.inputs, held.classes) != (layout.schema, layout.inputs, layout.classes)
        if hasattr(self, "network") and not self._built_network:
            # A subclass has assigned one, which counts as ready-made.
            self.architecture = None
        if self.architecture and layout.inputs and layout.classes and (changed or not self._built_network):
            self.network = self.build_network(layout.inputs, 1 if layout.classes == 2 else layout.classes)
            self._built_network = True
        for name in ("basis", "group_radii"):
            vars(self).pop(name, None)

    def use_cell_weights(self, weights: Any) -> None:
        """Weigh each row's loss by a `[groups + 1, classes]` table, or stop doing so if it is None."""
        self._cell_weights = None if weights is None else torch.as_tensor(weights)

    def _use_own_schema(self) -> None:
        """Rows must be encoded as the model learnt them, whatever a datamodule would fit for itself."""
        data = tabular_data(self._trainer)
        if data and self.schema:
            data.use_schema(self.schema)
        self.use_cell_weights(data.cell_weights if data else None)

    @cached_property
    def basis(self) -> Basis | None:
        """The region, resolved against the columns. None if there is no region and no numeric column."""
        assert self.layout.inputs is not None
        if self.region is None and self.schema and not any(isinstance(c, NumericColumn) for c in self.schema.features):
            return None
        basis = (self.region or Region()).basis(self.layout.inputs, self.schema, self.layout.directions)
        return basis.to(self.as_input(torch.empty(0)))

    @cached_property
    def group_radii(self) -> Tensor | None:
        """Each group's own radius, and NaN for those that take the model's."""
        if self.region is None or not self.region.group_radius:
            return None
        return self.region.radii(math.nan, self.layout.grouping.names).float()

    def row_radius(self, radius: float, group: Tensor) -> Tensor | float:
        if self.group_radii is None:
            return radius
        require_groups(group, self.layout.groups)
        return self.group_radii.to(group.device, non_blocking=True).nan_to_num(radius)[group]

    def as_input(self, x: Tensor) -> Tensor:
        """Rows on the model's device, in its precision."""
        return x.to(self.device, self.dtype)  # type: ignore[arg-type]

    def unpack(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        """Rows, labels, groups, and the weight of each row's loss unless all are equal."""
        x, y, group = batch[0], as_ids(batch[1]), as_ids(batch[2], "groups")
        weight = batch[3] if len(batch) == 4 else None
        if self.layout.inputs is None:
            self.layout.inputs = math.prod(x.shape[1:])
        if self._cell_weights is not None:
            self._cell_weights = self._cell_weights.to(x.device)
            balance = self._cell_weights[group, y]
            weight = balance if weight is None else weight * balance
        return x, y, group, weight

    def checked_loss(self, logits: Tensor, y: Tensor) -> Tensor:
        classes = class_count(logits)
        if self.layout.classes is None:
            self.layout.classes = classes
        if classes != self.layout.classes:
            raise InputError(
                f"The network's output has shape {list(logits.shape)}, which is for {classes} classes, but the "
                f"data has {self.layout.classes}."
            )
        if self.schema is None:
            require_labels(y, len(logits), classes)
        return self.row_loss(logits, y)

    def forward(self, x: Tensor) -> Tensor:
        """Logits: `[B]` for two classes, less the shared threshold so that 0 divides them, or `[B, C]`."""
        return self._shifted(logits_of(self.network, x))

    def clean_logits(self, x: Tensor) -> Tensor:
        """`forward` as it is when decisions are made, whatever mode the model is in."""
        return self._shifted(self._network_logits(x))

    @torch.no_grad()
    def _network_logits(self, x: Tensor) -> Tensor:
        # In full precision, so that the decisions that are audited are those that `predict` and `export` give.
        with in_eval_mode(self), torch.autocast(x.device.type, enabled=False):
            return logits_of(self.network, x)

    def decide(self, logits: Tensor, group: Tensor | None = None) -> Tensor:
        """Class ids from the logits that `forward` gives. Only per-group thresholds need `group`."""
        if not self.needs_groups:
            return predicted_class(logits)
        if group is None:
            raise InputError("This model has a threshold per group, so it needs each row's group to predict.")
        return predicted_class(logits - (logits.new_tensor(self.thresholds) - self.thresholds[-1])[group])

    @property
    def needs_groups(self) -> bool:
        return len(set(self.thresholds)) > 1

    def _shifted(self, logits: Tensor) -> Tensor:
        logits = one_logit(logits.to(torch.promote_types(logits.dtype, torch.float32)))
        return logits - self.thresholds[-1] if logits.ndim == 1 else logits

    @torch.no_grad()
    def assess(self, batch: Batch, attack: bool = False) -> Assessed:
        """Judge a batch of rows, and if asked, whether each decision withstands attack."""
        require_batch(batch)
        x, y, group, weight = self.unpack(batch)
        require_groups(group, self.layout.groups)
        logits = self._network_logits(x)
        loss = self.checked_loss(logits, y).float()
        logits = self._shifted(logits)
        if not logits.isfinite().all():
            raise InputError("The network gave NaN or infinite logits. Check for non-finite features.")
        robust = self.withstands(x, y, group, self.row_radius(self.attack_radius, group)) if attack else None
        weight = torch.ones_like(loss) if weight is None else weight.float()
        return Assessed(x, logits, self.decide(logits, group), y, group, weight, loss, robust)

    def withstands(self, x: Tensor, y: Tensor, group: Tensor, radius: Tensor | float) -> Tensor:
        threshold = x.new_tensor(self.thresholds)[group] if self.needs_groups else self.thresholds[-1]
        return withstands_attack(self.network, x, y, 0.0 if self.basis is None else radius, self.basis, threshold)

    def assess_all(self, loader: Iterable[Batch], attack: bool = False) -> Iterator[Assessed]:
        """Judge this rank's rows of a loader, outside a Trainer's loops."""
        padding = Padding(loader)
        for batch in filter(None, map(padding.trim, only_loader(loader))):
            yield self.assess([self.as_input(batch[0]), *(part.to(self.device) for part in batch[1:])], attack)

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Any] | None:
        """Returns the fields of `Assessed`, for callbacks."""
        return self._count(batch)

    def test_step(self, batch: Batch, batch_idx: int) -> dict[str, Any] | None:
        return self.validation_step(batch, batch_idx)

    # Counting is NumPy work, which `torch.compile` would trace in vain.
    @torch.compiler.disable
    def _count(self, batch: Batch) -> dict[str, Any] | None:
        if not (own_rows := self._padding.trim(batch)):
            return None
        # Several attacks with restarts cost many epochs' worth of time, so `fit` leaves them out.
        assessed = self.assess(own_rows, attack=not self.is_fitting)
        self._totals = self._totals or self.new_totals()
        self._totals.add(assessed)
        return assessed._asdict()

    def predict_step(self, batch: Batch | Tensor, batch_idx: int = 0) -> dict[str, Tensor]:
        """`score` is the probability of class 1, or of each class; `prediction` is the class id."""
        x, _, group, *_ = (batch, None, None) if isinstance(batch, Tensor) else (*batch, None, None)
        assert x is not None
        logits = self.clean_logits(x)
        return {"score": probabilities(logits), "prediction": self.decide(logits, group)}

    def on_validation_epoch_start(self) -> None:
        self._totals, self._padding = None, Padding(self.trainer.val_dataloaders)
        if not self.is_fitting and (data := tabular_data(self.trainer)):
            self.layout.require_same_split(data, "val_path")

    def on_test_epoch_start(self) -> None:
        self._totals, self._padding = None, Padding(self.trainer.test_dataloaders)
        if data := tabular_data(self.trainer):
            self.layout.require_same_split(data, "test_path")

    def on_validation_epoch_end(self) -> None:
        self._log_split("val")

    def on_test_epoch_end(self) -> None:
        self._log_split("test")

    def new_totals(self) -> Totals:
        return Totals(self.layout.groups, self.layout.classes or 2)

    def conclude(self, totals: Totals) -> dict[str, float]:
        return totals.figures(self.layout.grouping.names, self.limits)

    def log_figures(self, figures: Mapping[str, float]) -> None:
        # The ranks agree already. Saying so only keeps Lightning from warning.
        self.log_dict(figures, sync_dist=self.trainer.world_size > 1, batch_size=1)

    def _log_split(self, split: str) -> None:
        totals, self._totals = self._totals or self.new_totals(), None
        totals.sum_ranks()
        self.log_figures({f"{split}/{name}": value for name, value in self.conclude(totals).items()})
