"""The settings that depend on the data, and the checks of those that a user gave against it."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from lightning_fair.adversaries import Adversary, RandomDirection, is_exact_for, radius_ceiling
from lightning_fair.adversaries.regions import Region
from lightning_fair.assessment import Threat
from lightning_fair.constraints import GapGoal
from lightning_fair.datamodules import AdultDataModule, BaseTabularDataModule, LSATDataModule, Unfair2DDataModule
from lightning_fair.errors import InputError
from lightning_fair.namespace import pl
from lightning_fair.networks import Affine, Architecture, EmbeddedMLP, GivenScore
from lightning_fair.training.loaders import training_sample

#: On four tables this gave most of the robust accuracy of attacking every batch, for a quarter of its cost in AUC.
ATTACK_EVERY = 8
PAPER_DATA = (AdultDataModule, LSATDataModule, Unfair2DDataModule)


def require_objects(
    network: object, adversary: object, region: object, goals: Sequence[object], optimizer: object, scheduler: object
) -> None:
    """Refuse a class, a name or a dict where an object is meant."""
    expected = [
        ("network", network, Architecture | nn.Module | None, "MLP(), or an nn.Module"),
        ("adversary", adversary, Adversary | None, "TRS(), or None"),
        ("region", region, Region | None, "Region(fixed=['age'])"),
        *(("constraint", goal, GapGoal, "GapConstraint(), or a list of them") for goal in goals),
    ]
    for name, value, kind, example in expected:
        if not isinstance(value, kind):
            raise InputError(f"{name} must be an object such as {example}, not {value!r}.")
    for name, factory in {"optimizer": optimizer, "lr_scheduler": scheduler}.items():
        if factory is not None and not callable(factory):
            raise InputError(f"{name} must be a class or a function that makes one, not {factory!r}.")


def architecture_for(
    given: Architecture | None, data: BaseTabularDataModule | None, has_own_builder: bool
) -> Architecture:
    """The best network on a user's table, and the paper's on its data sets and on plain tensors."""
    if data and data.schema.base_score:
        if has_own_builder or not isinstance(given, GivenScore | None):
            raise InputError(
                "base_score stands in for a network, so only its correction is learned. Leave `network` out."
            )
        return GivenScore()
    return given or (EmbeddedMLP() if data and not has_own_builder and not isinstance(data, PAPER_DATA) else Affine())


def region_for(given: Region | None, data: BaseTabularDataModule | None) -> Region | None:
    """The paper's data sets keep its plain ball."""
    return given or (Region(bounds=False) if isinstance(data, PAPER_DATA) else None)


def as_stored(own: Architecture | None, stored: Architecture | None) -> Architecture | None:
    """The architecture that a checkpoint's weights are for, where the module's own leaves that open."""
    if isinstance(own, EmbeddedMLP) and isinstance(stored, EmbeddedMLP) and stored.max_ramps is None:
        return replace(stored, dropout=own.dropout)
    return own or stored


def point_out_futile_attacks(
    trainer: pl.Trainer, network: nn.Module, adversary: Adversary, threat: Threat, radius: float
) -> None:
    """`radius` is 0 unless the loss is plain cross-entropy on the worst rows, as the ceiling needs."""
    if (basis := threat.basis) is None:
        if not (threat.schema and threat.schema.base_score):
            pl.utilities.rank_zero_warn(
                "No column is numeric, so nothing is perturbed. A region can let categories move."
            )
        return
    every_input_free = basis.is_round and basis.size == basis.width and not basis.swaps and threat.group_radii is None
    if (
        radius
        and threat.schema
        and len(threat.schema.label.classes) == 2
        and every_input_free
        and not isinstance(adversary, RandomDirection)
        and is_exact_for(network)
    ):
        rows = training_sample(trainer)
        balance = trainer.datamodule.cell_weights  # type: ignore[attr-defined]
        weight = torch.ones(len(rows.y)) if balance is None else torch.as_tensor(balance)[rows.group, rows.y]
        if radius >= (ceiling := radius_ceiling(rows.x, rows.y, weight)):
            pl.utilities.rank_zero_warn(
                f"The radius {radius:g} is past the ceiling of {ceiling:.3f} for this data (half the distance "
                "between the class means). The best robust affine model there gives everyone the same answer, so "
                "expect a collapse."
            )
