"""A table small enough for every point of a region to be listed, in its own units and without the package's help."""

import itertools

import numpy as np
import torch
from torch import nn

from lightning_fair import Region
from lightning_fair.networks.corrected import Corrected
from lightning_fair.networks.embedding import PiecewiseLinear
from lightning_fair.schema import CategoricalColumn, Grouping, Label, NumericColumn, Schema


def with_knots(knots):
    return {"knots": tuple(knots), "knot_ranks": tuple(np.linspace(0.05, 1, len(knots)))}


AGE_KNOTS, PAY_KNOTS = np.arange(-8, 9) / 5, np.linspace(-1.3, 1.3, 14) ** 3
AGE = {"center": 40, "scale": 10, "seen": (30, 50), "whole": True}
PAY = {"center": 50, "scale": 20, "linear": (40, 60), "bend": 10, "seen": (20, 120)}
JOB, HOME = CategoricalColumn("job", ("a", "b", "c"), marks_missing=True), CategoricalColumn("home", ("own", "rent"))
#: The inputs are age, pay, job a, b, c and missing, and home own and rent.
WIDTH = 8


def schema(every=1):
    age = NumericColumn("age", **AGE, **with_knots(AGE_KNOTS[::every]))
    pay = NumericColumn("pay", **PAY, **with_knots(PAY_KNOTS[::every]))
    return Schema((age, pay, JOB, HOME), Label("y", ("no", "yes")), Grouping(("sex",), ("F", "M")))


SCHEMA = schema()
NUMBERS = SCHEMA.features[:2]
REGIONS = {
    "ball": Region(bounds=False),
    "seen": Region(),
    "box": Region(box=True, scale={"age": 0.5}),
    "bounds": Region(bounds={"age": [35, None], "pay": [30, 55]}),
    "one_way": Region(only_up=["age"], only_down=["pay"]),
    "whole": Region(whole=True),
    "own_units": Region(by={"age": 2.5, "pay": 8}, whole=["age"], only_up=["pay"]),
    "one_swap": Region(swaps=1),
    "two_swaps_alone": Region(swaps=2, default_scale=0),
    "some_swaps_in_a_box": Region(swaps=2, swappable=["job"], box=True, fixed=["pay"]),
}


def basis(name):
    return REGIONS[name].basis(WIDTH, SCHEMA)


def rows(count):
    """Some are outside the range seen, on its edge, or have a job that is missing or unknown."""
    age, pay = torch.randint(27, 54, [count]), (torch.randn(count) * 25 + 55).clamp_min(20)
    numbers = np.stack(
        [column.to_inputs(values.numpy()) for column, values in zip(NUMBERS, (age, pay), strict=True)], 1
    )
    job, home = torch.eye(5)[torch.randint(5, [count]), :4], torch.eye(2)[torch.randint(2, [count])]
    return torch.cat([torch.from_numpy(numbers).float(), job, home], 1)


def values(x):
    return np.stack([column.to_values(x[..., place].numpy()) for place, column in enumerate(NUMBERS)], -1)


def allows(region, x, moved, radius, slack=0.0):
    """Whether each of `[B, P, WIDTH]` points is in its row's region, by the documented meaning of each setting."""
    before, after = values(x)[:, None], values(moved)
    change, own_slack = after - before, 100 * slack
    inside = np.ones(moved.shape[:2], bool)
    shares = (moved - x[:, None])[..., :2].double().abs().numpy()
    for place, column in enumerate(NUMBERS):
        name, move = column.name, change[..., place]
        scale = 0 if name in region.fixed or region.default_scale == 0 else (region.scale or {}).get(name, 1)
        inside &= (move == 0) | (scale > 0)
        shares[..., place] /= scale or 1
        named = region.bounds if isinstance(region.bounds, dict) else {}
        low, high = named.get(name, column.seen) if region.bounds else (None, None)
        inside &= after[..., place] >= np.minimum(low or -np.inf, before[..., place]) - own_slack
        inside &= after[..., place] <= np.maximum(high or np.inf, before[..., place]) + own_slack
        inside &= ((move >= 0) | (name not in region.only_up)) & ((move <= 0) | (name not in region.only_down))
        if column.whole and region.whole:
            inside &= np.abs(move - move.round()) < 1e-4
        if region.by:
            inside &= np.abs(move) <= region.by[name] + own_slack
    if not region.by:
        inside &= np.linalg.norm(shares, np.inf if region.box else 2, -1) <= radius + slack
    swapped = 0
    for name, span, open_values in (("job", slice(2, 6), 3), ("home", slice(6, 8), 2)):
        now = moved[..., span]
        changed = (now != x[:, None, span]).any(-1).numpy()
        is_value = (((now == 1)[..., :open_values].sum(-1) == 1) & ((now != 0).sum(-1) == 1)).numpy()
        inside &= ~changed | (is_value & (name in (region.swappable or [name])))
        swapped = swapped + changed
    return torch.from_numpy(inside & (swapped <= region.swaps))


