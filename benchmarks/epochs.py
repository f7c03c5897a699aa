"""Seconds per training epoch through the real Trainer with default logging, beside the usual recipe."""

import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from benchmarks.peers import recipe
from benchmarks.peers.attackers import tuned, with_torchattacks
from benchmarks.support.networks import Shape, held_out_batch, trained
from benchmarks.support.runs import callback_of, make_run
from benchmarks.support.strength import STRONG, Problem, our_strong_attacks
from benchmarks.support.tables import Table, at_least, at_most, holds, targets
from benchmarks.support.timing import median_seconds
from lightning_fair import Region
from lightning_fair.adversaries import PGD, TRS, Adversary, RandomDirection
from lightning_fair.callbacks import EpochTimer
from lightning_fair.config import Run
from lightning_fair.networks import MLP

NONE, DEFAULT = "No adversary", "`TRS()`"
RADII = (0.2, 0.5)

Fit = Callable[[], EpochTimer]
MakeRun = Callable[[Mapping[str, object]], Run]


def _fit(make: MakeRun, adversary: Adversary | None) -> EpochTimer:
    run = make({"model.adversary": adversary})
    run.execute()
    return callback_of(run, EpochTimer)


def _epoch_seconds(fits: Mapping[str, Fit], rounds: int) -> dict[str, float]:
    """The median over short fits taken in turn, each without its first epoch."""
    samples: dict[str, list[float]] = {name: [] for name in fits}
    for _ in range(rounds):
        for name, fit in fits.items():
            samples[name] += [epoch["time/epoch_seconds"] for epoch in fit().epochs[1:]]
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


def _table(title: str, seconds: Mapping[str, float], note: str) -> Table:
    rows = [[name, value, value / seconds[NONE]] for name, value in seconds.items()]
    return Table(title, ["Training", "Seconds per epoch", "Over no adversary"], rows, note)


def _paper_job(folder: str, quick: bool) -> Iterator[Table]:
    size = {"trainer.max_epochs": 2, "data.train_rows": 500} if quick else {"trainer.max_epochs": 5}

    def make(settings: Mapping[str, object]) -> Run:
        return make_run("paper/adult.yaml", folder, {**size, **settings})

    adversaries = {NONE: None, DEFAULT: TRS(), "`PGD()`": PGD(), "`RandomDirection()`": RandomDirection()}
    fits: dict[str, Fit] = {name: partial(_fit, make, adversary) for name, adversary in adversaries.items()}
    usual = "Usual recipe, 1 step"
    fits[usual] = partial(recipe.fit_like, make({}), (), 1, 1.0)
    seconds = _epoch_seconds(fits, 1 if quick else 15)
    yield _table(
        "The paper's Adult job",
        seconds,
        f"`configs/paper/adult.yaml`. {recipe.DESCRIPTION} One step is exact for an affine model. `EpochTimer` times "
        "both sides, without validation and without the first epoch.",
    )
    yield targets(
        [
            at_most("A TRS epoch over one with no adversary", seconds[DEFAULT] / seconds[NONE], 1.25),
            at_least("TRS's speed over the usual recipe", seconds[usual] / seconds[DEFAULT], 2.5),
        ]
    )


def _mlp_job(folder: str, radius: float, quick: bool) -> Iterator[Table]:
    shape = Shape()
    problem = Problem(trained(shape, quick), *held_out_batch(shape, 256), radius, quick)
    candidates, rival = our_strong_attacks(problem), tuned(problem, with_torchattacks(problem))
    figure = f"r = {radius}: our fastest adversary's speed over the usual recipe"
    if not candidates or rival is None:
        side = "torchattacks has" if candidates else "we have"
        yield targets([holds(figure, f"{side} no setting of strength {STRONG}", "at least 2x", bool(candidates))])
        return
    attack_seconds = median_seconds({attack.name: attack.call for attack in candidates}, 1 if quick else 7)
    fastest = min(candidates, key=lambda attack: attack_seconds[attack.name])

    job = {
        "data": "AdultDataModule",
        "data.batch_size": 256,
        **({"data.train_rows": 1000} if quick else {"data.val_share": 0}),
        "model.network": MLP(shape.hidden),
        "model.radius": radius,
        "trainer.max_epochs": 2 if quick else 3,
        "trainer.limit_val_batches": 0,
    }
    template = make_run(None, folder, job)
    data = template.datamodule
    job["model.region"] = Region(scale=[1.0] * data.schema.width)

    def make(settings: Mapping[str, object]) -> Run:
        return make_run(None, folder, {**job, **settings})

    adversaries = {NONE: None, fastest.name: fastest.settings, DEFAULT: TRS()}
    fits: dict[str, Fit] = {name: partial(_fit, make, adversary) for name, adversary in adversaries.items()}
    usual = f"Usual recipe: {rival.name}"
    fits[usual] = partial(recipe.fit_like, template, shape.hidden, *rival.settings)
    seconds = _epoch_seconds(fits, 1 if quick else 7)
    yield _table(
        f"{data.schema.width}-64-64-1 tanh on Adult, r = {radius}",
        seconds,
        f"{data.training_counts.sum():,} rows in batches of 256, every input free to move. {fastest.name} and the "
        f"recipe's attack are each side's fastest setting of strength {STRONG} on that network in `attacks`.",
    )
    yield targets([at_least(figure, seconds[usual] / seconds[fastest.name], 2)])


def run(quick: bool) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _paper_job(folder, quick)
        for radius in RADII[1:] if quick else RADII:
            yield from _mlp_job(folder, radius, quick)
