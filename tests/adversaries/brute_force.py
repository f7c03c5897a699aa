"""Exhaustive search of a disc, for networks with two inputs."""

import torch
from torch import nn

from tests.networks import zoo


def curved(outputs=1, activation=nn.Tanh):
    """A network that bends well within a radius of 0.5."""
    network = zoo.plain(outputs, activation(), inputs=2, width=12)
    with torch.no_grad():
        network[0].weight *= 3
        network[2].weight *= 3
    return network


def logits_on_disc(network, x, radius, scales=(1.0, 1.0), rings=12, spokes=180):
    """`[B, points, outputs]`."""
    disc = torch.polar(torch.linspace(0, 1, rings)[:, None], torch.linspace(0, 2 * torch.pi, spokes)).flatten()
    offsets = torch.view_as_real(disc) * torch.tensor(scales) * torch.as_tensor(radius).reshape(-1, 1, 1)
    with torch.no_grad():
        return zoo.run(network, (x[:, None] + offsets).flatten(0, 1)).unflatten(0, (len(x), -1))


def strength(network, x, y, moved, radius):
    """The margin gained, as a share of the most that any point of the disc gains."""
    logits = logits_on_disc(network, x, radius)
    best = zoo.true_margin(logits.flatten(0, 1), y.repeat_interleave(logits.shape[1])).view(len(x), -1).amax(1)
    clean = zoo.margins(network, x, y)
    return float((zoo.margins(network, moved, y) - clean).sum() / (best - clean).sum())
