"""Accuracy within a gap on Adult, beside fairlearn, oxonfair, fairret and inFairness."""

import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import torch

from benchmarks.peers import boosting, fair_networks
from benchmarks.support.census import Census, Decide, Score, data_arguments, judge, load_census
from benchmarks.support.runs import make_run
from benchmarks.support.tables import Table, Target, at_least, at_most, targets
from benchmarks.support.timing import timed

SEEDS, PEER_SEEDS = 5, 3
#: Differences that the test split is too small to show. It has only 590 high-income women.
ACCURACY_TIE, GAP_TIES = 0.005, {"independence": 0.0, "separation": 0.015}
MOST_OVER_LIMIT, CONSISTENCY, SPEED = 0.02, 0.999, 10
REDUCTION, SENSEI = "fairlearn `ExponentiatedGradient` with boosting", "inFairness `SenSeI`"


class Goal(NamedTuple):
    config: str
    criterion: str
    limit: float
    accuracy: float
    slow_peer: str


GOALS = (
    Goal("adult_independence.yaml", "independence", 0.02, 0.851, REDUCTION),
    Goal("adult_separation.yaml", "separation", 0.03, 0.867, REDUCTION),
    Goal("adult_individual.yaml", "separation", 0.03, 0.86, SENSEI),
)


class Method(NamedTuple):
    #: Gives the decision rule and the seconds that fitting took.
    fit: Callable[[Census], tuple[Decide, float]]
    seeds: int


Scores = Mapping[str, list[Score]]


def _ours(config: str, **settings: object) -> Method:
    def fit(census: Census) -> tuple[Decide, float]:
        options = {"seed_everything": census.seed, **settings}
        if census.quick:
            options |= {f"data.{name}": value for name, value in data_arguments(True).items()}
            options["trainer.max_epochs"] = 1
        with tempfile.TemporaryDirectory() as folder:
            run, building = timed(partial(make_run, config, folder, options))
            # Untimed, as the peers are handed encoded rows too.
            run.datamodule.setup()
            if run.datamodule.schema != census.schema:
                raise AssertionError(f"{config} does not train on the rows that the peers get.")
            _, fitting = timed(run.execute)
        return lambda people: run.model.predict_step(torch.from_numpy(people.x))[
            "prediction"
        ].numpy(), building + fitting

    return Method(fit, SEEDS)


def _peer(fit: Callable[..., Decide], seeds: int, *settings: object) -> Method:
    return Method(lambda census: timed(partial(fit, census, *settings)), seeds)


def _peers(goal: Goal, quick: bool) -> dict[str, Method]:
    if goal.slow_peer == SENSEI:
        return {SENSEI: _peer(fair_networks.sensei, 1)}
    gap = goal.criterion, goal.limit
    strength = fair_networks.choose_fairret_strength(load_census(0, quick), *gap)
    training_gap = boosting.choose_reduction_gap(load_census(0, quick), *gap)
    return {
        REDUCTION: _peer(boosting.exponentiated_gradient, 1, goal.criterion, training_gap),
        "fairlearn `ThresholdOptimizer` with boosting (needs sex to predict)": _peer(
            boosting.threshold_optimizer, SEEDS, goal.criterion
        ),
        "oxonfair with boosting, sex inferred": _peer(boosting.oxonfair_inferring_sex, PEER_SEEDS, *gap),
        f"fairret MLP, strength {strength:g}": _peer(fair_networks.fairret_mlp, PEER_SEEDS, *gap, strength),
    }


def _scores(methods: Mapping[str, Method], quick: bool) -> Scores:
    """Seed by seed, so that the methods take turns, after a tiny fit of each that pays for lazy imports."""
    for method in () if quick else methods.values():
        method.fit(load_census(0, True))
    scores = defaultdict(list)
    for seed in range(1 if quick else SEEDS):
        census = load_census(seed, quick)
        for name, method in methods.items():
            if seed < method.seeds:
                decide, seconds = method.fit(census)
                scores[name].append(judge(decide, census, seconds))
    return scores


def _typical(scores: list[Score]) -> Score:
    *figures, seconds = zip(*scores, strict=True)
    return Score(*map(statistics.mean, figures), statistics.median(seconds))


