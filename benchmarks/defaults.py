"""The verdict on validation rows when nothing is set but the criterion and the limit."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.support.runs import callback_of, make_run
from benchmarks.support.tables import Table
from lightning_fair.callbacks import FairnessReport
from lightning_fair.constraints import GapConstraint
from lightning_fair.datamodules import AdultDataModule

CONSTRAINTS = (GapConstraint("independence", 0.02), GapConstraint("separation", 0.03))
SAMPLES, SAMPLE_ROWS = 3, 1000


def _data_sets(folder: str, quick: bool) -> Iterator[tuple[str, str, dict[str, object]]]:
    """Each one's name, datamodule and arguments."""
    yield "Unfair2D", "Unfair2DDataModule", {}
    yield "LSAT by race", "LSATDataModule", {"sensitive": "race"}
    yield "Adult by race", "AdultDataModule", {"sensitive": "race"}
    yield "Adult by sex and race", "AdultDataModule", {"sensitive": ["sex", "race"]}
    people = AdultDataModule().load_tables().train.drop(columns="fnlwgt")
    for sample in range(1 if quick else SAMPLES):
        path = Path(folder, f"sample-{sample}.csv")
        people.sample(SAMPLE_ROWS, random_state=sample).to_csv(path, index=False)
        arguments = {"path": str(path), "label": "income", "sensitive": "sex", "positive": ">50K", "verbose": False}
        yield f"{SAMPLE_ROWS:,} rows of Adult by sex, sample {sample + 1}", "TabularDataModule", arguments


def _row(data: dict[str, object], constraint: GapConstraint, folder: str, quick: bool) -> list[object]:
    settings = {"data": data, "model.constraint": constraint, **({"trainer.max_epochs": 1} if quick else {})}
    run = make_run(None, folder, settings, report=True)
    run.execute()
    record = callback_of(run, FairnessReport).record
    status, (limit,) = record["verdict"]["status"], record["verdict"]["limits"]
    too_small = list(limit["too_small"]) if status == "not met" else []
    excused = too_small and data["class_path"] == "AdultDataModule"
    return [
        f"{constraint.criterion} within {constraint.limit}",
        "undefined" if limit["value"] is None else f"{limit['value']:.4f}",
        f"{record['accuracy']:.3f}",
        f"{record['balanced_accuracy']:.3f}",
        f"{status}; too small: {'; '.join(too_small)}" if too_small else status,
        "met" if status == "met" else "met, by naming the groups" if excused else "MISSED",
    ]


def run(quick: bool) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            [name, *_row({"class_path": kind, "init_args": arguments}, constraint, folder, quick)]
            for name, kind, arguments in _data_sets(folder, quick)
            for constraint in (CONSTRAINTS[:1] if quick else CONSTRAINTS)
        ]
    yield Table(
        "Default network, adversary and training, seed 0",
        ["Data", "Limit", "Gap", "Accuracy", "Balanced accuracy", "Verdict", "Result"],
        rows,
        "The target is to meet the limit without collapsing, or on Adult's races to say which are too small for it.",
    )
