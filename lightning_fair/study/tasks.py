"""The pieces of work that a study hands to its processes."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import cache
from typing import NamedTuple

from lightning_fair.callbacks.run_folder import LastCheckpoint
from lightning_fair.config import Run, tuning
from lightning_fair.config.quiet import quiet_lightning
from lightning_fair.config.run import exit_on_sigterm
from lightning_fair.errors import InputError
from lightning_fair.module import RobustModule
from lightning_fair.study.outcome import Outcome, failure, judge
from lightning_fair.study.plan import Trial, digest
from lightning_fair.study.runs import prepared_run, quiet_run
from lightning_fair.study.stacking import Member, is_stackable, stacks_of, train_stack
from lightning_fair.study.store import Store

# A task's runs are in memory together, with each seed's data.
MOST_RUNS_PER_TASK = 128
MOST_SEEDS_PER_TASK = 10


class Route(Enum):
    #: Runs that differ only in radius and seed train as one wider model.
    STACKED = "stacked"
    #: Runs that differ only in their decision rule share one fit, from which the others are tuned.
    TUNED = "tuned"
    #: An ordinary fit.
    ALONE = "alone"


class Task(NamedTuple):
    trials: list[Trial]
    route: Route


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
    return Route.ALONE if is_watched or run.model.steered_goals else Route.TUNED


def tasks_for(trials: Sequence[Trial], stack: bool) -> list[Task]:
    """The largest first, so that no process is left with a long one at the end."""
    families, one_network = defaultdict(list), defaultdict(list)
    for trial in trials:
        families[trial.family].append(trial)
    tasks = []
    for family in families.values():
        route = route_of(family[0]) if stack else Route.ALONE
        if route is Route.STACKED:
            per_seed = len(family) // len({trial.labels["seed"] for trial in family})
            size = min(MOST_RUNS_PER_TASK, MOST_SEEDS_PER_TASK * per_seed)
            tasks += [Task(family[start : start + size], route) for start in range(0, len(family), size)]
        elif route is Route.TUNED:
            for trial in family:
                model = trial.settings["model"]["init_args"] | dict.fromkeys(tuning.RULE)
                one_network[digest(trial.settings | {"model": model})].append(trial)
        else:
            tasks += [Task([trial], route) for trial in family]
    tasks += [Task(alike, Route.TUNED) for alike in one_network.values()]
    return sorted(tasks, key=lambda task: -len(task.trials))


def perform(task: Task, store: Store, parent: int) -> list[Outcome]:
    """Train a task's runs. Each is stored as it finishes, so that a kill loses only work in progress."""
    if os.getpid() != parent:
        _exit_with(parent)
    routes = {Route.STACKED: _stacked, Route.TUNED: _tuned, Route.ALONE: _alone}
    with quiet_lightning(), exit_on_sigterm():
        return list(map(store.save, routes[task.route](task.trials, store)))


def _alone(trials: Sequence[Trial], store: Store) -> Iterator[Outcome]:
    for trial in trials:
        try:
            run = quiet_run(trial.settings, store.fit_folder(trial.id), shares_data=False)
            run.execute()
            yield judge(trial, run.model, run.datamodule, stacked=False)
        except Exception as error:
            yield failure(trial, error)


def _tuned(trials: Sequence[Trial], store: Store) -> Iterator[Outcome]:
    trained = None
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


def _stacked(trials: Sequence[Trial], store: Store) -> Iterator[Outcome]:
    members = []
    for trial in trials:
        try:
            members.append(Member.of(trial))
        except Exception as error:
            yield failure(trial, error)
    for stack in stacks_of(members):
        try:
            yield from train_stack(stack)
        # One member's NaN stops them all. Alone, each either finishes or fails with its own cause.
        except InputError:
            yield from _alone([member.trial for member in stack], store)


@cache
def _exit_with(parent: int) -> None:
    """A pool's workers would otherwise outlive a study that is killed, and race with the one that resumes it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
