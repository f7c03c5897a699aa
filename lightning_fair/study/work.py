"""Carrying out one task of a study, in whichever process it was handed to."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain

from lightning_fair.callbacks.run_folder import LastCheckpoint
from lightning_fair.config import Run
from lightning_fair.config.quiet import quiet_lightning
from lightning_fair.config.run import exit_on_signal
from lightning_fair.errors import InputError
from lightning_fair.study.cohort import Trainee, train_cohort
from lightning_fair.study.outcome import Outcome, failure, judge
from lightning_fair.study.plan import Trial
from lightning_fair.study.runs import quiet_run
from lightning_fair.study.stacking import Member, stacks_of, train_stack
from lightning_fair.study.store import Store
from lightning_fair.study.tasks import Route, Task, by_network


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
    for alike in by_network(trials):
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
