"""The pieces of work that a study hands to its processes."""

import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from functools import cache
from itertools import chain
from typing import NamedTuple, TypeVar

from lightning_fair.callbacks.run_folder import LastCheckpoint
from lightning_fair.config import Run, tuning
from lightning_fair.config.quiet import quiet_lightning
from lightning_fair.config.run import exit_on_signal
from lightning_fair.errors import InputError
from lightning_fair.module import RobustModule
from lightning_fair.study.cohort import OWN_ARGUMENTS, Trainee, can_join_a_cohort, train_cohort
from lightning_fair.study.outcome import Outcome, failure, judge
from lightning_fair.study.plan import Trial, digest
from lightning_fair.study.runs import prepared_run, quiet_run
from lightning_fair.study.stacking import Member, is_stackable, stacks_of, train_stack
from lightning_fair.study.store import Store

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
        return (len(_by_network(self.trials)) if self.route is Route.COHORT else 1) + len(self.trials) / 10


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
    tasks += [Task(alike, Route.TUNED) for alike in _by_network(unstacked[Route.TUNED])]
    ensembles = _by_network(unstacked[Route.COHORT])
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


def _by_network(trials: Iterable[Trial]) -> list[list[Trial]]:
    return _grouped(trials, lambda trial: _apart_from(trial, tuning.RULE))


def perform(task: Task, store: Store, parent: int) -> list[Outcome]:
    """Train a task's runs. Each is stored as it finishes, so that a kill loses only work in progress."""
    if os.getpid() != parent:
        _exit_with(parent)
    routes = {Route.STACKED: _stacked, Route.TUNED: _tuned, Route.COHORT: _in_cohort, Route.ALONE: _alone}
    with quiet_lightning(), exit_on_signal():
        return list(map(store.save, routes[task.route](task.trials, store)))


def _alone(trials: Sequence[Trial], store: Store) -> Iterator[Outcome]:
    for trial in trials:
        try:
            run = quiet_run(trial.settings, store.fit_folder(trial.id), shares_data=False)
            run.execute()
            yield judge(trial, run.model, run.datamodule, stacked=False)
        except Exception as error:
            yield failure(trial, error)


def _tuned(trials: Sequence[Trial], store: Store, trained: str | None = None) -> Iterator[Outcome]:
    for trial in trials:
        try:
            settings = trial.settings | {"ckpt_path": trained}
            run = quiet_run(settings, store.fit_folder(trial.id), "tune" if trained else "fit")
            trained = trained or _fit_and_save_once(run)
            if run.verb == "tune":
                run.execute()
            yield judge(trial, run.model, run.datamodule, stacked=False)
        except Exception as error:
            yield failure(trial, error)


def _fit_and_save_once(run: Run) -> str | None:
    """A study resumes from whole runs, so the checkpoints of single epochs would be written in vain."""
    saving = run.callbacks(LastCheckpoint)
    for callback in saving:
        callback.every_epoch = False
    run.execute()
    return next((callback.best_model_path for callback in saving), None)


def _in_cohort(trials: Sequence[Trial], store: Store) -> Iterator[Outcome]:
    """The first run of each network trains, and its others are tuned from that."""
    trials_of: dict[Trainee, list[Trial]] = {}
    ended: dict[Trainee, Outcome] = {}
    for alike in _by_network(trials):
        try:
            trials_of[Trainee(quiet_run(alike[0].settings, store.fit_folder(alike[0].id)))] = alike
        # An ordinary fit meets the same mistake, and records it.
        except Exception:
            yield from _tuned(alike, store)

    def store_outcome(trainee: Trainee) -> None:
        ended[trainee] = store.save(judge(trials_of[trainee][0], trainee.module, trainee.run.datamodule, stacked=True))

    try:
        if trials_of:
            train_cohort(list(trials_of), store_outcome)
    except Exception as error:
        left = (_tuned(alike, store) for trainee, alike in trials_of.items() if trainee not in ended)
        yield from _apart_after(error, chain(*left))
    for trainee, outcome in ended.items():
        yield outcome
        yield from _tuned(trials_of[trainee][1:], store, trainee.checkpoint)


def _apart_after(error: Exception, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """One run's NaN or wrong setting stops all that train with it. Apart, each finishes or fails with its own cause.

    If none fails, the fault lay in sharing, and must not be hidden.
    """
    is_explained = isinstance(error, InputError)
    for outcome in outcomes:
        is_explained |= bool(outcome["error"])
        yield outcome
    if not is_explained:
        raise error


def _stacked(trials: Sequence[Trial], store: Store) -> Iterator[Outcome]:
    members: list[Member] = []
    for trial in trials:
        try:
            same_seed = members and members[-1].trial.labels["seed"] == trial.labels["seed"]
            members.append(members[-1].with_radius_of(trial) if same_seed else Member.of(trial))
        except Exception as error:
            yield failure(trial, error)
    for stack in stacks_of(members):
        try:
            yield from train_stack(stack)
        except Exception as error:
            yield from _apart_after(error, _alone([member.trial for member in stack], store))


@cache
def _exit_with(parent: int) -> None:
    """A pool's workers would otherwise outlive a study that is killed, and race with the one that resumes it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
