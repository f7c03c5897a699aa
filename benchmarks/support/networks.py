"""The trained networks that are attacked, each with a batch of rows that it was not trained on."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.support import suite
from benchmarks.support.runs import rows_of
from lightning_fair.datamodules import AdultDataModule
from lightning_fair.networks import MLP

FIVE_COLUMNS = ["age", "education-num", "capital-gain", "capital-loss", "hours-per-week"]
LEARNING_RATE, EPOCHS, TRAINING_BATCH = 3e-3, 10, 256
RECIPE = f"Adam at {LEARNING_RATE:g} for {EPOCHS} epochs of clean rows in batches of {TRAINING_BATCH}, seed 0"
#: The inputs and classes of the generated data sets, whose labels come from a random network.
GENERATED = {"wide": (1000, 2), "classes": (50, 10)}


@dataclass(frozen=True)
class Shape:
    """`data` is "five" or "adult" for five or all of Adult's columns, "credit", or a key of `GENERATED`."""

    data: str = "adult"
    hidden: tuple[int, ...] = (64, 64)
    activation: type[nn.Module] = nn.Tanh
    norm: type[nn.Module] | None = None


def row_loss(logits: Tensor, y: Tensor) -> Tensor:
    if logits.shape[1] == 1:
        return functional.softplus(logits[:, 0] * (1 - 2 * y))
    return functional.cross_entropy(logits, y, reduction="none")


@cache
def _data(name: str) -> list[tuple[Tensor, Tensor]]:
    """Training rows, then held-out rows."""
    if name == "credit":
        given, new = suite.split(suite.Task(name, "SEX"), 0)
        numbers = given.select_dtypes("number").columns.drop(["default", "SEX"], errors="ignore")
        mean, spread = given[numbers].mean(), given[numbers].std()
        return [
            (
                torch.tensor(((rows[numbers] - mean) / spread).to_numpy("float32")),
                torch.tensor(rows["default"].to_numpy()).long(),
            )
            for rows in (given, new)
        ]
    if name not in GENERATED:
        data = AdultDataModule(features=FIVE_COLUMNS if name == "five" else None)
        return [rows_of(data, split)[:2] for split in ("train", "val")]
    (inputs, classes), generator = GENERATED[name], torch.Generator().manual_seed(0)
    x, first, second = (
        torch.randn(size, generator=generator) for size in ((25_000, inputs), (inputs, 16), (16, classes))
    )
    logits = torch.tanh(x @ first / inputs**0.5) @ second
    y = torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]
    return [(x[:20_000], y[:20_000]), (x[20_000:], y[20_000:])]


def held_out_batch(shape: Shape, rows: int) -> tuple[Tensor, Tensor]:
    x, y = _data(shape.data)[1]
    return x[:rows].clone(), y[:rows].clone()


def build(inputs: int, outputs: int, shape: Shape) -> nn.Sequential:
    widths, layers = [inputs, *shape.hidden], []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), *([shape.norm(after)] if shape.norm else []), shape.activation()]
    return nn.Sequential(*layers, nn.Linear(widths[-1], outputs))


@cache
def trained(shape: Shape, quick: bool) -> nn.Sequential:
    x, y = _data(shape.data)[0]
    classes = int(y.max()) + 1
    torch.manual_seed(0)
    network = build(x.shape[1], 1 if classes == 2 else classes, shape)
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    for _ in range(1 if quick else EPOCHS):
        for rows in torch.randperm(len(x)).split(TRAINING_BATCH):
            row_loss(network(x[rows]), y[rows]).mean().backward()
            optimizer.step()
            optimizer.zero_grad()
    return network.eval()


@torch.no_grad()
def as_hessquik(network: nn.Sequential) -> nn.Module:
    """A tanh network's weights in hessQuik's layers."""
    layers = [layer for layer in network if isinstance(layer, nn.Linear)]
    *hidden, outputs = (layer.out_features for layer in layers)
    twin = MLP(tuple(hidden)).build(layers[0].in_features, outputs)
    for source, target in zip(layers, twin, strict=True):
        target.K.copy_(source.weight.T)
        target.b.copy_(source.bias)
    probe = torch.randn(8, layers[0].in_features)
    torch.testing.assert_close(twin(probe)[0], network(probe), atol=1e-4, rtol=1e-4)
    return twin.eval()
