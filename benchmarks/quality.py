"""The default model beside gradient boosting, and what the adversary, monotone columns and a teacher do to it."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.peers import boosting
from benchmarks.support import suite
from benchmarks.support.tables import Table, at_least, at_most, targets
from lightning_fair.callbacks import FairnessReport
from lightning_fair.networks import EmbeddedMLP

SEED = 0
LATENESS = ["PAY_0", *(f"PAY_{month}" for month in range(2, 7))]
CREDIT, HMDA = suite.Task("credit", "SEX"), suite.Task("hmda", "race")


def _probability(task: suite.Task, given: pd.DataFrame, new: pd.DataFrame, quick: bool, **settings: Any) -> pd.Series:
    return suite.fit(task, given, SEED, quick, **settings).module.model.predict(new)["probability"]


def _calibration_error(stated: pd.Series, y: pd.Series) -> float:
    """Over ten bins of equal width, weighted by their rows."""
    return float((stated - y).groupby((stated * 10).astype(int)).sum().abs().sum() / len(y))


def _aucs(task: suite.Task, quick: bool) -> dict[str, float]:
    given, new = suite.split(task, SEED, quick)
    rows, new_rows = boosting.encoded(given, new, task.label, task.sensitive)
    stated = {
        "boosting": boosting.boosted(rows, rows.y, SEED).predict_proba(new_rows.codes)[:, 1],
        "plain": _probability(task, given, new, quick, adversary=None),
        "default": _probability(task, given, new, quick),
    }
    aucs = {name: roc_auc_score(new[task.label], values) for name, values in stated.items()}
    return aucs | {"calibration": _calibration_error(stated["default"], new[task.label])}


def _distillation(quick: bool) -> Table:
    """The student has few rows, where a teacher that has seen more has the most to give."""
    given, new = suite.split(CREDIT, SEED, quick)
    rows, new_rows = boosting.encoded(given, new, CREDIT.label, CREDIT.sensitive)
    few = len(given) // 10
    teacher = boosting.boosted(rows.part(slice(few, None)), rows.y[few:], SEED)
    taught = given[:few].assign(teacher=teacher.predict_proba(rows.codes[:few])[:, 1])
    stated = {
        f"The teacher: boosting on {len(given) - few:,} other rows": teacher.predict_proba(new_rows.codes)[:, 1],
        f"The default network on the labels of {few:,} rows": _probability(CREDIT, given[:few], new, quick),
        "The same on the teacher's probabilities": _probability(
            CREDIT, taught, new, quick, data={"teacher": "teacher"}
        ),
    }
    rows_shown = [[name, f"{roc_auc_score(new[CREDIT.label], values):.4f}"] for name, values in stated.items()]
    return Table("Distillation on `credit`", ["Model", "AUC on new rows"], rows_shown)


def _uncertainty(quick: bool) -> Table:
    task, shown = suite.LIMIT_TASKS[2], []
    given, _ = suite.split(task, SEED, quick)
    for rows in (len(given) // 10, len(given)):
        report = FairnessReport(save=False, verbose=False)
        suite.fit(task, given[:rows], SEED, quick, [report])
        shown += [
            [rows, name, *(f"{value:.4f}" for value in own.values())]
            for name, own in report.record["uncertainty"].items()
        ]
    return Table("Uncertainty on `acs_income`, in nats", ["Rows", "Group", "Noise", "Lack of data"], shown)


def run(quick: bool) -> Iterator[Table]:
    found = pd.DataFrame(
        {task.table: _aucs(task, quick) for task in ([HMDA, CREDIT] if quick else suite.EVERY_TABLE)}
    ).T
    yield Table(
        "AUC on new rows, with only the label and the sensitive column named",
        ["Table", "Gradient boosting", "Ours, no adversary", "Ours, default", "Our calibration error"],
        [[name, *(f"{value:.4f}" for value in own)] for name, own in found.iterrows()],
        f"Seed {SEED}, given {suite.GIVEN_ROWS:,} rows (500 of `german`). Boosting is scikit-learn's histogram model.",
    )
    given, new = suite.split(CREDIT, SEED, quick)
    monotone = _probability(
        CREDIT, given, new, quick, network=EmbeddedMLP(monotone=dict.fromkeys(LATENESS, "increasing"))
    )
    lead = found.default - found.boosting
    yield targets(
        [
            at_least("Least lead in AUC over boosting", lead.min(), -0.005, ""),
            at_least("Mean lead in AUC over boosting", lead.mean(), 0, ""),
            at_most(
                "Largest calibration error, `german` apart",
                found.calibration.drop("german", errors="ignore").max(),
                0.02,
                "",
            ),
            at_most("AUC that the adversary costs on `hmda`", found.plain["hmda"] - found.default["hmda"], 0.005, ""),
            at_most(
                "AUC that monotone lateness costs on `credit`",
                found.default["credit"] - roc_auc_score(new[CREDIT.label], monotone),
                0.003,
                "",
            ),
        ]
    )
    yield _distillation(quick)
    yield _uncertainty(quick)
