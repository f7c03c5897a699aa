"""The search for each row's worst categories: gradients draw up a short list, and the network's values decide."""

from collections.abc import Callable

import torch
from torch import Tensor

from lightning_fair.adversaries.ascent import Point
from lightning_fair.adversaries.basis import Swaps
from lightning_fair.adversaries.derivatives import Objective

#: Maps a `z` to a guess at what taking each value from there adds to the objective, `[B, S]`.
Guess = Callable[[Tensor], Tensor]


def search_swaps(objective: Objective, swaps: Swaps, guess: Guess, tried: int, kept: int = 1) -> Tensor:
    """A beam search, on an objective whose `z` is the change in the swappable inputs.

    Each round adds one swap: it tries the `tried` best guesses from each of the `kept` best points so far.
    """
    held = objective.x.flatten(1).index_select(1, swaps.inputs)
    best = Point(objective.zeros(), objective.value())
    beam = [best.z]
    for _ in range(swaps.most):
        found = []
        for z in beam:
            now = held + z
            guesses = guess(z).nan_to_num(0).masked_fill_(~swaps.is_open | (now == 1), -torch.inf)
            for value in guesses.topk(min(tried, int(swaps.is_open.sum()))).indices.T:
                found.append(torch.where(swaps.is_open[value, None], swaps.taking(now, value), now) - held)
        values, order = torch.stack([objective.value(z) for z in found]).topk(min(kept, len(found)), dim=0)
        beam = list(torch.stack(found).take_along_dim(order[:, :, None], 0))
        wins = values[0] > best.value
        best = Point(torch.where(wins[:, None], beam[0], best.z), torch.where(wins, values[0], best.value))
    return best.z
