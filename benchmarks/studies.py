"""Whole studies, against the same runs as separate fits in one process."""

import io
import os
import random
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import yaml

from benchmarks.support.people import applicants, data_settings
from benchmarks.support.processes import COMMAND, run_python
from benchmarks.support.runs import CONFIGS
from benchmarks.support.tables import Table, at_least, at_most, targets
from benchmarks.support.timing import timed
from lightning_fair.cli import main
from lightning_fair.config import as_arguments
from lightning_fair.study.plan import Trial, plan_study
from lightning_fair.study.store import Store
from lightning_fair.study.tasks import Route, Task
from lightning_fair.study.work import perform

SAMPLED_FITS = 30
DEFAULT = "The default network on a table of 20,000 rows"
LIMITS = [0.02, 0.04, 0.06, 0.08, 0.1]


def separate_seconds(trials: list[Trial], folder: Path, sample: int) -> tuple[float, float]:
    """The time of all runs, from an even sample: as ordinary fits that a study judges, and as `fit` with its report."""
    stride = max(1, len(trials) // sample)
    chosen = trials[random.Random(0).randrange(stride) :: stride]

    def judged(trial: Trial) -> None:
        perform(Task([trial], Route.ALONE), Store(folder / "apart"), os.getpid())

    def reported(trial: Trial) -> None:
        given = {name: value for name, value in trial.settings.items() if value is not None}
        with redirect_stdout(io.StringIO()):
            assert main(["fit", *as_arguments(given), f"--trainer.default_root_dir={folder}"]) == 0

    reported(chosen[0])
    first, second = (timed(lambda fit=fit: list(map(fit, chosen)))[1] for fit in (judged, reported))
    return first * len(trials) / len(chosen), second * len(trials) / len(chosen)


def run(quick: bool) -> Iterator[Table]:
    seeds = list(range(5))
    grid = {"model.adversary": ["TRS", "RandomDirection"], "model.radius": [0.05, 0.1, 0.2, 0.4], "seed": seeds}
    rows, judged = [], []
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        applicants(1_000 if quick else 20_000).to_csv(root / "people.csv", index=False)
        table = data_settings(str(root / "people.csv"))
        mlps = [str(CONFIGS / "paper/adult.yaml"), {"model.network": "MLP"}]
        default = {"data": table, "trainer.max_epochs": 10}
        own = {
            "MLPs (64, 64) on the paper's Adult job": {"base": mlps, "grid": grid},
            DEFAULT: {"base": default, "grid": grid},
            "The same, over five limits": {"base": default, "grid": {"limit": LIMITS, "seed": seeds}},
        }
        if quick:
            own = {DEFAULT: {"base": default, "grid": {"limit": LIMITS[-2:]}, "time_epochs": False}}
        studies = {"The paper": CONFIGS / "studies" / ("quick.yaml" if quick else "paper.yaml")}
        for index, (name, study) in enumerate(own.items()):
            studies[name] = root / f"{index}.yaml"
            studies[name].write_text(yaml.safe_dump(study))
        for index, (name, config) in enumerate(studies.items()):
            trials = plan_study(config).trials
            cost = run_python(
                [*COMMAND, "study", f"--config={config}", f"--out=study{index}", f"--jobs={1 if quick else 2}"], root
            )
            apart, reported = separate_seconds(trials, root, 1 if quick else SAMPLED_FITS if index == 0 else 9)
            # The launcher sees the largest process alone, and a study is a parent and two workers.
            megabytes = 3 * cost.megabytes
            ratios = [apart / cost.seconds, reported / cost.seconds]
            rows.append([name, len(trials), cost.seconds, apart, ratios[0], reported, ratios[1], megabytes])
            if index == 0:
                judged = [
                    at_least("The paper study against separate fits", ratios[0], 20),
                    at_most("The paper study's time on two cores", cost.seconds, 180, " s"),
                    at_most("The paper study's memory", megabytes, 2000, " MB"),
                ]
            elif name == DEFAULT:
                judged.append(at_least("The default network's study against separate fits", ratios[0], 4))
                judged.append(at_least("The same against separate fits with their reports", ratios[1], 4))
    columns = [
        "Study",
        "Runs",
        "Study, s",
        "Separate fits, s",
        "Ratio",
        "With reports, s",
        "Ratio",
        "Memory at most, MB",
    ]
    note = (
        "A study is the whole command on two cores, with start-up, epoch timing and report. Separate fits are sampled, "
        "and pay for no start-up."
    )
    yield Table("Studies", columns, rows, note)
    yield targets(judged)
