"""Training runs that differ only in radius and seed as one wider model, in the one training loop there is."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lightning_fair.adversaries import TRS
from lightning_fair.adversaries.basis import Basis
from lightning_fair.callbacks.threads import OneThreadIfSmall
from lightning_fair.config import parse_config
from lightning_fair.module import RobustModule
from lightning_fair.namespace import pl
from lightning_fair.networks.stack import Stack
from lightning_fair.study.building import data_for, model_arguments, model_for
from lightning_fair.study.outcome import Outcome, judge
from lightning_fair.study.plan import Settings, Trial

#: The Trainer settings that mean the same for a stack as for each of its members. Clipping, for one, does not.
SHARED_SETTINGS = (
    "accelerator",
    "devices",
    "precision",
    "max_epochs",
    "max_steps",
    "limit_train_batches",
    "accumulate_grad_batches",
)
IDLE_SETTINGS = ("default_root_dir", "enable_progress_bar", "enable_checkpointing", "log_every_n_steps")
#: Optimizers that treat each weight by itself.
ELEMENTWISE = ("Adam", "AdamW", "SGD", "RMSprop", "Adagrad")
# The most numbers in one layer's output. Past this a step waits on memory, and stacking gains nothing.
MOST_ACTIVATIONS = 400_000


def is_stackable(settings: Settings) -> bool:
    """Whether every step of such runs treats their weights apart, and none of them looks at validation rows."""
    model, defaults = settings["model"]["init_args"], parse_config([])
    region = (model.get("region") or {}).get("init_args", {})
    optimizer, scheduler = (settings[name] or model.get(name) for name in ("optimizer", "lr_scheduler"))
    own_trainer = {name for name, value in settings["trainer"].items() if value != defaults["trainer"][name]}
    return (
        settings["model"]["class_path"] == defaults["model"]["class_path"]
        and all(_path(model[part]).startswith("lightning_fair.") for part in ("network", "adversary") if model[part])
        and not model["constraint"]
        and model["threshold"] in ("auto", "fixed")
        and not (region.get("learn_sensitive") or region.get("group_radius"))
        and (not optimizer or _path(optimizer) in [f"torch.optim.{name}" for name in ELEMENTWISE])
        and (not scheduler or (_path(scheduler).startswith("torch.optim.") and "Plateau" not in _path(scheduler)))
        and own_trainer <= {*SHARED_SETTINGS, *IDLE_SETTINGS}
    )


def _path(spec: Any) -> str:
    return spec if isinstance(spec, str) else spec["class_path"]


class Member(NamedTuple):
    trial: Trial
    model: RobustModule
    data: Any
    #: Equal for members that fit in one stack.
    shape: str


def stacks_of(members: Sequence[Member]) -> Iterator[list[Member]]:
    """Group members of one shape. A seed's split can change which categories, and how many bins, there are."""
    by_shape = defaultdict(list)
    for member in members:
        by_shape[member.shape].append(member)
    for alike in by_shape.values():
        widest = max(max(values.shape) for values in alike[0].model.parameters())
        size = max(1, MOST_ACTIVATIONS // (widest * alike[0].data.train_dataloader().batch_size))
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def member_of(trial: Trial) -> Member:
    data = data_for(trial.settings)
    model = model_for(trial.settings, data)
    region = model.basis and model.basis.signature
    shapes = [values.shape for values in model.state_dict().values()]
    return Member(trial, model, data, str((shapes, region, data.training_counts.sum())))


def train_stack(members: Sequence[Member]) -> list[Outcome]:
    settings = members[0].trial.settings
    module = StackedModule(members, model_arguments(settings))
    pl.Trainer(
        **{name: settings["trainer"][name] for name in SHARED_SETTINGS},
        callbacks=OneThreadIfSmall(),
        limit_val_batches=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(module, StackedBatches(members), val_dataloaders=[])
    module.network.unstack_into([member.model.to(module.dtype).network for member in members])
    return [judge(member.trial, member.model, member.data, stacked=True) for member in members]


class StackedModule(RobustModule):
    """A `RobustModule` whose network is a `Stack`, and whose radius is each member's on that member's rows."""

    network: Stack

    def __init__(self, members: Sequence[Member], arguments: dict[str, Any]) -> None:
        first = members[0].model
        adversary = first.adversary
        if isinstance(adversary, TRS) and adversary.goes_dense(first.network):
            adversary = dataclasses.replace(adversary, route="dense")
        own: dict[str, Any] = {
            "network": Stack([member.model.network for member in members]),
            "adversary": adversary,
            "weight_decay": first.weight_decay_for(members[0].data),
            "average_weights": first.average_weights,
            "num_groups": first.layout.groups,
        }
        super().__init__(**arguments | own)
        self._basis = first.basis and Basis.stacked([member.model.basis or first.basis for member in members])
        self._radii = torch.tensor([member.model.radius for member in members], dtype=torch.float64)

    @property
    def basis(self) -> Basis | None:
        return self._basis

    def row_radius(self, radius: float, group: Tensor) -> Tensor:
        return self._radii.to(group.device)[:, None].expand(-1, len(group) // len(self._radii)).flatten()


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
            parts = zip(*(model.unpack(batch) for model, batch in zip(self._models, batches, strict=True)), strict=True)
            x, y, group, weight = (self._joined(part) if part[0] is not None else None for part in parts)
            assert x is not None and y is not None and group is not None  # noqa: PT018
            # The mean over all rows would shrink each member's gradient by the number of members.
            yield x, y, group, (torch.ones(len(y)) if weight is None else weight) * len(self._source_of)

    def _joined(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(parts)).index_select(0, self._source_of).flatten(0, 1)
