"""The rows whose decisions are put to the test, by attacks and by proofs alike."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from lightning_fair.adversaries.base import Adversary, basis_for, perturb
from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.derivatives import open_objective
from lightning_fair.adversaries.derivatives.autodiff import NoGradientError
from lightning_fair.adversaries.derivatives.sources import uncompiled
from lightning_fair.adversaries.regions import Region
from lightning_fair.batch import as_ids
from lightning_fair.errors import InputError
from lightning_fair.networks.corrected import Corrected
from lightning_fair.networks.logits import (
    class_count,
    logits_of,
    one_logit,
    predicted_class,
    require_labels,
    rival_logits,
)
from lightning_fair.networks.modes import in_eval_mode
from lightning_fair.networks.stack import Stack
from lightning_fair.trust_region.ball import radius_column

#: Autograd's names for steps that turn logits into probabilities, and for those that only rearrange or convert them.
SQUASHES = ("Sigmoid", "Softmax", "LogSigmoid")
REARRANGEMENTS = ("View", "UnsafeView", "Squeeze", "Unsqueeze", "Select", "Slice", "Clone", "ToCopy", "Alias")


@dataclass(frozen=True)
class Trial:
    network: nn.Module
    x: Tensor
    y: Tensor
    radii: Tensor
    basis: Basis
    thresholds: Tensor

    @property
    def is_still(self) -> Tensor:
        """The rows that cannot move."""
        return (self.radii[:, 0] == 0) & self.basis.needs_radius

    def rows(self, rows: Tensor) -> "Trial":
        """With copies of some of the rows."""
        return Trial(self.network, self.x[rows], self.y[rows], self.radii[rows], self.basis, self.thresholds[rows])

    def logits(self, x: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """With two classes, one logit less its threshold. The network may change `x` in place."""
        logits = one_logit(logits_of(self.network, x).to(self.thresholds.dtype))
        return logits - self.thresholds[rows] if logits.ndim == 1 else logits

    def surviving(self, standing: Tensor, adversary: Adversary | None, targets: Tensor | None = None) -> Tensor:
        """Those of the standing rows that are right after an attack, which may aim each at a class."""
        standing = standing.clone()
        rows = (standing if adversary is None else standing & ~self.is_still).nonzero()[:, 0]
        if len(rows):
            loss = None if targets is None else partial(_lead_of, targets[rows])
            with suppress(NoGradientError):
                moved = perturb(self.network, self.x[rows], self.y[rows], adversary, self.radii[rows], self.basis, loss)
                standing[rows] = predicted_class(self.logits(moved, rows)) == self.y[rows]
        return standing


@contextmanager
def open_trial(
    network: nn.Module,
    x: Tensor,
    y: Tensor,
    radius: Tensor | float,
    region: Region | Basis | None,
    threshold: Tensor | float,
) -> Iterator[Trial]:
    """Check the arguments, and keep the network in full precision and eval mode meanwhile."""
    with open_objective(network, x.detach(), as_ids(y), basis_for(region, x), source="autodiff") as objective:
        network, x, y = objective.network, objective.x, objective.y
        if isinstance(network, Stack):
            # Dropping the rows that have fallen would hand the rest to the wrong members.
            raise InputError("Robust accuracy is for one network. Judge the members of a Stack one by one.")
        radii = radius_column(radius, x)
        require_labels(y, len(x), class_count(require_logits(network, x)))
        # A threshold rounded to bfloat16 would not be the one that decisions are made with.
        precise = torch.promote_types(x.dtype, torch.float32)
        thresholds = torch.as_tensor(threshold, dtype=precise, device=x.device).expand(len(x))
        yield Trial(network, x, y, radii, objective.basis, thresholds)


def require_logits(network: nn.Module, x: Tensor) -> Tensor:
    """Refuse a network whose last step is a sigmoid or a softmax, and return its logits for the first rows of `x`.

    The step is read from autograd's record, so a call inside `forward` is found as well as a layer.
    """
    network = uncompiled(network.network if isinstance(network, Corrected) else network)
    with torch.inference_mode(False), torch.enable_grad(), in_eval_mode(network):
        rows = x[:2].detach().clone().requires_grad_(x.is_floating_point())
        logits = logits_of(network, rows.clone())
    step = logits.grad_fn
    while step is not None and (name := step.name().partition("Backward")[0]) in (*SQUASHES, *REARRANGEMENTS):
        if name in SQUASHES:
            raise InputError(
                f"The network ends in {name}, but it must give logits: the loss and the decisions apply that step "
                f"themselves. Remove the last {name}."
            )
        step = step.next_functions[0][0]
    return logits.detach()


def _lead_of(targets: Tensor, logits: Tensor, y: Tensor) -> Tensor:
    return rival_logits(logits, y).gather(1, targets[:, None])[:, 0]
