"""Strength and milliseconds of one attack on a batch, beside torchattacks, foolbox and ART."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.peers.attackers import strong_peer_attacks, with_torchattacks
from benchmarks.support import suite
from benchmarks.support.networks import RECIPE, Shape, as_hessquik, held_out_batch, row_loss, trained
from benchmarks.support.strength import DEFINITION, STEP_SIZES, STEPS, STRONG, Problem, our_strong_attacks, ours
from benchmarks.support.tables import Table, Target, at_least, cell, targets
from benchmarks.support.timing import median_seconds
from lightning_fair import Region
from lightning_fair.adversaries import PGD, TRS, Adversary, BlackBox, RandomDirection, perturb

RADII = (0.2, 0.5)
DEFAULT, TEN_STEPS, DENSE = "`TRS()`", "torchattacks, 10 steps of 0.25r", "`TRS(route='dense', refine_steps=0)`"
OTHER_CHOICES = (
    *(PGD(), PGD(steps=3), PGD(steps=2, adaptive=False, head_start=True), PGD(steps=1, adaptive=False)),
    *(BlackBox(seed=0), RandomDirection()),
)
PEAK_SIZE = 1024
TRAINING_ROWS, LONG_SEARCHES = 512, (TRS(refine_steps=16), PGD(30, restarts=10, seed=0))


class Case(NamedTuple):
    shape: Shape
    rows: int = 256


REFERENCE_CASES = (Case(Shape("five")), Case(Shape()))
OTHER_CASES = (
    Case(Shape(activation=nn.ReLU)),
    Case(Shape(hidden=(128,) * 4)),
    Case(Shape(activation=nn.SiLU, norm=nn.BatchNorm1d)),
    Case(Shape(activation=nn.GELU, norm=nn.LayerNorm)),
    Case(Shape("credit", activation=nn.ReLU)),
    Case(Shape("wide")),
    Case(Shape("classes")),
    Case(Shape(), 32),
    Case(Shape(), 4096),
)


class Figures(NamedTuple):
    name: str
    strength: float
    milliseconds: float

    def __str__(self) -> str:
        return f"{self.strength:.3f} / {cell(self.milliseconds)}" if self.name else "none"


NOT_REACHED = Figures("", math.nan, math.inf)


class Outcome(NamedTuple):
    title: str
    #: The attacks whose settings are the same in every case.
    fixed: dict[str, Figures]
    our_fastest: Figures
    peers_fastest: Figures
    #: The arithmetic in the matrix products of our fastest attack.
    operations: int


def _title(problem: Problem, shape: Shape) -> str:
    widths = "-".join(map(str, [problem.x.shape[1], *shape.hidden, problem.network[-1].out_features]))
    kind = " with ".join(part.__name__ for part in (shape.activation, shape.norm) if part)
    return f"{widths} {kind}, {len(problem.x):,} rows, r = {problem.radius}"


def _measure(case: Case, radius: float, quick: bool) -> Outcome:
    rows = case.rows // 16 if quick else case.rows
    problem = Problem(trained(case.shape, quick), *held_out_batch(case.shape, rows), radius, quick)
    fixed = [ours(problem, TRS()), with_torchattacks(problem)(10, 0.25)]
    if case in REFERENCE_CASES:
        fixed.append(ours(problem, TRS(route="dense", refine_steps=0), as_hessquik(problem.network)))
        fixed += [ours(problem, adversary) for adversary in OTHER_CHOICES]
    our_strong, peers_strong = our_strong_attacks(problem), strong_peer_attacks(problem)
    attacks = {attack.name: attack for attack in (*fixed, *our_strong, *peers_strong)}
    seconds = median_seconds({name: attack.call for name, attack in attacks.items()}, 1 if quick else 7)
    torch.manual_seed(0)
    figures = {name: Figures(name, problem.strength(attack), 1e3 * seconds[name]) for name, attack in attacks.items()}
    our_fastest, peers_fastest = (
        min((figures[attack.name] for attack in strong), key=lambda found: found.milliseconds, default=NOT_REACHED)
        for strong in (our_strong, peers_strong)
    )
    with FlopCounterMode(display=False) as counter:
        if our_fastest.name:
            attacks[our_fastest.name].call()
    by_name = {attack.name: figures[attack.name] for attack in fixed}
    return Outcome(_title(problem, case.shape), by_name, our_fastest, peers_fastest, counter.get_total_flops())


def _peak_operations(quick: bool) -> float:
    """In a second, on a product that is large enough to keep the processor busy."""
    square = torch.randn(PEAK_SIZE, PEAK_SIZE)
    return 2 * PEAK_SIZE**3 / median_seconds({"product": lambda: square @ square}, 1 if quick else 7)["product"]


def _on_default_network(task: suite.Task, quick: bool) -> list[object]:
    given, new = suite.split(task, 0, quick)
    model, new = suite.fit(task, given, 0, quick).module.model, new[: 32 if quick else TRAINING_ROWS]
    assert model.schema
    network, basis = model.network.eval(), Region().basis(model.schema.width, model.schema)
    x, y = torch.from_numpy(model.schema.encode(new)), torch.tensor(new[task.label].to_numpy()).long()

    def gains(adversary: Adversary, radius: float) -> Tensor:
        with torch.no_grad():
            return row_loss(network(perturb(network, x, y, adversary, radius, basis)), y) - row_loss(network(x), y)

    strengths = []
    for radius in (0.1, 0.3):
        found = torch.stack([gains(adversary, radius) for adversary in (TRS(), *LONG_SEARCHES)])
        strengths.append(float(found[0].sum() / found.amax(0).sum()))
    jobs = {"attack": partial(perturb, network, x, y, TRS(), 0.1, basis), "pass": lambda: network(x).sum().backward()}
    seconds = median_seconds(jobs, 1 if quick else 7)
    return [task.table, basis.size, *strengths, 1e3 * seconds["attack"], 1e3 * seconds["pass"]]


def _default_targets(outcome: Outcome) -> Iterator[Target]:
    default, title = outcome.fixed[DEFAULT], outcome.title
    yield at_least(f"{title}: strength", default.strength, STRONG, unit="")
    for rival, name, bound in ((TEN_STEPS, "torchattacks' 10 steps", 2), (DENSE, "the dense solve", 100)):
        yield at_least(f"{title}: speed over {name}", outcome.fixed[rival].milliseconds / default.milliseconds, bound)


def _fastest_targets(outcomes: Iterable[Outcome]) -> Iterator[Target]:
    for title, _, our_fastest, peers_fastest, _ in outcomes:
        if peers_fastest.name or not our_fastest.name:
            ratio = peers_fastest.milliseconds / our_fastest.milliseconds if our_fastest.name else math.nan
            yield at_least(title, ratio, 2)
        else:
            yield Target(title, "no peer is as strong", "at least 2x", "met")


def run(quick: bool) -> Iterator[Table]:
    radii = RADII[1:] if quick else RADII
    reference = [_measure(case, radius, quick) for case in REFERENCE_CASES for radius in radii]
    yield Table(
        "Each adversary: strength / ms",
        ["Attack", *(outcome.title for outcome in reference)],
        [[name, *(outcome.fixed[name] for outcome in reference)] for name in reference[0].fixed],
        f"{DEFINITION} The networks are `nn.Sequential`, trained on Adult with {RECIPE}, and attacked on validation "
        "rows. The dense solve is the paper's method, on the same weights in hessQuik. Nothing is compiled.",
    )
    yield targets((target for outcome in reference for target in _default_targets(outcome)), title="Targets: `TRS()`")

    outcomes = reference + [_measure(case, radius, quick) for case in OTHER_CASES for radius in radii]
    peak = _peak_operations(quick)
    yield Table(
        "Every shape: strength / ms",
        ["Case", DEFAULT, TEN_STEPS, "Our fastest", "Its settings", "Of peak", "Peers' fastest", "Its settings"],
        [
            [
                title,
                fixed[DEFAULT],
                fixed[TEN_STEPS],
                our,
                our.name,
                f"{1e3 * operations / our.milliseconds / peak:.0%}",
                peer,
                peer.name,
            ]
            for title, fixed, our, peer, operations in outcomes
        ],
        f"Fastest means at a strength of at least {STRONG}, over {STEPS[0]} to {STEPS[-1]} steps and {len(STEP_SIZES)} "
        f"step sizes from {STEP_SIZES[0]:g}r to {STEP_SIZES[-1]:g}r on both sides; none means that no setting is that "
        "strong. Peers get frozen weights, no random start, and inputs already in their format. The network with "
        "20 inputs is trained on credit, and those with 1,000 inputs and with 10 classes on generated rows. "
        "Of peak is the arithmetic in our attack's "
        f"matrix products over its whole time, as a share of this processor's {peak / 1e9:.0f} GFLOP/s on a product of "
        f"{PEAK_SIZE:,} squared.",
    )
    yield targets(
        (at_least(title, fixed[DEFAULT].strength, STRONG, unit="") for title, fixed, *_ in outcomes[len(reference) :]),
        title="Targets: strength of `TRS()` on the other shapes",
    )
    yield targets(_fastest_targets(outcomes), title="Targets: speed of our fastest over the peers' fastest")
    yield Table(
        "`TRS()` on the default network and region",
        ["Table", "Numeric columns", "Strength at 0.1", "At 0.3", "ms at 0.1", "ms of a forward and backward pass"],
        [_on_default_network(task, quick) for task in (suite.EVERY_TABLE[-1:] if quick else suite.EVERY_TABLE)],
        f"{TRAINING_ROWS} new rows. Strength is a share of each row's best of `TRS()`, `TRS(refine_steps=16)` and "
        "eleven runs of 30 PGD steps.",
    )
