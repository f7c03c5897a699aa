"""Whether a decision holds everywhere in the region: from below by proof, and from above by attack."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_fair.adversaries.base import Adversary, outside_graphs
from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.black_box import BlackBox
from lightning_fair.adversaries.certificates.proof import NoCertificateError, prove
from lightning_fair.adversaries.derivatives.layers import Layer, chain_of, with_one_logit
from lightning_fair.adversaries.derivatives.sources import uncompiled
from lightning_fair.adversaries.pgd import PGD
from lightning_fair.adversaries.regions import Region
from lightning_fair.adversaries.room import Room
from lightning_fair.adversaries.trial import Trial, open_trial
from lightning_fair.adversaries.trs import TRS
from lightning_fair.networks.logits import predicted_class, rival_logits


class _WidePGD(PGD):
    swap_search = (8, 8)


# Seeded, so that the figure is the same on every run and for every batching. The last needs no gradients, and so
# still bites on a network whose gradients mislead.
ATTACKS = (TRS(refine_steps=8), _WidePGD(steps=10, restarts=4, seed=0), BlackBox(queries=32, seed=0))
# With more than two classes, this many of the nearest wrong ones are also attacked one by one.
TARGETED_RIVALS = 3
# Multiplications per row, about five milliseconds, past which a proof would hold up every test and report.
MOST_WORK = 50_000_000


class Bracket(NamedTuple):
    """`[B]` booleans. The rows that are truly robust include all of `proven`, and are among `withstood`."""

    proven: Tensor | None
    withstood: Tensor
    #: Why `proven` is None.
    reason: str | None = None


@outside_graphs
def bracket(
    network: nn.Module,
    x: Tensor,
    y: Tensor,
    radius: Tensor | float,
    region: Region | Basis | None = None,
    threshold: Tensor | float = 0.0,
) -> Bracket:
    """What `certify` and `withstands_attack` give, for less than either: a proven row needs no attack.

    >>> network = nn.Sequential(nn.Linear(2, 4), nn.Mish(), nn.Linear(4, 1))
    >>> bracket(network, torch.zeros(3, 2), torch.ones(3), 0.1).reason
    'No proof: Mish() is not a layer whose function is known here.'
    """
    with open_trial(network, x, y, radius, region, threshold) as trial:
        try:
            proven, is_open = prove(trial, MOST_WORK)
        except NoCertificateError as error:
            return Bracket(None, _withstanding(trial), str(error))
        return Bracket(proven, proven | _withstanding(trial, is_open))


@outside_graphs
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
    with open_trial(network, x, y, radius, region, threshold) as trial:
        return _withstanding(trial)


def is_exact_for(network: nn.Module, basis: Basis | None = None) -> bool:
    """Whether the network is affine, so that `withstands_attack` is a proof and not an upper bound.

    Whole numbers in a ball are a knapsack problem, which is not solved exactly.
    """
    is_knapsack = basis is not None and not basis.is_box and bool(basis.own_units)
    return not is_knapsack and _affine_layer(uncompiled(network)) is not None


def radius_ceiling(x: Tensor, y: Tensor, weights: Tensor) -> float:
    """The radius from which the best robust affine model of two classes is constant, if every input is free."""
    means = [(x[y == label] * weights[y == label, None]).sum(0) / weights[y == label].sum() for label in (0, 1)]
    return float((means[1] - means[0]).norm()) / 2


def _withstanding(trial: Trial, standing: Tensor | None = None) -> Tensor:
    if standing is None:
        standing = trial.surviving(torch.ones_like(trial.y, dtype=torch.bool), None)
    if not standing.any():
        return standing
    if trial.x.ndim == 2 and is_exact_for(trial.network, trial.basis) and (layer := _affine_layer(trial.network)):
        return standing & _affine_holds(layer, trial)
    # One failure is enough, so each attack takes on only the rows still standing.
    for adversary, targets in _attacks(trial, standing):
        standing = trial.surviving(standing, adversary, targets)
    return standing


def _affine_layer(network: nn.Module) -> Layer | None:
    chain = chain_of(network)
    return with_one_logit(chain.layers)[0] if chain and len(chain.layers) == 1 else None


def _affine_holds(layer: Layer, trial: Trial) -> Tensor:
    logits, y = trial.logits(trial.x.clone()), trial.y
    x, normals = trial.x.to(logits.dtype), layer.weight.T.to(logits.dtype)
    room = Room.around(x, trial.basis.to(x), trial.radii.to(x))

    def rise(slope: Tensor) -> Tensor:
        in_z = room.basis.pull(slope)
        gain = (in_z * room.furthest(in_z, room.basis.size)).sum(1)
        swaps = room.basis.swaps
        return gain if swaps is None else gain + swaps.most_gain(slope[:, None, swaps.inputs], x[:, swaps.inputs])[:, 0]

    if logits.ndim == 1:
        sign = 1 - 2 * y
        return predicted_class(logits + sign * rise(sign[:, None] * normals)) == y
    return predicted_class(logits + torch.stack([rise(normal - normals[y]) for normal in normals], 1)) == y


def _attacks(trial: Trial, standing: Tensor) -> Iterator[tuple[Adversary, Tensor | None]]:
    """Each attack, with the class that it aims each row at, if any."""
    for adversary in ATTACKS:
        yield adversary, None
    logits = trial.logits(trial.x[standing], standing)
    if logits.ndim == 2:
        rivals = rival_logits(logits, trial.y[standing]).topk(min(TARGETED_RIVALS, logits.shape[1] - 1)).indices
        for targets in rivals.T:
            yield _WidePGD(), trial.y.masked_scatter(standing, targets)
