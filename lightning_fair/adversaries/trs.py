"""The trust-region adversary: maximise a second-order model of each row's loss, then refine."""

import math
from dataclasses import dataclass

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
# In radii, for steps that start near a maximum.
SHORT_STEP = 0.5
# Normalising magnifies a move, so curvature at the clean row says little about the boundary. Gradient steps do better
# in the same time: this many for each refining step at the radius below, and fewer in proportion at a smaller one.
STEPS_FOR_NORMS: dict[type, int] = {nn.BatchNorm1d: 3, nn.LayerNorm: 6, nn.RMSNorm: 6}
FULL_STEPS_RADIUS = 0.5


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
        if most := self._steps_alone(objective.network):
            counts = _in_proportion(most, radius / FULL_STEPS_RADIUS).clamp_min_(self.refine_steps + 1)
            clean_value, gradient = objective.value_and_gradient()
            best = ascend(objective, room.furthest(gradient), room, counts, most=most)
            return widen(unless_lower(objective, room, best, clean_value))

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
        steps = _in_proportion(self.refine_steps, room.radius / FULLY_REFINED_RADIUS)
        if not steps.any() or (modelled := objective.by_columns(room, z)) is None:
            return unless_lower(objective, room, Point(z, objective.value(z)), clean_value)
        value, again = modelled
        again, rival = ascend(objective, again, room, (steps - 1).clamp_min_(0), SHORT_STEP, self.refine_steps - 1)
        best, _ = better(Point(z, value), Point(again, rival.masked_fill(steps == 0, -math.inf)))
        return unless_lower(objective, room, best, clean_value)

    def _steps_alone(self, network: nn.Module) -> int:
        """The most gradient steps to take in place of a quadratic model, or 0 if that model is worth having."""
        if self.route != "auto":
            return 0
        return self.refine_steps * max(STEPS_FOR_NORMS.get(type(part), 0) for part in network.modules())


def _in_proportion(most: int, share: Tensor) -> Tensor:
    # Just over, so that a whole count survives rounding down.
    return share[:, 0].float().clamp(0, 1).nan_to_num_(0).mul_(most).add_(1e-3).floor_()
