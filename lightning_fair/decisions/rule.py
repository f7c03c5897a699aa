"""The decision rule: what is taken off a network's logits before the likeliest class is picked."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from lightning_fair.decisions.proxies import Proxies
from lightning_fair.errors import InputError
from lightning_fair.networks.corrected import Corrected
from lightning_fair.schema import Schema


@dataclass(frozen=True)
class Rule:
    """Decide by `logits - offsets - proxies(x) @ weights`. The rule with no arguments leaves the logits alone.

    Args:
        offsets: A threshold on the logit of two classes, or one value for each of more.
        group_offsets: With a threshold per group, what each adds to the shared one. Such a rule needs the group.
        proxies: What the inputs reveal about the group.
        weights: `[heads, outputs]`: how far the logits move with each proxy.
        description: What the rule was fitted for, in a sentence.
        free_offsets: If the rule was fitted under limits, the offsets that it would have without them.
    """

    offsets: tuple[float, ...] = (0.0,)
    group_offsets: tuple[float, ...] = ()
    proxies: Proxies | None = None
    weights: Tensor | None = None
    description: str = ""
    free_offsets: tuple[float, ...] | None = None

    @property
    def needs_groups(self) -> bool:
        return bool(self.group_offsets)

    def shift(self, x: Tensor, fold: Tensor | None = None) -> Tensor:
        """What is taken off the rows' logits whatever their group."""
        shift = torch.tensor(self.offsets, dtype=torch.promote_types(x.dtype, torch.float32), device=x.device)
        if self.proxies is None or self.weights is None:
            return shift
        chances = self.proxies.to(x.device)(x, fold)
        return shift + (chances @ self.weights.to(chances)).squeeze(1)

    def cut_off(self, group: Tensor | None, like: Tensor) -> Tensor | float:
        """What each row's own group takes off besides. Rows with no group have nothing more taken off."""
        if not self.group_offsets:
            return 0.0
        if group is None:
            raise InputError("This model has a threshold per group, so it needs each row's group to predict.")
        return like.new_tensor([*self.group_offsets, 0.0])[group]

    # Autograd refuses tensors that were made in inference mode.
    @torch.inference_mode(False)
    def applied_to(self, network: nn.Module, x: Tensor, group: Tensor | None) -> tuple[nn.Module, Tensor | float]:
        """The decision on rows like `x` as plain layers and a threshold, which attacks and certificates can read."""
        threshold = self.cut_off(group, torch.empty(0, device=x.device))
        if self.proxies is None and len(self.offsets) == 1:
            return network, threshold + self.offsets[0]
        if self.proxies is None or self.weights is None:
            first: list[nn.Module] = [_linear(torch.zeros(1, x[0].numel()), torch.zeros(1))]
            weights = torch.zeros(1, len(self.offsets))
        else:
            first = [
                copy.deepcopy(self.proxies.embedding),
                _linear(self.proxies.weight.mean(0), self.proxies.bias.mean(0)),
            ]
            weights = self.weights
        correction = nn.Sequential(*first, nn.Sigmoid(), _linear(weights.T, torch.tensor(self.offsets)))
        return Corrected(network, correction.to(x.device, torch.promote_types(x.dtype, torch.float32))), threshold

    def to_dict(self) -> dict[str, Any]:
        proxies = self.proxies and {name: values.cpu() for name, values in self.proxies.state_dict().items()}
        return vars(self) | {"proxies": proxies}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], inputs: int | None, schema: Schema | None) -> "Rule":
        proxies = None
        if state := stored.get("proxies"):
            proxies = Proxies(inputs or 0, schema, *state["bias"].shape)
            proxies.load_state_dict(state)
        return replace(cls(**stored), proxies=proxies)


def _linear(weight: Tensor, bias: Tensor) -> nn.Module:
    # On the meta device, so that no random numbers are drawn.
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = (nn.Parameter(part.clone(), requires_grad=False) for part in (weight, bias))
    return layer
