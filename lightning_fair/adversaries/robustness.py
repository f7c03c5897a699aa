"""Whether a decision holds everywhere in the region: exact for affine models, else under several attacks."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor, nn

from lightning_fair.adversaries.base import Adversary, basis_for, perturb
from lightning_fair.adversaries.black_box import BlackBox
from lightning_fair.adversaries.derivatives import open_objective
from lightning_fair.adversaries.derivatives.autodiff import NoGradientError
from lightning_fair.adversaries.derivatives.layers import Layer, dense_layers
from lightning_fair.adversaries.derivatives.sources import uncompiled
from lightning_fair.adversaries.pgd import PGD
from lightning_fair.adversaries.regions import Basis, Region
from lightning_fair.adversaries.trs import TRS
from lightning_fair.batch import as_ids
from lightning_fair.errors import InputError
from lightning_fair.networks.logits import (
    RowLoss,
    class_count,
    logits_of,
    one_logit,
    predicted_class,
    require_labels,
    rival_logits,
)
from lightning_fair.networks.stack import Stack
from lightning_fair.trust_region.ball import radius_column

# Seeded, so that the figure is the same on every run and for every batching. The last needs no gradients, and so
# still bites on a network whose gradients mislead.
ATTACKS = (TRS(refine_steps=8), PGD(steps=10, restarts=4, seed=0), BlackBox(queries=32, seed=0))
# With more than two classes, this many of the nearest wrong ones are also attacked one by one.
TARGETED_RIVALS = 3


def is_exact_for(network: nn.Module) -> bool:
    """Whether the network is affine, so that `withstands_attack` is a proof and not an upper bound."""
    return _affine_layer(uncompiled(network)) is not None


@torch.compiler.disable
def withstands_attack(
    network: nn.Module,
    x: Tensor,
    y: Tensor,
    radius: Tensor | float,
    region: Region | Basis | None = None,
    threshold: Tensor | float = 0.0,
) -> Tensor:
    """`[B]` booleans: whether each row is classified rightly, both clean and under the worst attack found.

    With two classes, class 1 is chosen where the logit exceeds `threshold`: one value, or one per row.
    """
    with open_objective(network, x.detach(), as_ids(y), basis_for(region, x), source="autodiff") as objective:
        network, x, y, basis = objective.network, objective.x, objective.y, objective.basis
        if isinstance(network, Stack):
            # Dropping the rows that have fallen would hand the rest to the wrong members.
            raise InputError("Robust accuracy is for one network. Judge the members of a Stack one by one.")
        radii = radius_column(radius, x)
        # A threshold rounded to bfloat16 would not be the one that decisions are made with.
        precise = torch.promote_types(x.dtype, torch.float32)
        thresholds = torch.as_tensor(threshold, dtype=precise, device=x.device).expand(len(x))

        def decided(rows: Tensor, which: Tensor | slice = slice(None)) -> Tensor:
            logits = one_logit(logits_of(network, rows).to(precise))
            return logits - thresholds[which] if logits.ndim == 1 else logits

        # A copy, so that a network may change its input in place.
        logits = decided(x.clone())
        require_labels(y, len(x), class_count(logits))
        holds = predicted_class(logits) == y
        if x.ndim == 2 and (layer := _affine_layer(network)):
            return holds & _affine_holds(layer, logits, y, radii, basis)
        for adversary, targets in _attacks(logits, y):
            # One failure is enough, so each attack takes on only the rows still standing.
            standing = (holds & (radii[:, 0] > 0)).nonzero()[:, 0]
            if not len(standing):
                break
            loss: RowLoss | None = None if targets is None else partial(_lead_of, targets[standing])
            with suppress(NoGradientError):
                moved = perturb(network, x[standing], y[standing], adversary, radii[standing], basis, loss)
                holds[standing] = predicted_class(decided(moved, standing)) == y[standing]
        return holds


def radius_ceiling(x: Tensor, y: Tensor, weights: Tensor) -> float:
    """The radius from which the best robust affine model of two classes is constant, if every input is free."""
    means = [(x[y == label] * weights[y == label, None]).sum(0) / weights[y == label].sum() for label in (0, 1)]
    return float((means[1] - means[0]).norm()) / 2


def _affine_layer(network: nn.Module) -> Layer | None:
    layers = dense_layers(network)
    return layers[0] if layers and len(layers) == 1 else None


def _affine_holds(layer: Layer, logits: Tensor, y: Tensor, radii: Tensor, basis: Basis) -> Tensor:
    normals = basis.pull(layer.weight.T).to(logits.dtype)
    if logits.ndim == 1:
        normal = normals[0] if len(normals) == 1 else normals[1] - normals[0]
        return predicted_class(logits + (1 - 2 * y) * radii[:, 0] * normal.norm()) == y
    reach = torch.cdist(normals, normals, compute_mode="donot_use_mm_for_euclid_dist")
    return predicted_class(logits + radii * reach[y]) == y


def _attacks(logits: Tensor, y: Tensor) -> Iterator[tuple[Adversary, Tensor | None]]:
    """Each attack, with the class that it aims each row at, if any."""
    for adversary in ATTACKS:
        yield adversary, None
    if logits.ndim == 2:
        for targets in rival_logits(logits, y).topk(min(TARGETED_RIVALS, logits.shape[1] - 1)).indices.T:
            yield PGD(), targets


def _lead_of(targets: Tensor, logits: Tensor, y: Tensor) -> Tensor:
    return rival_logits(logits, y).gather(1, targets[:, None])[:, 0]
