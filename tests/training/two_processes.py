"""The script that `test_distributed.py` launches. Each rank saves what it saw of several runs."""

from pathlib import Path

import torch
from pytorch_lightning import seed_everything
from torch import nn

from lightning_fair import RobustModule
from lightning_fair.adversaries import PGD
from lightning_fair.adversaries.regions import Region
from lightning_fair.callbacks import EpochTimer, FairnessReport
from lightning_fair.constraints import GapConstraint
from lightning_fair.networks import MLP, EmbeddedMLP
from tests.training.cases import loader, people, rows, rule_of, table, trainer, weights

# So tight that the multipliers are never at rest.
LIMIT = GapConstraint(limit=0.005)


def with_batch_norm():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 1))


def loaders(held_out):
    return {"fit": (loader(rows(243), 20, shuffle=True), loader(held_out, 16)), "rest": (loader(held_out, 16),)}


def datamodule(source):
    data = table(source, batch_size=20, eval_batch_size=8, balance="cells")
    return {"fit": (data,), "rest": (data,)}


#: Each case's model arguments and data. The sizes are odd, so that the ranks' shares differ.
CASES = {
    "table": lambda: (
        {"network": MLP([4]), "constraint": LIMIT, "region": Region(learn_sensitive=True), "threshold": "per_group"},
        datamodule(people(405)),
    ),
    "parquet": lambda: ({"constraint": LIMIT}, datamodule(Path("parts"))),
    "loaders": lambda: ({"constraint": LIMIT, "region": Region(learn_sensitive=True)}, loaders(rows(33, seed=1))),
    "three rows": lambda: ({"adversary": PGD(steps=2)}, loaders(rows(3, seed=1))),
    "batch norm": lambda: ({"network": with_batch_norm(), "average_weights": True}, loaders(rows(99, seed=1))),
}


def two(epochs=3, **options):
    return trainer(epochs, devices=2, strategy="ddp", **options)


def run_case(name):
    (arguments, data), report, timer = CASES[name](), FairnessReport(save=False, verbose=False), EpochTimer()
    model, running = RobustModule(**arguments, lr=0.05), two(callbacks=[report, timer])
    running.fit(model, *data["fit"])
    running.save_checkpoint(f"{name}.ckpt")
    steering = model.course.steering and model.course.steering.state_dict()
    seen = {"state": [weights(model), rule_of(model), model.problem.threat.directions, steering], "fit": report.record}
    for stage in ("validate", "test"):
        (seen[stage],) = getattr(running, stage)(model, *data["rest"], verbose=False)
    seen["rows"] = timer.epochs[0]["time/rows_per_second"] * timer.epochs[0]["time/epoch_seconds"]
    scores = torch.cat([batch["score"] for batch in running.predict(model, *data["rest"])])
    return seen | {"report": report.record, "scores": scores}


def resumed_and_whole():
    ends = []
    for epochs, start in ((4, None), (2, None), (4, "half.ckpt")):
        seed_everything(0, verbose=False)
        model, running = RobustModule(EmbeddedMLP([4], 0.3), constraint=LIMIT), two(epochs)
        running.fit(model, table(), ckpt_path=start)
        running.save_checkpoint("half.ckpt")
        ends.append(weights(model))
    return ends[0], ends[2]


if __name__ == "__main__":
    results = {}
    for case in CASES:
        # Unlike seeds, so that any agreement between the ranks is the product's doing.
        torch.manual_seed(two().global_rank)
        results[case] = run_case(case)
    results["resumed"] = resumed_and_whole()
    rank = torch.distributed.get_rank()
    torch.save(results, f"rank{rank}.pt")
    torch.distributed.barrier()