def _worst(scores: list[Score], criterion: str) -> float:
    return max(getattr(score, criterion) for score in scores)


def _standing(our: Score, peer: Score, criterion: str, limit: float) -> str:
    """Accuracies compare only where both sides keep to the limit."""
    sides = {"we are": our, "the peer is": peer}
    over = [who for who, score in sides.items() if getattr(score, criterion) > limit + GAP_TIES[criterion]]
    lead = our.accuracy - peer.accuracy
    standing = "tie" if abs(lead) <= ACCURACY_TIE else "ahead" if lead > 0 else "behind"
    return f"{standing}, but {'both are' if len(over) > 1 else over[0]} over the limit" if over else standing


def _table(title: str, scores: Scores, criterion: str, limit: float = 1.0) -> Table:
    """Our method comes first in `scores`."""
    rows, our = [], _typical(next(iter(scores.values())))
    for name, seeds in scores.items():
        mean = _typical(seeds)
        shares = (mean.accuracy, getattr(mean, criterion), _worst(seeds, criterion), mean.consistency)
        standing = _standing(our, mean, criterion, limit) if rows else ""
        rows.append([name, len(seeds), *(f"{share:.4f}" for share in shares), mean.seconds, standing])
    gap = f"{criterion.capitalize()} gap"
    columns = ["Method", "Seeds", "Accuracy", gap, "Worst seed's gap", "Spouse consistency", "Seconds", "Our accuracy"]
    return Table(title, columns, rows)


def _targets(goal: Goal, our_seeds: list[Score], slow_seeds: list[Score]) -> Iterator[Target]:
    our, name, criterion = _typical(our_seeds), f"`{goal.config}`", goal.criterion
    yield at_least(f"{name}: accuracy", our.accuracy, goal.accuracy, "", ACCURACY_TIE)
    yield at_most(f"{name}: {criterion} gap", getattr(our, criterion), goal.limit, "", GAP_TIES[criterion])
    if goal.slow_peer == SENSEI:
        yield at_least(f"{name}: spouse consistency", our.consistency, CONSISTENCY, "")
    else:
        yield at_most(f"{name}: worst seed's gap", _worst(our_seeds, criterion), goal.limit + MOST_OVER_LIMIT, "")
    yield at_least(f"{name}: speed over {goal.slow_peer}", _typical(slow_seeds).seconds / our.seconds, SPEED)


def run(quick: bool) -> Iterator[Table]:
    free = {
        f"`{GOALS[0].config}` without its constraint": _ours(GOALS[0].config, **{"model.constraint": None}),
        "Gradient boosting": _peer(boosting.unconstrained, SEEDS),
    }
    yield _table("No constraint", _scores(free, quick), "independence")
    judged = []
    for goal in GOALS:
        name = f"`{goal.config}`"
        scores = _scores({name: _ours(goal.config), **_peers(goal, quick)}, quick)
        title = f"{goal.criterion.capitalize()} within {goal.limit}" + ", spouses alike" * (goal.slow_peer == SENSEI)
        yield _table(title, scores, goal.criterion, goal.limit)
        judged += _targets(goal, scores[name], scores[goal.slow_peer])
    yield targets(
        judged,
        f"Means over seeds on {'validation rows' if quick else 'the official test split'}, with sex not an input. "
        f"Within {ACCURACY_TIE} in accuracy or {GAP_TIES['separation']} in the separation gap is a tie. Spouse "
        "consistency is the share of rows with the same decision as Husband and as Wife. Seconds are the median of "
        "whole fits, without imports, encoding the rows, choosing a peer's settings, or a report. Boosting is "
        "scikit-learn's histogram model with its own handling of categories. Nothing is chosen on test rows: "
        "validation rows give fairret's strength and epoch, `ExponentiatedGradient`'s bound, and the thresholds of "
        "oxonfair and `ThresholdOptimizer`. Plain boosting, `ExponentiatedGradient` and `SenSeI` then train on those "
        "rows too. The last two are slow, so they have one seed. `SenSeI` has its Adult example's settings.",
    )
