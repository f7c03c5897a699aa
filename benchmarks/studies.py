"""Whole studies, against the same runs as separate fits in one process."""

import os
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.support.people import applicants, data_settings
from benchmarks.support.processes import COMMAND, run_python
from benchmarks.support.runs import CONFIGS
from benchmarks.support.tables import Table, at_least, at_most, targets
from benchmarks.support.timing import timed
from lightning_fair.study.plan import Trial, plan_study
from lightning_fair.study.store import Store
from lightning_fair.study.tasks import Route, Task, perform

SAMPLED_FITS = 30


def separate_seconds(trials: list[Trial], folder: Path, sample: int) -> float:
    """The time of all runs as ordinary fits here, each judged as a study judges it, from an even sample of them."""
    stride = max(1, len(trials) // sample)
    chosen = trials[random.Random(0).randrange(stride) :: stride]
    jobs = [Task([trial], Route.ALONE) for trial in chosen]
    perform(jobs[0], Store(folder / "warm-up"), os.getpid())
    return (
        timed(lambda: [perform(job, Store(folder / "apart"), os.getpid()) for job in jobs])[1] * len(trials) / len(jobs)
    )


def run(quick: bool) -> Iterator[Table]:
    seeds = list(range(2 if quick else 5))
    grid = {"model.adversary": ["TRS", "RandomDirection"], "model.radius": [0.05, 0.1, 0.2, 0.4], "seed": seeds}
    rows, judged = [], []
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        applicants(1_000 if quick else 20_000).to_csv(root / "people.csv", index=False)
        table = data_settings(str(root / "people.csv"))
        own = {
            "MLPs (64, 64) on the paper's Adult job": [str(CONFIGS / "paper/adult.yaml"), {"model.network": "MLP"}],
            "EmbeddedMLP on a table of 20,000 rows": {
                "data": table,
                "model.network": "EmbeddedMLP",
                "trainer.max_epochs": 10,
            },
        }
        studies = {"The paper": CONFIGS / "studies" / ("quick.yaml" if quick else "paper.yaml")}
        for index, (name, base) in enumerate(own.items()):
            studies[name] = root / f"{index}.yaml"
            studies[name].write_text(yaml.safe_dump({"base": base, "grid": grid}))
        for index, (name, config) in enumerate(studies.items()):
            trials = plan_study(config).trials
            cost = run_python([*COMMAND, "study", f"--config={config}", f"--out=study{index}", "--jobs=2"], root)
            apart = separate_seconds(trials, root, 3 if quick else SAMPLED_FITS if index == 0 else 9)
            # The launcher sees the largest process alone, and a study is a parent and two workers.
            megabytes = 3 * cost.megabytes
            rows.append([name, len(trials), cost.seconds, apart, apart / cost.seconds, megabytes])
            if index == 0:
                judged = [
                    at_least("The paper study against separate fits", apart / cost.seconds, 20),
                    at_most("The paper study's time on two cores", cost.seconds, 180, " s"),
                    at_most("The paper study's memory", megabytes, 2000, " MB"),
                ]
    columns = ["Study", "Runs", "Study, s", "Separate fits, s", "Ratio", "Memory at most, MB"]
    note = (
        "A study is the whole command on two cores, with start-up, epoch timing and report. Separate fits are sampled."
    )
    yield Table("Studies", columns, rows, note)
    yield targets(judged)
