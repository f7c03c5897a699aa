"""Running a study from start to report, or from wherever it stopped."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import joblib
import pandas as pd
from rich.console import Console

from lightning_fair.callbacks.progress import progress_display
from lightning_fair.config.quiet import quiet_lightning
from lightning_fair.environment import environment
from lightning_fair.errors import printable, require_between
from lightning_fair.files import PathLike
from lightning_fair.loading import load
from lightning_fair.namespace import NAME
from lightning_fair.study import tracking
from lightning_fair.study.analysis import Section, sections_of
from lightning_fair.study.outcome import Outcome
from lightning_fair.study.page import NOT_RECOMMENDED, write_page
from lightning_fair.study.plan import Plan, Trial
from lightning_fair.study.runs import forget_data, prepared_run
from lightning_fair.study.store import Store, results_table
from lightning_fair.study.tasks import Task, tasks_for
from lightning_fair.study.timing import time_epochs
from lightning_fair.study.work import perform

# Starting a process costs seconds, which less work than this does not win back.
LEAST_FITS_FOR_PROCESSES = 6


@quiet_lightning()
def run_study(
    config: PathLike | Mapping[str, Any],
    out: PathLike,
    *,
    jobs: int | None = None,
    stack: bool = True,
    verbose: bool = True,
) -> pd.DataFrame:
    """Train every run of a grid, and write `results.csv` and `report.html`. Finished runs in `out` are kept.

    Args:
        config: A study's YAML file, or the same as a mapping.
        out: The study's folder.
        jobs: The number of processes. By default one per core, if there is enough work.
        stack: Share training between runs, where that gives the same results.
        verbose: Show progress and a summary.

    Returns:
        The results, one row per run.
    """
    require_between("jobs", 1 if jobs is None else jobs, 1)
    store = Store(out)
    plan = store.claim(config)
    # Runs that failed get another try, since the cause may have been mended.
    outcomes = {run: outcome for run, outcome in store.outcomes().items() if not outcome["error"]}
    trials = {trial.id: trial for trial in plan.trials}

    def in_order() -> list[Outcome]:
        return [outcomes[run] for run in trials if run in outcomes]

    try:
        left = [trial for run, trial in trials.items() if run not in outcomes]
        tasks = tasks_for(left, stack, jobs or joblib.cpu_count())
        if verbose and tasks:
            _show_tables(plan)
        with progress_display(verbose) as display:
            bar = display.add_task(f"Training {_runs(len(trials))}", total=len(trials), completed=len(outcomes))
            for finished in _finished(tasks, store, jobs):
                outcomes |= {outcome["run"]: outcome for outcome in finished}
                store.write_results(in_order())
                display.advance(bar, len(finished))
            store.write_results(in_order())
            sections = list(sections_of(plan, outcomes))
            timed = display.track(sections, description="Timing epochs") if plan.time_epochs else ()
            timings = {section.title: _timings(section, store) for section in timed}
        views = write_page(store.folder, plan, sections, outcomes, timings)
    finally:
        forget_data()
    if plan.wandb is not None:
        _log_to_wandb(plan, store, outcomes)
    if verbose:
        _print_summary(views, in_order(), out)
    return results_table(in_order())


def _show_tables(plan: Plan) -> None:
    """Once for each data set, and not for each seed's split of it."""
    firsts: dict[tuple[str, ...], Trial] = {}
    for trial in plan.trials:
        firsts.setdefault(plan.data_set_of(trial), trial)
    for trial in firsts.values():
        # Each run of a table that cannot be read records the cause.
        with suppress(Exception):
            if trial.settings["data"].get("init_args", {}).get("verbose"):
                _console().print(prepared_run(trial.settings).datamodule.reading_notes())


def _finished(tasks: Sequence[Task], store: Store, jobs: int | None) -> Iterator[list[Outcome]]:
    if jobs is None:
        fits = sum(task.fits for task in tasks)
        # Another process could not import a class that the running script defines.
        in_script = any("__main__." in json.dumps(task.trials[0].settings) for task in tasks)
        jobs = 1 if fits < LEAST_FITS_FOR_PROCESSES or in_script else joblib.cpu_count()
    start_up = {"initializer": load, "initargs": (perform.__module__,)}
    pool = joblib.Parallel(max(1, min(jobs, len(tasks))), return_as="generator_unordered", batch_size=1, **start_up)
    # A worker does not see the script, from whose imports this process chose its namespace.
    with environment(LIGHTNING_FAIR_NAMESPACE=NAME):
        yield from pool(joblib.delayed(perform)(task, store, os.getpid()) for task in tasks)


def _timings(section: Section, store: Store) -> dict[str, float | None]:
    stored = store.read("timings.json") or {}
    if section.title not in stored:
        attacked = [one for one in section.settings if not one.is_baseline]
        own = {one.adversary: one.trials[0].settings["model"]["init_args"]["adversary"] for one in reversed(attacked)}
        with warnings.catch_warnings(action="ignore"):
            stored[section.title] = time_epochs(section.settings[0].trials[0].settings, own, section.showcase_radius)
        store.write("timings.json", stored)
    return stored[section.title]


def _log_to_wandb(plan: Plan, store: Store, outcomes: Mapping[str, Outcome]) -> None:
    logged = store.read("wandb.json") or []
    for trial in plan.trials:
        if trial.id not in logged:
            tracking.log_run(plan.wandb or {}, store.folder, trial, outcomes[trial.id])
            logged += [] if outcomes[trial.id]["error"] else [trial.id]
            store.write("wandb.json", logged)
    tracking.log_report(plan.wandb or {}, store.folder, results_table(outcomes.values()))


def _runs(count: int) -> str:
    return f"{count:,} run{'s' * (count != 1)}"


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def _print_summary(views: Sequence[dict[str, Any]], outcomes: Sequence[Outcome], out: PathLike) -> None:
    console = _console()
    for view in views:
        if best := view["recommended"]:
            console.print(printable(f"\n{view['title']}: {best['name']}"), style="bold")
            console.print(printable(f"  {best['why']}\n  {best['command']}"))
        else:
            console.print(f"\n{printable(view['title'])}: {NOT_RECOMMENDED}")
    errors = [outcome["error"] for outcome in outcomes if outcome["error"]]
    collapsed = sum(bool(outcome.get("collapsed")) for outcome in outcomes)
    console.print(f"\n{_runs(len(outcomes) - len(errors))} finished, of which {collapsed:,} collapsed.")
    if errors:
        console.print(f"{len(errors):,} failed, the first with: {printable(errors[0])}", style="red")
    console.print(f"Saved in {out}: results.csv, report.html")
