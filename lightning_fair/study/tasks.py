"""The pieces of work that a study hands to its processes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from itertools import chain
from typing import NamedTuple, TypeVar

from lightning_fair.config import tuning
from lightning_fair.module import RobustModule
from lightning_fair.study.cohort import OWN_ARGUMENTS, can_join_a_cohort
from lightning_fair.study.plan import Trial, digest
from lightning_fair.study.runs import prepared_run
from lightning_fair.study.stacking import is_stackable

# A task's runs are in memory together, with each seed's data.
MOST_RUNS_PER_TASK = 128
MOST_SEEDS_PER_TASK = 10
# Past this, the hidden units of all leave the cache, and a step costs each more.
MOST_FITS_PER_COHORT = 6

Item = TypeVar("Item")


class Route(Enum):
    #: Runs that differ only in radius and seed train as one wider model.
    STACKED = "stacked"
    #: Runs that differ only in their decision rule share one fit, from which the others are tuned.
    TUNED = "tuned"
    #: As that, and ensembles that read the same batches train in one loop.
    COHORT = "cohort"
    #: An ordinary fit.
    ALONE = "alone"


class Task(NamedTuple):
    trials: list[Trial]
    route: Route

    @property
    def fits(self) -> float:
        """Its work, in ordinary fits. A run that is stacked or tuned counts as a tenth."""
        if self.route is Route.ALONE:
            return 1
        return (len(by_network(self.trials)) if self.route is Route.COHORT else 1) + len(self.trials) / 10


def route_of(trial: Trial) -> Route:
    try:
        run = prepared_run(trial.settings)
    # An ordinary fit meets the same mistake, and records it.
    except Exception:
        return Route.ALONE
    if is_stackable(run):
        return Route.STACKED
    # Callbacks, schedulers and subclasses can act on figures that depend on the rule.
    is_watched = trial.settings["trainer"]["callbacks"] or run.model.lr_scheduler or type(run.model) is not RobustModule
    if is_watched or run.model.steered_goals:
        return Route.ALONE
    return Route.COHORT if can_join_a_cohort(run) else Route.TUNED


def tasks_for(trials: Sequence[Trial], stack: bool, processes: int = 1) -> list[Task]:
    """The largest first, so that no process is left with a long one at the end."""
    tasks: list[Task] = []
    unstacked: dict[Route, list[Trial]] = defaultdict(list)
    for family in _grouped(trials, lambda trial: trial.family):
        route = route_of(family[0]) if stack else Route.ALONE
        if route is Route.STACKED:
            per_seed = len(family) // len({trial.labels["seed"] for trial in family})
            size = min(MOST_RUNS_PER_TASK, MOST_SEEDS_PER_TASK * per_seed)
            tasks += [Task(family[start : start + size], route) for start in range(0, len(family), size)]
        else:
            unstacked[route] += family
    tasks += [Task([trial], Route.ALONE) for trial in unstacked[Route.ALONE]]
    tasks += [Task(alike, Route.TUNED) for alike in by_network(unstacked[Route.TUNED])]
    ensembles = by_network(unstacked[Route.COHORT])
    # A process of its own gains a run more than a shared loop does, so none is left idle for the sake of one.
    most_fits = min(MOST_FITS_PER_COHORT, math.ceil(len(ensembles) / processes))
    for networks in _grouped(ensembles, lambda alike: _apart_from(alike[0], OWN_ARGUMENTS)):
        count = math.ceil(len(networks) / most_fits)
        # Dealt out in turn, so that the costly adversaries are spread evenly.
        for cohort in (networks[start::count] for start in range(count)):
            tasks.append(Task(list(chain(*cohort)), Route.COHORT if len(cohort) > 1 else Route.TUNED))
    return sorted(tasks, key=lambda task: -len(task.trials))


def _grouped(items: Iterable[Item], key: Callable[[Item], str]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _apart_from(trial: Trial, arguments: Sequence[str]) -> str:
    """Equal for runs that differ only in these arguments of the model."""
    return digest(trial.settings | {"model": trial.settings["model"]["init_args"] | dict.fromkeys(arguments)})


def by_network(trials: Iterable[Trial]) -> list[list[Trial]]:
    """Groups of runs that differ only in their decision rule."""
    return _grouped(trials, lambda trial: _apart_from(trial, tuning.RULE))
