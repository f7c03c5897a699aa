"""The pieces of work that a study hands to its processes."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lightning_fair.callbacks import FairnessReport
from lightning_fair.config import Run
from lightning_fair.config.quiet import quieten_lightning
from lightning_fair.study.outcome import Outcome, failure, judge
from lightning_fair.study.plan import Settings, Trial, as_arguments
from lightning_fair.study.stacking import Member, is_stackable, member_of, stacks_of, train_stack
from lightning_fair.study.store import Store

# A task's runs are in memory together, with each seed's data.
MOST_RUNS_PER_TASK = 128
MOST_SEEDS_PER_TASK = 10


class Task(NamedTuple):
    trials: list[Trial]
    stacked: bool


def tasks_for(trials: Sequence[Trial], stack: bool) -> list[Task]:
    """The largest first, so that no process is left with a long one at the end."""
    families = defaultdict(list)
    for trial in trials:
        families[trial.family].append(trial)
    tasks = []
    for family in families.values():
        if stack and is_stackable(family[0].settings):
            per_seed = len(family) // len({trial.labels["seed"] for trial in family})
            size = min(MOST_RUNS_PER_TASK, MOST_SEEDS_PER_TASK * per_seed)
            tasks += [Task(family[start : start + size], True) for start in range(0, len(family), size)]
        else:
            tasks += [Task([trial], False) for trial in family]
    return sorted(tasks, key=lambda task: -len(task.trials))


def quiet_run(settings: Settings, root: Path, *arguments: str) -> Run:
    """An ordinary `fit` of these settings that prints nothing and makes no report."""
    quieten_lightning()
    quiet = [f"--trainer.default_root_dir={root}", "--trainer.enable_progress_bar=false"]
    run = Run(
        [*as_arguments({name: value for name, value in settings.items() if value is not None}), *quiet, *arguments]
    )
    callbacks = run.trainer.callbacks  # type: ignore[attr-defined]
    callbacks[:] = [callback for callback in callbacks if not isinstance(callback, FairnessReport)]
    if hasattr(run.datamodule, "verbose"):
        run.datamodule.verbose = False
    return run


def perform(task: Task, store: Store, parent: int) -> list[Outcome]:
    """Train a task's runs. Each is stored as it finishes, so that a kill loses only work in progress."""
    quieten_lightning()
    if os.getpid() != parent:
        _exit_with(parent)
    members: list[Member] = []
    alone = [] if task.stacked else list(task.trials)
    for trial in task.trials if task.stacked else ():
        try:
            members.append(member_of(trial))
        except Exception:
            alone.append(trial)
    outcomes: list[Outcome] = []
    for stack in stacks_of(members):
        try:
            finished = train_stack(stack)
        # One member's NaN stops them all. Alone, each either finishes or fails with its own cause.
        except Exception:
            alone += [member.trial for member in stack]
        else:
            outcomes += map(store.save, finished)
    return outcomes + [store.save(_fit(trial, store)) for trial in alone]


def _fit(trial: Trial, store: Store) -> Outcome:
    try:
        run = quiet_run(trial.settings, store.fit_folder(trial.id))
        run.execute()
        return judge(trial, run.model, run.datamodule, stacked=False)
    except Exception as error:
        return failure(trial, error)


@cache
def _exit_with(parent: int) -> None:
    """A pool's workers would otherwise outlive a study that is killed, and race with the one that resumes it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
