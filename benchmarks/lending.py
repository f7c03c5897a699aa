"""A lender's rule on `credit`, and repairing boosting's scores, beside oxonfair."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from oxonfair import group_metrics
from sklearn.model_selection import cross_val_predict

from benchmarks.peers import boosting
from benchmarks.support import suite
from benchmarks.support.tables import Table, at_least, at_most, targets
from lightning_fair.constraints import GapConstraint

CREDIT, CUTS = suite.Task("credit", "SEX"), [25, 40]
RATIO, APPROVAL_RATE, MISSED, REFUSED = 0.8, 0.7, 5, 1
SEEDS = (0, 1, 2)


def _lending(seed: int, quick: bool) -> Iterator[dict[str, object]]:
    given, new = (table.assign(band=np.digitize(table.AGE, CUTS)) for table in suite.split(CREDIT, seed, quick))
    data = {"sensitive": ["SEX", "AGE"], "cuts": {"AGE": CUTS}, "favourable": 0}
    model = suite.fit(
        *(CREDIT, given.drop(columns="band"), seed, quick, (), data),
        constraint=[GapConstraint(ratio=RATIO, over=column) for column in ("SEX", "AGE")],
        costs={"false_negative": MISSED, "false_positive": REFUSED},
        approval_rate=APPROVAL_RATE,
    ).module.model
    rows, new_rows = boosting.encoded(given, new, CREDIT.label, "band", ["SEX", "AGE"])
    # oxonfair takes one attribute, so it gets age, the only one on which the free model is near the ratio.
    cost, approves = group_metrics.Utility([0, REFUSED, MISSED, 0], "Cost"), group_metrics.neg_pred_rate
    peer = boosting.oxonfair_rule(
        rows, seed, approves.ratio, RATIO, cost, additional_constraints=[(approves, APPROVAL_RATE, ">")]
    )
    for method, refused in {"Ours": model.predict(new)["prediction"].to_numpy(), "oxonfair": peer(new_rows)}.items():
        rates = [(1 - pd.Series(refused)).groupby(new[column].to_numpy()).mean() for column in ("SEX", "band")]
        costs = np.where(new[CREDIT.label], MISSED * (1 - refused), REFUSED * refused)
        ratios = dict(zip(("sex", "age"), (own.min() / own.max() for own in rates), strict=True))
        yield {"method": method, "approved": 1 - refused.mean(), **ratios, "cost": costs.mean()}


def _repair(task: suite.Task, criterion: str, quick: bool) -> list[object]:
    """Both sides correct the same model, whose scores on the given rows are held-out ones."""
    ours = []
    for seed in SEEDS[: 1 if quick else None]:
        given, new = suite.split(task, seed, quick)
        rows, new_rows = boosting.encoded(given, new, task.label, task.sensitive)
        booster = boosting.boosted(rows, rows.y, seed)
        held_out = cross_val_predict(booster, rows.codes, rows.y, cv=2 if quick else 5, method="predict_proba")[:, 1]
        constraint = GapConstraint(criterion, 0.05)
        fit = suite.fit(
            task, given.assign(base=held_out), seed, quick, data={"base_score": "base"}, constraint=constraint
        )
        repaired = fit.module.model.predict(new.assign(base=booster.predict_proba(new_rows.codes)[:, 1]))["prediction"]
        ours.append((suite.gap(criterion, repaired, new_rows.y, new_rows.group), (repaired == new_rows.y).mean()))
    peers = pd.read_csv(suite.folder() / "peers.csv")
    own = (
        (peers.task == str(task))
        & (peers.criterion == criterion)
        & peers.method.isin(["oxonfair", "boosting", "constant"])
    )
    gap, accuracy = np.mean(ours, axis=0)
    return [
        str(task),
        criterion,
        accuracy,
        gap,
        accuracy - suite.best_at(peers[own][["gap", "accuracy"]].to_numpy(), gap),
    ]


def run(quick: bool) -> Iterator[Table]:
    runs = pd.DataFrame(row for seed in SEEDS[: 1 if quick else None] for row in _lending(seed, quick))
    means, ours = runs.groupby("method").mean(), runs[runs.method == "Ours"]
    yield Table(
        "An approval rate of 0.70 and impact ratios of 0.8, on new rows",
        ["Method", "Approved", "Ratio by sex", "Ratio by age", "Cost per applicant"],
        [[method, *(f"{value:.4f}" for value in own)] for method, own in means.iterrows()],
        f"Over three seeds. A missed default costs {MISSED} and a wrong refusal {REFUSED}. Age is cut at 25 and 40, "
        "and neither sex nor age is an input. oxonfair stands on boosting, infers the age band, and has the same aims.",
    )
    tasks = suite.LIMIT_TASKS[:1] if quick else [task for task in suite.LIMIT_TASKS if task.sensitive != "race"]
    repairs = [_repair(task, criterion, quick) for task, criterion in product(tasks, ("independence", "separation"))]
    yield Table(
        "Boosting's scores repaired to a limit of 0.05, on new rows",
        ["Task", "Criterion", "Accuracy", "Gap", "Lead over oxonfair at equal gap"],
        [[*row[:2], *(f"{value:.4f}" for value in row[2:])] for row in repairs],
        "The base scores of the given rows come from five-fold cross-validation. The lead is over the upper concave "
        "hull of oxonfair's points in `suite/peers.csv`, plain boosting and a constant.",
    )
    yield targets(
        [
            at_most("Largest miss of the approval rate", (ours.approved - APPROVAL_RATE).abs().max(), 0.01, ""),
            at_least("Least impact ratio", ours[["sex", "age"]].min(axis=None), RATIO, ""),
            at_most("Our cost over oxonfair's", means.cost["Ours"] / means.cost["oxonfair"], 1),
            at_least("Repair: mean lead over oxonfair", np.mean([row[-1] for row in repairs]), 0, ""),
            at_least("Repair: least lead over oxonfair", min(row[-1] for row in repairs), 0, ""),
        ]
    )
