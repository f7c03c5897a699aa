"""Training runs that differ only in radius and seed as one wider model, in the one training loop there is."""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lightning_fair.adversaries import TRS, perturb
from lightning_fair.adversaries.basis import Basis
from lightning_fair.batch import Batch
from lightning_fair.config import Run
from lightning_fair.errors import require_between
from lightning_fair.module import RobustModule
from lightning_fair.networks import MLP, Affine, ResNet
from lightning_fair.networks.stack import Stack
from lightning_fair.study.outcome import Outcome, judge
from lightning_fair.study.plan import Trial
from lightning_fair.study.runs import can_share_a_trainer, prepared_run, shared_trainer
from lightning_fair.training.loss import loss_weights

#: Optimizers that treat each weight by itself.
ELEMENTWISE = ("Adam", "AdamW", "SGD", "RMSprop", "Adagrad")
# The most numbers in one layer's output. Past this a step waits on memory, and stacking gains nothing.
MOST_ACTIVATIONS = 400_000


def is_stackable(run: Run) -> bool:
    """Whether every step of such runs treats their weights apart, and none of them looks at validation rows."""
    settings, module = run.settings, run.model
    model = settings["model"]["init_args"]
    region = (model.get("region") or {}).get("init_args", {})
    optimizer, scheduler = (settings[name] or model.get(name) for name in ("optimizer", "lr_scheduler"))
    return (
        type(module) is RobustModule
        and type(module.problem.architecture) in (Affine, MLP, ResNet)
        and (module.attack_every or module.problem.attack_every) == 1
        and not (module.goals or module.tuner.changes_decisions or run.datamodule.roles.teacher)
        and not (region.get("learn_sensitive") or region.get("group_radius"))
        and (not optimizer or _path(optimizer) in [f"torch.optim.{name}" for name in ELEMENTWISE])
        and (not scheduler or (_path(scheduler).startswith("torch.optim.") and "Plateau" not in _path(scheduler)))
        and can_share_a_trainer(run)
    )


def _path(spec: Any) -> str:
    return spec if isinstance(spec, str) else spec["class_path"]


class Member(NamedTuple):
    trial: Trial
    model: RobustModule
    data: Any
    #: Equal for members that fit in one stack.
    shape: str

    @classmethod
    def of(cls, trial: Trial) -> "Member":
        run = prepared_run(trial.settings)
        model, data = run.model, run.datamodule
        region = model.problem.threat.basis and model.problem.threat.basis.signature
        shapes = [values.shape for values in model.state_dict().values()]
        return cls(trial, model, data, str((shapes, region, data.training_counts.sum())))

    def with_radius_of(self, trial: Trial) -> "Member":
        """For a run of the same family and seed. Building it from its settings would take ten times as long."""
        model = copy.deepcopy(self.model, {id(self.model.schema): self.model.schema})
        model.radius = trial.labels["radius"]
        require_between("radius", model.radius, 0)
        return self._replace(trial=trial, model=model)


def stacks_of(members: Sequence[Member]) -> Iterator[list[Member]]:
    """Group members of one shape. A seed's split can change which categories, and how many bins, there are."""
    by_shape = defaultdict(list)
    for member in members:
        by_shape[member.shape].append(member)
    for alike in by_shape.values():
        widest = max(max(values.shape) for values in alike[0].model.parameters())
        size = max(1, MOST_ACTIVATIONS // (widest * alike[0].data.train_dataloader().batch_size))
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def train_stack(members: Sequence[Member]) -> list[Outcome]:
    module = StackedModule(members)
    trainer = shared_trainer(members[0].trial.settings, limit_val_batches=0)
    trainer.fit(module, StackedBatches(members), val_dataloaders=[])
    module.network.unstack_into([member.model.to(module.dtype).network for member in members])
    return [judge(member.trial, member.model, member.data, stacked=True) for member in members]


class StackedModule(RobustModule):
    """A `RobustModule` whose network is a `Stack`, and whose radius is each member's on that member's rows."""

    network: Stack

    def __init__(self, members: Sequence[Member]) -> None:
        first = members[0].model
        adversary, defaults = first.adversary, first.problem.optimizer_defaults(members[0].data)
        if isinstance(adversary, TRS) and adversary.goes_dense(first.network):
            adversary = dataclasses.replace(adversary, route="dense")
        own: dict[str, Any] = {
            "network": Stack([member.model.network for member in members]),
            "adversary": adversary,
            "weight_decay": defaults["weight_decay"]
            if first.weight_decay is None and not first.optimizer
            else first.weight_decay,
            "lr": defaults["lr"] if first.lr is None and not first.optimizer else first.lr,
            "num_groups": len(first.problem.scope.grouping.names),
        }
        shared = ("optimizer", "lr_scheduler", "clean_weight", "warmup_epochs", "average_weights")
        super().__init__(**{name: getattr(first, name) for name in shared} | own)
        self.problem.assume(first.problem)
        bases = [basis for member in members if (basis := member.model.problem.threat.basis)]
        self._basis = Basis.stacked(bases) if bases else None
        self._radii = torch.tensor([member.model.radius for member in members], dtype=torch.float64)

    def worst_case(self, batch: Batch, batch_idx: int) -> Tensor:
        if self._basis is None:
            return batch.x
        radii = self._radii.to(batch.x.device).repeat_interleave(len(batch.y) // len(self._radii))
        return perturb(self.network, batch.x, batch.y, self.adversary, radii * self.warmed_up(batch_idx), self._basis)

    def on_fit_start(self) -> None:
        """Its members have been checked, and have no rule to fit."""


class StackedBatches:
    """The batches that each member's own loader gives, joined in the members' order."""

    def __init__(self, members: Sequence[Member]) -> None:
        sources = list({id(member.data): member for member in members}.values())
        self._loaders = [source.data.train_dataloader() for source in sources]
        self.batch_size = self._loaders[0].batch_size
        self._models = [source.model for source in sources]
        self._source_of = torch.tensor([[source.data for source in sources].index(member.data) for member in members])

    def __len__(self) -> int:
        return len(self._loaders[0])

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        for batches in zip(*self._loaders, strict=True):
            parts = zip(
                *(
                    (batch.x, batch.y, batch.group, loss_weights(batch, model.problem.balance))
                    for model, batch in zip(self._models, batches, strict=True)
                ),
                strict=True,
            )
            x, y, group, weight = (self._joined(part) if part[0] is not None else None for part in parts)
            assert x is not None and y is not None and group is not None  # noqa: PT018
            # The mean over all rows would shrink each member's gradient by the number of members.
            yield x, y, group, (torch.ones(len(y)) if weight is None else weight) * len(self._source_of)

    def _joined(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(parts)).index_select(0, self._source_of).flatten(0, 1)