def points(region, x, radius, steps=13):
    """A grid over each row's region, `[B, P, WIDTH]`. A point that is outside is replaced by the row."""
    reach = 0.5 if region.by else radius * 0.99999
    ages = torch.arange(-5, 6) / 10 if region.whole else torch.linspace(-reach, reach, steps)
    offsets = torch.cartesian_prod(ages, torch.linspace(-reach, reach, 2 * steps - 1))
    if not region.box and not region.by:
        offsets *= (reach / offsets.norm(dim=1, keepdim=True)).clamp_max(1) ** (not region.whole)
    offsets = offsets[:1] * 0 if region.default_scale == 0 else offsets * torch.tensor([1, not region.fixed])
    grid = x[:, None] + nn.functional.pad(offsets.unique(dim=0), (0, WIDTH - 2))
    variants = []
    for job, home in itertools.product(*([None, *range(size)] if region.swaps else [None] for size in (3, 2))):
        variants.append(grid.clone())
        if job is not None:
            variants[-1][..., 2:6] = torch.eye(4)[job]
        if home is not None:
            variants[-1][..., 6:] = torch.eye(2)[home]
    grid = torch.cat(variants, 1)
    return torch.where(allows(region, x, grid, radius)[..., None], grid, x[:, None])


def sharpened(*layers):
    network = nn.Sequential(*layers)
    with torch.no_grad():
        for layer in network:
            if isinstance(layer, nn.Linear):
                layer.weight *= 3
    return network


def embedded(outputs, *middle, every=1, width=12):
    embedding = PiecewiseLinear(WIDTH, schema(every))
    return sharpened(embedding, nn.Linear(embedding.width, width), *(middle or [nn.ReLU()]), nn.Linear(width, outputs))


def dense(outputs, *middle, width=12):
    return sharpened(nn.Linear(WIDTH, width), *middle, nn.Linear(width, outputs))


def correction(outputs):
    return embedded(outputs if outputs > 2 else 1, nn.Sigmoid(), every=3, width=4)


NETWORKS = {
    "affine": lambda n: sharpened(nn.Linear(WIDTH, n)),
    "tanh": lambda n: dense(n, nn.Tanh(), nn.Linear(12, 12), nn.Tanh()),
    "embedded": embedded,
    "corrected": lambda n: Corrected(embedded(n), correction(n)),
    "corrected_affine": lambda n: Corrected(nn.Linear(WIDTH, n), correction(n)),
    "corrected_deep": lambda n: Corrected(
        dense(n, nn.ReLU(), nn.Linear(12, 12), nn.ELU()), dense(n if n > 2 else 1, nn.Sigmoid())
    ),
}


def decisions(network, x):
    with torch.no_grad():
        output = network(x.reshape(-1, x.shape[-1]).clone())
    logits = (output[0] if isinstance(output, tuple) else output).reshape(*x.shape[:-1], -1)
    return logits.argmax(-1) if logits.shape[-1] > 1 else (logits[..., 0] > 0).long()


def balanced(network, x):
    """The network with its last bias moved so that no class is rare, and labels that it mostly gets right."""
    last = [part for part in getattr(network, "network", network).modules() if isinstance(part, nn.Linear)][-1]
    with torch.no_grad():
        medians = network(x.clone()).reshape(len(x), -1).median(0).values
        last.bias[-len(medians) :] -= medians
    y = decisions(network, x)
    y[::10] = (y[::10] == 0).long()
    return network, y
