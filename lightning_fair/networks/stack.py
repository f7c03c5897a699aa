"""Many copies of one network as a single wider network."""

import copy
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from lightning_fair.errors import InputError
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
        stacked = {name: nn.Parameter(values, values.requires_grad) for name, values in parameters.items()} | buffers
        # By identity, so that a tensor which two layers share is still shared.
        slots = self._slots()
        replacements = {id(slots[name]): values for name, values in stacked.items()}
        for name, tensor in slots.items():
            owner, _, attribute = name.rpartition(".")
            setattr(self.template.get_submodule(owner), attribute, replacements[id(tensor)])

    def forward(self, x: Tensor) -> Tensor:
        def run_copy(state: dict[str, Tensor], block: Tensor) -> Tensor:
            # Each slot is named once: asked to tie weights, torch fails to restore a layer that is used twice.
            call = partial(torch.func.functional_call, self.template, state, tie_weights=False)
            return logits_of(call, block)

        blocks = split_rows(x, self.copies)
        return torch.vmap(run_copy, randomness="different")(self._slots(), blocks).flatten(0, 1)

    def unstack_into(self, networks: Sequence[nn.Module]) -> None:
        state = self.template.state_dict()
        for index, network in enumerate(networks):
            network.load_state_dict({name: stacked[index] for name, stacked in state.items()})

    def _slots(self) -> dict[str, Tensor]:
        """Every place that holds a parameter or a buffer, by its first name."""
        return {
            name: tensor
            for prefix, owner in self.template.named_modules()
            for named in (owner.named_parameters, owner.named_buffers)
            for name, tensor in named(prefix, recurse=False, remove_duplicate=False)
        }


def split_rows(rows: Tensor, copies: int) -> Tensor:
    """`[K * B, ...]` as `[K, B, ...]`."""
    if rows.shape[0] % copies:
        raise InputError(f"A stack of {copies} networks needs equally many rows for each, not {len(rows)} in all.")
    return rows.unflatten(0, (copies, -1))
