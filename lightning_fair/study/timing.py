"""Epoch times of each adversary, from short ordinary fits that run one at a time."""

import copy
import statistics
import tempfile
from pathlib import Path
from typing import Any

from lightning_fair import specs
from lightning_fair.adversaries import PGD, TRS, RandomDirection
from lightning_fair.adversaries.derivatives.hessquik import hessian_work, hessquik_is_right
from lightning_fair.callbacks import EpochTimer
from lightning_fair.config import Settings
from lightning_fair.study.plan import BASELINE
from lightning_fair.study.runs import prepared_run, quiet_run

PAPER_ROUTE = "TRS, the paper's route"
ADVERSARIES = {
    BASELINE: None,
    "RandomDirection": RandomDirection(),
    "TRS": TRS(),
    PAPER_ROUTE: TRS(route="dense", refine_steps=0, derivatives="hessquik"),
    "PGD": PGD(),
}
# Every step of an epoch costs the same, so a few short epochs tell the time of a whole one.
SHORT_FIT = {
    "max_epochs": 4,
    "max_steps": -1,
    "max_time": "00:00:00:02",
    "limit_val_batches": 0,
    "callbacks": None,
    "logger": None,
}
MOST_BATCHES = 40
# hessQuik's Hessian holds this many numbers several times over, which is about a gigabyte.
MOST_HESSIAN_NUMBERS = 1e8


def time_epochs(settings: Settings, own_adversaries: dict[str, Any], radius: float) -> dict[str, float | None]:
    """Seconds per epoch by adversary, the study's own included. None where the paper's route cannot run."""
    run = prepared_run(settings)
    loader, network = run.datamodule.train_dataloader(), run.model.network
    paper_runs = hessquik_is_right(network) and hessian_work(network) * loader.batch_size <= MOST_HESSIAN_NUMBERS
    seconds: dict[str, float | None] = {}
    for name, adversary in (specs.describe(ADVERSARIES) | own_adversaries).items():
        if name == PAPER_ROUTE and not paper_runs:
            seconds[name] = None
            continue
        short = copy.deepcopy(settings)
        short["model"]["init_args"].update(adversary=adversary, radius=radius)
        short["trainer"].update(
            SHORT_FIT, limit_train_batches=min(len(loader), MOST_BATCHES), enable_checkpointing=False
        )
        with tempfile.TemporaryDirectory() as root:
            run = quiet_run(short, Path(root))
            run.execute()
        (timer,) = run.callbacks(EpochTimer)
        # The first epoch pays for warming up.
        speed = statistics.median(epoch["time/rows_per_second"] for epoch in timer.epochs[1:] or timer.epochs)
        seconds[name] = len(loader.sampler) / speed
    return seconds
