"""The record of one finished run, however it was trained."""

from typing import Any

from lightning_fair.assessment import Totals, assess
from lightning_fair.audit.record import plain
from lightning_fair.datamodules import BaseTabularDataModule
from lightning_fair.errors import InputError
from lightning_fair.metrics import counts
from lightning_fair.module import RobustModule
from lightning_fair.study.plan import Trial
from lightning_fair.training.loss import loss_weights

SPLITS = ("train", "val", "test")
#: The gaps whose group rates the results hold too.
RATE_GAPS = ("independence", "separation_y1", "separation_y0")
# Two-input models up to this size keep their weights, from which the report draws decision boundaries.
MOST_DRAWN_WEIGHTS = 20_000

Outcome = dict[str, Any]


def judge(trial: Trial, model: RobustModule, data: Any, stacked: bool) -> Outcome:
    """Score a trained model on every split. Only the test rows are attacked, as that takes most of the time."""
    if not isinstance(data, BaseTabularDataModule):
        raise InputError("A study needs a datamodule that is built on BaseTabularDataModule.")
    problem, names = model.problem, model.problem.scope.grouping.names
    figures: dict[str, Any] = {}
    outcome: Outcome = {"run": trial.id, "labels": trial.labels, "stacked": stacked, "error": None}
    for split in SPLITS:
        totals, trained = Totals(problem.scope), problem.scope.new_counts()
        for batch in data.evaluation_loader(split):
            batch.x = model.model.as_input(batch.x)
            assessed = assess(model.model, batch, problem.threat if split == "test" else None, model.attack_radius)
            weight = loss_weights(batch, problem.balance)
            totals.add(assessed, model.row_loss(assessed.decisions.network_logits, batch.y), weight)
            trained.add(assessed.decisions.prediction, batch.y, batch.group, weight)
        if not totals.counts.table.any():
            continue
        own = totals.figures(model.limits)
        own["collapsed"] = bool(own["collapsed"])
        if split == "val":
            outcome["validation"] = {
                "table": totals.counts.table,
                "weighted": trained.table,
                "limits": {one.criterion: one.gap for one in model.limits if one.gap is not None},
            }
        if len(problem.scope.label.classes) == 2:
            for rate in (counts.RATES[gap] for gap in RATE_GAPS):
                by_group = zip(names, counts.group_rates(totals.counts.table, rate)[0], strict=True)
                own |= {f"{rate.name}/{name}": value for name, value in by_group}
        else:
            by_group = zip(names, counts.accuracy(totals.counts.table[:, None]), strict=False)
            own |= {f"accuracy/{name}": value for name, value in by_group}
        figures |= {f"{split}/{name}": value for name, value in own.items()}
        # Of the last split that has rows.
        outcome["collapsed"] = own["collapsed"]
    weights = model.state_dict()
    if (
        model.model.inputs == 2
        and not model.model.rule.proxies
        and sum(values.numel() for values in weights.values()) <= MOST_DRAWN_WEIGHTS
    ):
        outcome |= {
            "weights": {name: values.tolist() for name, values in weights.items()},
            "thresholds": [
                *(model.model.rule.offsets[0] + own for own in model.model.rule.group_offsets),
                model.model.rule.offsets[0],
            ],
        }
    return plain(outcome | {"figures": figures, "classes": problem.scope.label.classes})


def failure(trial: Trial, error: Exception) -> Outcome:
    cause = error.__cause__ if isinstance(error.__cause__, InputError) else error
    message = str(cause) if isinstance(cause, InputError) else f"{type(cause).__name__}: {cause}"
    return plain({"run": trial.id, "labels": trial.labels, "error": " ".join(message.split()), "figures": {}})
