"""Many copies of one network as a single wider network."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_fair.networks.logits import logits_of


class Stack(nn.Module):
    """Hold K networks of one shape, and give each its own block of a batch's rows, in order.

    `template` is one such network, with a leading axis of K on every parameter and buffer.
    """

    def __init__(self, networks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.copies = len(networks)
        self.template = copy.deepcopy(networks[0])
        parameters, buffers = torch.func.stack_module_state(list(networks))
        for name, stacked in {**{name: nn.Parameter(p) for name, p in parameters.items()}, **buffers}.items():
            owner, _, attribute = name.rpartition(".")
            setattr(self.template.get_submodule(owner), attribute, stacked)

    def forward(self, x: Tensor) -> Tensor:
        def run_copy(state: dict[str, Tensor], block: Tensor) -> Tensor:
            return logits_of(lambda rows: torch.func.functional_call(self.template, state, rows), block)

        state = dict(self.template.named_parameters()) | dict(self.template.named_buffers())
        blocks = x.unflatten(0, (self.copies, -1))
        return torch.vmap(run_copy, randomness="different")(state, blocks).flatten(0, 1)

    def unstack_into(self, networks: Sequence[nn.Module]) -> None:
        state = self.template.state_dict()
        for index, network in enumerate(networks):
            network.load_state_dict({name: stacked[index] for name, stacked in state.items()})
