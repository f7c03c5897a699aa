"""The trust-region adversary: maximise a second-order model of each row's loss, then refine."""

import math
from dataclasses import dataclass

import torch
from hessQuik.networks import NN
from torch import Tensor, nn

from lightning_fair.adversaries.ascent import Point, ascend, better, unless_lower
from lightning_fair.adversaries.base import Adversary
from lightning_fair.adversaries.derivatives import SOURCES, Objective
from lightning_fair.adversaries.derivatives.hessquik import hessian_work, hessquik_is_right
from lightning_fair.adversaries.room import Room
from lightning_fair.errors import InputError, require_between, require_choice
from lightning_fair.trust_region.exact import solve_in_eigenbasis
from lightning_fair.trust_region.lanczos import solve_lanczos

ROUTES = ("auto", "closed_form", "dense", "lanczos")
# Up to this many numbers per row, hessQuik's whole Hessian costs no more than the Lanczos products.
DENSE_WORK_LIMIT = 150
# A model that follows every column's bins is off only by the hidden units that switch, and a short move switches few.
# From this radius on it gets all the refining steps, and below it fewer in proportion.
FULLY_REFINED_RADIUS = 0.25


@dataclass(frozen=True)
class TRS(Adversary):
    """Solve the trust-region subproblem of each row. The result never has a lower loss than the clean row.

    Args:
        route: `closed_form` is exact for affine models with two classes; `dense` solves on the whole Hessian;
            `lanczos` needs only Hessian-vector products; `auto` takes the first of these that pays.
        refine_steps: Gradient steps from the model's answer. A model with no curvature, as with ReLU, gets two more
            for each product that it saves. The paper's method is `route=dense` with 0.
        lanczos_steps: Hessian-vector products per row.
        derivatives: auto, autodiff or hessquik. On the dense route, auto means hessQuik for its own networks.
    """

    route: str = "auto"
    refine_steps: int = 2
    lanczos_steps: int = 2
    derivatives: str = "auto"

    is_self_contained = True

    def __post_init__(self) -> None:
        require_choice("route", self.route, ROUTES)
        require_choice("derivatives", self.derivatives, SOURCES)
        require_between("refine_steps", self.refine_steps, 0)
        require_between("lanczos_steps", self.lanczos_steps, 1)

    def derivative_source(self, network: nn.Module) -> str:
        if self.route == "closed_form":
            return "auto"
        return "hessquik" if self.derivatives == "auto" and self.goes_dense(network) else self.derivatives

    def goes_dense(self, network: nn.Module) -> bool:
        if self.route != "auto":
            return self.route == "dense"
        # A single layer is affine, and has cheaper routes.
        has_hidden_layer = isinstance(network, NN) and len(network) > 1
        return has_hidden_layer and hessian_work(network) <= DENSE_WORK_LIMIT and hessquik_is_right(network)

    def attack(self, objective: Objective, radius: Tensor) -> Tensor:
        room = objective.room(radius)
        if objective.is_linear and self.route in ("auto", "closed_form"):
            return room.furthest(objective.gradient())
        if self.route == "closed_form":
            raise InputError("route='closed_form' needs an affine network, two classes and the default loss.")

        if self.route == "auto" and (modelled := objective.by_columns(room)):
            return self._refined_by_columns(objective, room, *modelled)

        objective, widen = objective.narrowed(1 + self.lanczos_steps + self.refine_steps)
        steps = self.refine_steps
        if self.goes_dense(objective.network):
            clean_value, gradient, hessian = objective.dense()
            # The solver minimises, so it gets the negated model.
            z = solve_in_eigenbasis(-gradient.nan_to_num(0, 0, 0), -hessian.nan_to_num(0, 0, 0), radius).step
            z = room.fitted(z)
        else:
            clean_value, gradient, product = objective.expand()
            if product is None:
                # A model with no curvature needed no products, so their time goes to more steps.
                z, steps = room.furthest(gradient), steps and steps + 2 * self.lanczos_steps
            else:
                z = room.fitted(solve_lanczos(gradient, product, radius, self.lanczos_steps, maximise=True))
        return widen(unless_lower(objective, room, ascend(objective, z, room, steps), clean_value))

    def _refined_by_columns(self, objective: Objective, room: Room, clean_value: Tensor, z: Tensor) -> Tensor:
        """The first refining step is a new model around the answer, and the others follow the gradient."""
        steps = (room.radius[:, 0] * (self.refine_steps / FULLY_REFINED_RADIUS)).add_(1e-3).clamp_(0, self.refine_steps)
        most = int(steps.nan_to_num_(0).max())
        if most and (modelled := objective.by_columns(room, z)):
            value, again = modelled
            best = Point(z, value)
            length = room.stride * 0.5
            for step in range(1, most + 1):
                value, gradient = objective.value_and_gradient(again) if step < most else (objective.value(again), None)
                best, won = better(best, Point(again, value.masked_fill(steps < step, -math.inf)))
                if gradient is not None:
                    length = torch.lerp(length * 0.5, length, won)
                    again = room.step(again, gradient, length)
        else:
            best = Point(z, objective.value(z))
        return unless_lower(objective, room, best, clean_value)
