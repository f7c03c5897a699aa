"""How close proofs come to attacks, what they cost, and how well categories are attacked."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from benchmarks.peers.crown import crown
from benchmarks.support import suite
from benchmarks.support.networks import RECIPE, Shape, held_out_batch, trained
from benchmarks.support.tables import Table, Target, at_least, at_most, targets
from benchmarks.support.timing import LINEAR_GROWTH, timed
from lightning_fair import Region
from lightning_fair.adversaries import TRS, Bracket, bracket, certify, perturb, withstands_attack
from lightning_fair.adversaries.basis import Basis, Swaps
from lightning_fair.constraints import GapConstraint
from lightning_fair.networks import EmbeddedMLP

ROWS, SWAPPED_ROWS, CROWN_ROWS = 15_000, 1_000, 500
#: Each radius, and the widest bracket allowed at it.
WIDTHS = {0.1: 0.01, 0.3: 0.02}
SWAPPED_TABLES = ("adult", "bank", "acs_coverage")


class Fitted(NamedTuple):
    """The function that a fitted model decides with, and new rows."""

    network: nn.Module
    threshold: Tensor | float
    x: Tensor
    y: Tensor
    schema: Any

    def basis(self, **settings: Any) -> Basis:
        return Region(**settings).basis(self.schema.width, self.schema)

    def bracket(self, radius: float, **settings: Any) -> Bracket:
        return bracket(self.network, self.x, self.y, radius, self.basis(**settings), self.threshold)

    @torch.no_grad()
    def is_right(self, x: Tensor) -> Tensor:
        return (self.network(x).flatten() > self.threshold) == self.y


def _fitted(task: suite.Task, rows: int, quick: bool, **settings: Any) -> Fitted:
    given, new = suite.split(task, 0, quick)
    model, new = suite.fit(task, given, 0, quick, **settings).module.model, new[: rows // 20 if quick else rows]
    assert model.schema
    x, y = torch.from_numpy(model.schema.encode(new)), torch.tensor(new[task.label].to_numpy()).long()
    return Fitted(*model.rule.applied_to(model.network.eval(), x, None), x, y, model.schema)


def _share(rows: Tensor | None) -> float:
    assert rows is not None
    return float(rows.double().mean())


def _default_model(quick: bool, found: list[Target]) -> Table:
    rows = []
    cases = [(task, None) for task in suite.EVERY_TABLE] + [
        (task, GapConstraint(limit=0.05)) for task in suite.LIMIT_TASKS[::2]
    ]
    for task, constraint in cases[-1:] if quick else cases:
        fitted, name = (
            _fitted(task, ROWS, quick, constraint=constraint),
            f"{task}, limited" if constraint else task.table,
        )
        for radius, widest in WIDTHS.items():
            (proven, withstood, _), seconds = timed(partial(fitted.bracket, radius))
            rows.append(
                [name, str(radius), len(fitted.x), f"{_share(proven):.4f}", f"{_share(withstood):.4f}", seconds]
            )
            found.append(at_most(f"{name}, r = {radius}: width", _share(withstood) - _share(proven), widest, unit=""))
    note = "The default model and region, on new rows. Limited means under independence within 0.05, with its rule."
    return Table("The bracket", ["Table", "Radius", "Rows", "Proven", "Withstood", "Seconds for both"], rows, note)


def _beside_crown(quick: bool, found: list[Target]) -> Table:
    rows = []
    for activation, radius in itertools.product((nn.Tanh, nn.ReLU), (0.1, 0.5)):
        shape = Shape("credit", activation=activation)
        problem = trained(shape, quick), *held_out_batch(shape, CROWN_ROWS // 20 if quick else CROWN_ROWS), radius
        (ours, seconds), theirs = timed(partial(certify, *problem)), _share(crown(*problem))
        rows.append(
            [activation.__name__, str(radius), _share(withstands_attack(*problem)), _share(ours), theirs, seconds]
        )
        found.append(
            at_least(f"{activation.__name__}, r = {radius}: lead over CROWN", _share(ours) - theirs, 0, unit="")
        )
    note = f"{CROWN_ROWS} held-out rows of `credit`, in a plain ball. Trained with {RECIPE}."
    return Table(
        "20-64-64-1 networks", ["Activation", "Radius", "Withstood", "Proven", "CROWN", "Our seconds"], rows, note
    )


def _survives_every_swap(fitted: Fitted, swaps: Swaps) -> Tensor:
    values = [
        (swaps.inputs[swaps.owners == owner], place)
        for place, owner, is_open in zip(swaps.inputs, swaps.owners, swaps.is_open, strict=True)
        if is_open
    ]
    holds = fitted.is_right(fitted.x)
    for chosen in itertools.combinations_with_replacement(values, swaps.most):
        x = fitted.x.clone()
        for column, place in chosen:
            x[:, column] = (column == place).float()
        holds &= fitted.is_right(x)
    return holds


def _swaps(quick: bool, found: list[Target]) -> Table:
    rows = []
    tasks = [task for task in suite.EVERY_TABLE if task.table in SWAPPED_TABLES]
    for task in tasks[-1:] if quick else tasks:
        plain = _fitted(task, SWAPPED_ROWS, quick)
        for most in (1, 2):
            basis, right = plain.basis(swaps=most, default_scale=0), plain.is_right(plain.x)
            assert basis.swaps
            broken = right & ~_survives_every_swap(plain, basis.swaps)
            by_trs = ~plain.is_right(perturb(plain.network, plain.x, plain.y, TRS(), 0, basis))
            by_all = ~withstands_attack(plain.network, plain.x, plain.y, 0, basis, plain.threshold)
            hardened = _fitted(task, SWAPPED_ROWS, quick, region=Region(swaps=most))
            figures = [
                " / ".join(
                    f"{_share(part):.3f}" for part in (model.is_right(model.x), *model.bracket(0.1, swaps=most)[:2])
                )
                for model in (plain, hardened)
            ]
            rows.append([task.table, most, int(broken.sum()), _share(by_trs[broken]), _share(by_all[broken]), *figures])
            found.append(at_least(f"{task.table}, {most} swapped: breaks found", _share(by_all[broken]), 0.99, unit=""))
    return Table(
        "Swapped categories",
        ["Table", "Swaps", "Breaks", "Found by `TRS()`", "By all attacks", "Default training", "Trained on swaps"],
        rows,
        f"{SWAPPED_ROWS:,} new rows. Breaks are those of an exhaustive search, with the numbers fixed. The last two "
        "columns are accuracy / proven / withstood, with the swaps and a radius of 0.1.",
    )


def _width(quick: bool, found: list[Target]) -> Table:
    rows, count = [], 100 if quick else 3_000
    for columns in (8, 80, 800):
        torch.manual_seed(0)
        network, x = EmbeddedMLP().build(columns, 1), torch.randn(count, columns)
        y = (network(x)[:, 0] > 0).long()
        (proven, withstood, _), seconds = timed(partial(bracket, network, x, y, 0.1))
        rows.append([columns, _share(proven), _share(withstood), seconds])
    found.append(at_most("Time for ten times the columns", rows[2][3] / rows[1][3], LINEAR_GROWTH))
    note = f"{count:,} normal rows at a radius of 0.1, on an untrained `EmbeddedMLP` that labels them itself."
    return Table("Wide tables", ["Columns", "Proven", "Withstood", "Seconds for both"], rows, note)


def run(quick: bool) -> Iterator[Table]:
    found: list[Target] = []
    for measure in (_default_model, _beside_crown, _swaps, _width):
        yield measure(quick, found)
    yield targets(found)
