"""Whether a limit of 0.05 holds on new rows, at what accuracy and in what time, beside oxonfair and LinearPost."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.peers import boosting
from benchmarks.support import suite
from benchmarks.support.tables import Table, at_least, at_most, holds, targets
from benchmarks.support.timing import median_seconds, timed
from lightning_fair.assessment.frontier import frontier
from lightning_fair.callbacks import FairnessReport
from lightning_fair.constraints import GapConstraint
from lightning_fair.training.tuning import held_out_logits

LIMIT, SEEDS, CRITERIA = 0.05, (0, 1, 2), ("independence", "separation")
RELEASED_ACCURACY = 0.8125


def _runs(quick: bool) -> Iterator[dict[str, object]]:
    for task, criterion, seed in product(
        suite.LIMIT_TASKS[: 1 if quick else None], CRITERIA, SEEDS[: 1 if quick else None]
    ):
        given, new = suite.split(task, seed, quick)
        report = FairnessReport(save=False, verbose=False)
        model = suite.fit(task, given, seed, quick, [report], constraint=GapConstraint(criterion, LIMIT)).module.model
        decisions = {"ours": model.predict(new.drop(columns=[task.label, task.sensitive]))["prediction"].to_numpy()}
        if (groups := given[task.sensitive].nunique()) == 2:
            rows, new_rows = boosting.encoded(given, new, task.label, task.sensitive)
            decisions["oxonfair"] = boosting.oxonfair_rule(rows, seed, boosting.gap_metric(criterion), LIMIT)(new_rows)
        for method, selected in decisions.items():
            gap = suite.gap(criterion, selected, new[task.label], new[task.sensitive])
            is_met = method == "ours" and report.record["verdict"]["status"] == "met"
            figures = {"accuracy": (selected == new[task.label]).mean(), "gap": gap, "over": gap > LIMIT, "met": is_met}
            yield {"method": method, "task": str(task), "criterion": criterion, "groups": groups, **figures}


def _quality(quick: bool) -> Iterator[Table]:
    runs, peers = pd.DataFrame(_runs(quick)), pd.read_csv(suite.folder() / "peers.csv")
    ours, oxonfair = (runs[runs.method == method] for method in ("ours", "oxonfair"))
    rows, leads = [], []
    for (task, criterion), own in ours.groupby(["task", "criterion"], sort=False):
        rivals = peers[
            (peers.task == task) & (peers.criterion == criterion) & ~peers.method.str.startswith("lightning")
        ]
        lead = own.accuracy.mean() - suite.best_at(rivals[["gap", "accuracy"]].to_numpy(), own.gap.mean())
        leads += [lead] * int(own.groups.iloc[0] == 2)
        means = (f"{value:.4f}" for value in (own.accuracy.mean(), own.gap.mean()))
        rows.append([task, criterion, *means, int(own.over.sum()), int(own.met.sum()), f"{lead:+.4f}"])
    yield Table(
        "On new rows, with the defaults",
        ["Task", "Criterion", "Accuracy", "Gap", "Runs over the limit", "Runs that said met", "Lead at equal gap"],
        rows,
        f"Means of three seeds. A run is given {suite.GIVEN_ROWS:,} rows, and is judged on up to {suite.NEW_ROWS:,} "
        "others, without their sensitive column. The lead is over the upper concave hull of the points in "
        "`suite/peers.csv`: oxonfair and LinearPost on boosting at four limits, plain boosting, and a constant. On the "
        f"{len(oxonfair)} runs with two groups, oxonfair was over the limit in {oxonfair.over.sum()} and we were in "
        f"{ours[ours.groups == 2].over.sum()}.",
    )
    over, met, wrong = int(ours.over.sum()), int(ours.met.sum()), int((ours.met & ours.over).sum())
    yield targets(
        [
            holds("Runs over the limit", f"{over} of {len(ours)}", "at most 3", over <= 3),
            holds("Runs that said met", f"{met} of {len(ours)}", "at least half", 2 * met >= len(ours)),
            holds("Runs that said met wrongly", str(wrong), "at most 1", wrong <= 1),
            at_least("Mean accuracy", ours.accuracy.mean(), RELEASED_ACCURACY, ""),
            at_least("Mean lead, two groups", np.mean(leads), 0.005, ""),
            at_least("Least lead, two groups", min(leads), -0.002, ""),
        ],
        title="Targets: new rows",
    )


def _seconds(task: suite.Task, quick: bool) -> dict[str, float]:
    given, new = suite.split(task, 0, quick)
    fit = partial(suite.fit, task, given, 0, quick, constraint=GapConstraint(limit=LIMIT))
    rows, _ = boosting.encoded(given, new, task.label, task.sensitive)
    peer = partial(boosting.oxonfair_rule, rows, 0, boosting.gap_metric("independence"), LIMIT)
    jobs = {"plain": partial(fit, adversary=None), "default": fit}
    if given[task.sensitive].nunique() == 2:
        return median_seconds(jobs | {"oxonfair": peer}, 1 if quick else 3)
    return median_seconds(jobs, 3) | {"oxonfair": timed(peer)[1]}


class _TwentyLimits(FairnessReport):
    def on_fit_end(self, trainer, pl_module) -> None:
        pl_module.finish()
        fitter = pl_module.tuner.fitter
        logits = held_out_logits(pl_module.model, fitter.rows)
        self.seconds = timed(lambda: frontier(fitter, logits, np.linspace(0.01, 0.15, 20).tolist()))[1]


def _speed(quick: bool) -> Iterator[Table]:
    tasks = suite.LIMIT_TASKS[:1] if quick else [task for task in suite.LIMIT_TASKS if str(task) != "acs_coverage/race"]
    seconds = pd.DataFrame({str(task): _seconds(task, quick) for task in tasks}).T
    yield Table(
        f"Seconds to fit {suite.GIVEN_ROWS:,} rows under an independence limit",
        ["Task", "Ours, no adversary", "Ours, default", "oxonfair with boosting"],
        [[task, *own] for task, own in seconds.iterrows()],
        "Ours is `Trainer` and `fit` on a DataFrame, with no logger: reading the columns, training and the rule. "
        "oxonfair is handed encoded rows.",
    )
    two, four = (seconds[seconds.index.str.endswith("race") == side] for side in (False, True))
    twenty = _TwentyLimits()
    suite.fit(tasks[0], suite.split(tasks[0], 0, quick)[0], 0, quick, [twenty], constraint=GapConstraint(limit=LIMIT))
    yield targets(
        [
            at_most("Our time over oxonfair's, no adversary", two.plain.sum() / two.oxonfair.sum(), 1),
            at_most("Our time over oxonfair's, default adversary", two.default.sum() / two.oxonfair.sum(), 2),
            at_least("Speed over oxonfair, four groups", (four.oxonfair / four.default).mean(), 20),
            at_most("Twenty more limits", twenty.seconds, 1, " s"),
        ],
        title="Targets: speed",
    )


def run(quick: bool) -> Iterator[Table]:
    yield from _quality(quick)
    yield from _speed(quick)
