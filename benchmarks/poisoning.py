"""What flipped training labels do to accuracy, to a gap and to the verdict, with and without an adversary."""

import tempfile
from collections import Counter
from collections.abc import Iterator

import numpy as np

from benchmarks.support.runs import callback_of, make_run
from benchmarks.support.tables import Table
from lightning_fair.callbacks import FairnessReport
from lightning_fair.constraints import GapConstraint

LIMIT, SEEDS = 0.1, 3
ATTACKS = {
    "none": {},
    "20% of all labels": {"poison": 0.2},
    "50% of women's favourable labels": {"poison": 0.5, "poison_against": "Female"},
}


def _fit(attack: dict[str, object], adversary: str, seed: int, folder: str, quick: bool) -> tuple[str, float, float]:
    """The run's own verdict, then its accuracy and gap on the clean test rows."""
    settings = {
        "seed_everything": seed,
        "data": {"class_path": "AdultDataModule", "init_args": attack | ({"train_rows": 1000} if quick else {})},
        "model.network": "EmbeddedMLP",
        "model.adversary": adversary,
        "model.constraint": GapConstraint("equal_opportunity", LIMIT),
        **({"trainer.max_epochs": 1} if quick else {}),
    }
    run = make_run(None, folder, settings, report=True)
    run.execute()
    report = callback_of(run, FairnessReport)
    status = report.record["verdict"]["status"]
    run.trainer.test(run.model, datamodule=run.datamodule, verbose=False)
    return status, report.record["accuracy"], report.record["verdict"]["limits"][0]["value"]


def run(quick: bool) -> Iterator[Table]:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, attack in ATTACKS.items():
            for adversary in ("TRS",) if quick else ("null", "TRS"):
                fits = [_fit(attack, adversary, seed, folder, quick) for seed in range(1 if quick else SEEDS)]
                statuses, accuracies, gaps = zip(*fits, strict=True)
                verdicts = ", ".join(f"{count} {status}" for status, count in Counter(statuses).items())
                figures = (f"{np.mean(values):.3f}" for values in (accuracies, gaps))
                rows.append([name, adversary.replace("null", "none"), verdicts, *figures])
    yield Table(
        f"Adult by sex, EmbeddedMLP, equal opportunity within {LIMIT}",
        ["Flipped", "Adversary", "Verdicts of the fits", "Test accuracy", "Test gap"],
        rows,
        f"Means of {SEEDS} seeds. A fit's verdict rests on its flipped labels. The test rows are clean.",
    )
