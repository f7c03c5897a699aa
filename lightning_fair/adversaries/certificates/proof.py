"""Which rows are proven right everywhere in their region. Cheap bounds go first, since most rows need no more."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from lightning_fair.adversaries.base import outside_graphs
from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.certificates.margins import Effort, Relaxation
from lightning_fair.adversaries.derivatives.layers import UnknownLayerError
from lightning_fair.adversaries.regions import Region
from lightning_fair.adversaries.room import Room
from lightning_fair.adversaries.trial import Trial, open_trial
from lightning_fair.adversaries.trs import TRS
from lightning_fair.errors import InputError
from lightning_fair.trust_region.exact import off_mps

#: How many swapped rows are held at once.
CASES = 8192


class NoCertificateError(InputError):
    """Nothing can be proven about this network. The message says why."""


@outside_graphs
def certify(
    network: nn.Module,
    x: Tensor,
    y: Tensor,
    radius: Tensor | float,
    region: Region | Basis | None = None,
    threshold: Tensor | float = 0.0,
) -> Tensor:
    """`[B]` booleans: whether each row is proven to be classified rightly everywhere in its region.

    A row that is not proven may still be robust. The arguments are those of `withstands_attack`.

    >>> network = nn.Sequential(nn.Linear(1, 2), nn.ReLU(), nn.Linear(2, 1)).requires_grad_(False)
    >>> for part, values in zip(network.parameters(), ([[1], [-1]], [0, 0], [[1, -1]], [0])):
    ...     _ = part.copy_(torch.tensor(values))
    >>> certify(network, torch.tensor([[0.5], [0.05], [-0.5]]), torch.tensor([1, 1, 0]), radius=0.1)
    tensor([ True, False,  True])

    Raises:
        NoCertificateError: The network has a layer that cannot be bounded, or its rows are not flat.
    """
    with open_trial(network, x, y, radius, region, threshold) as trial:
        return prove(trial)[0]


def prove(trial: Trial, most_work: float = math.inf) -> tuple[Tensor, Tensor]:
    """Which rows are proven, and which are neither proven nor found wrong on the way."""
    prover = _Prover(trial, most_work)
    is_open = prover.unproven(torch.ones_like(trial.y, dtype=torch.bool), Effort.LEAST)
    proven = ~is_open
    is_open = trial.surviving(is_open, None)
    # With nowhere to go, a row is right or wrong as it stands, however near the boundary.
    proven |= is_open & trial.is_still
    is_open &= ~proven
    has_one_swap = trial.basis.swaps is not None and trial.basis.swaps.most == 1
    for effort in (Effort.USUAL, Effort.MOST):
        if effort is Effort.MOST:
            # Most rows that are left are not robust, and an attack shows that for far less.
            is_open = trial.surviving(is_open, TRS())
        left = (
            _swap_by_swap(trial, is_open)
            if effort is Effort.MOST and has_one_swap
            else prover.unproven(is_open, effort)
        )
        proven, is_open = proven | (is_open & ~left), left
    return proven, is_open


def _swap_by_swap(trial: Trial, is_open: Tensor) -> Tensor:
    """A relaxation is loose over a jump as long as a swap. Single swaps are few enough to be rows of their own."""
    swaps, left = trial.basis.swaps, is_open.clone()
    assert swaps
    values = swaps.is_open.nonzero()[:, 0]
    for rows in is_open.nonzero()[:, 0].split(max(CASES // len(values), 1)) if is_open.any() else ():
        cases = replace(trial.rows(rows.repeat(len(values) + 1)), basis=replace(trial.basis, swaps=None))
        swapped = cases.x[len(rows) :]
        swapped[:, swaps.inputs] = swaps.taking(swapped[:, swaps.inputs], values.repeat_interleave(len(rows)))
        left[rows] = ~prove(cases)[0].view(-1, len(rows)).all(0)
    return left


class _Prover:
    def __init__(self, trial: Trial, most_work: float) -> None:
        if trial.x.ndim != 2:
            raise NoCertificateError(f"No proof: it needs flat rows, and these have shape {list(trial.x.shape[1:])}.")
        self._x, self._y, self._radii, self._thresholds = map(
            off_mps, (trial.x, trial.y, trial.radii, trial.thresholds)
        )
        self._basis = trial.basis.to(self._x)
        try:
            self._relaxation = Relaxation(trial.network, self._basis, self._x)
        except UnknownLayerError as error:
            raise NoCertificateError(f"No proof: {error}.") from error
        if self._relaxation.work > most_work:
            raise NoCertificateError("No proof: for a network of this size it is slow, so only `certify` makes one.")

    def unproven(self, rows: Tensor, effort: Effort) -> Tensor:
        left = rows.to(self._x.device, copy=True)
        for block in left.nonzero()[:, 0].split(self._relaxation.block_rows(effort)) if left.any() else ():
            room = Room.around(self._x[block], self._basis, self._radii[block])
            # A row that holds NaN has no bound, and fails this comparison.
            left[block] = ~(self._relaxation.leads(room, self._y[block], self._thresholds[block], effort) < 0)
        return left.to(rows.device)
