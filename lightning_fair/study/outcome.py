"""The record of one finished run, however it was trained."""

from typing import Any

import numpy as np

from lightning_fair.assessment import Totals, assess
from lightning_fair.audit import Tally, summarise
from lightning_fair.audit.stored import plain
from lightning_fair.audit.verdict import limit_name
from lightning_fair.datamodules import BaseTabularDataModule
from lightning_fair.errors import InputError
from lightning_fair.metrics import counts
from lightning_fair.module import RobustModule
from lightning_fair.study.plan import Trial
from lightning_fair.training.loss import loss_weights
from lightning_fair.training.tuning import held_out_loaders

SPLITS = ("train", "val", "test")
#: The gaps whose group rates the results hold too.
RATE_GAPS = ("independence", "separation_y1", "separation_y0")
# Two-input models up to this size keep their weights, from which the report draws decision boundaries.
MOST_DRAWN_WEIGHTS = 20_000

Outcome = dict[str, Any]


class _Split:
    """The sums of one split. Only the test rows are attacked, as that takes most of the time."""

    def __init__(self, module: RobustModule, data: BaseTabularDataModule, name: str) -> None:
        problem, model, scope = module.problem, module.model, module.problem.scope
        self.totals, self.trained = Totals(scope), scope.new_counts()
        self.tally = Tally(scope.label, scope.grouping, levels=scope.levels)
        for batch in data.evaluation_loader(name):
            batch.x = model.as_input(batch.x)
            assessed = assess(model, batch, problem.threat if name == "test" else None, module.attack_radius)
            prediction, weight = assessed.decisions.prediction, loss_weights(batch, problem.balance)
            self.totals.add(assessed, module.row_loss(assessed.decisions.network_logits, batch.y), weight)
            self.trained.add(prediction, batch.y, batch.group, weight)
            if module.limits:
                about_rows: dict[str, Any] = {"weights": batch.weight, "levels": batch.level, "repeats": batch.repeats}
                arrays = {name: part.numpy() for name, part in about_rows.items() if part is not None}
                self.tally.add(prediction, batch.y, batch.group, **arrays)

    def merge(self, other: "_Split") -> None:
        self.totals.merge(other.totals)
        self.trained.merge(other.trained)
        self.tally.merge(other.tally)

    def figures(self, module: RobustModule, balance: str | None) -> dict[str, Any]:
        table, scope = self.totals.counts.table, self.totals.scope
        figures: dict[str, Any] = self.totals.figures(module.limits)
        figures["collapsed"] = bool(figures["collapsed"])
        if balance == "cells":
            figures["cell_balanced_accuracy"] = np.nanmean(counts.ratio(table.diagonal(0, 1, 2), table.sum(2)))
        if len(scope.label.classes) == 2:
            rates = {rate.name: counts.group_rates(table, rate)[0] for rate in map(counts.RATES.__getitem__, RATE_GAPS)}
        else:
            rates = {"accuracy": counts.accuracy(table[:, None])}
        names = scope.grouping.names
        return figures | {f"{rate}/{name}": rates[rate][at] for rate in rates for at, name in enumerate(names)}

    def verdict(self, module: RobustModule, chosen: bool) -> dict[str, Any]:
        """As the report of `fit` gives it, on the rows that the rule was chosen on, or else that of `test`."""
        if not module.limits:
            return {"status": "collapsed" if counts.collapsed(self.totals.counts.table) else "no limit", "limits": []}
        options: dict[str, Any] = {"chosen": chosen, "nearest_limit": module.tuner.nearest_limit if chosen else None}
        return summarise(self.tally, limits=module.limits, uncovered=self.totals.scope.uncovered, **options)["verdict"]


def judge(trial: Trial, model: RobustModule, data: BaseTabularDataModule, stacked: bool) -> Outcome:
    """Score a trained model on every split. An ensemble's rows are scored by the members that never saw them."""
    problem = model.problem
    figures: dict[str, Any] = {}
    outcome: Outcome = {"run": trial.id, "labels": trial.labels, "stacked": stacked, "error": None}
    splits = {name: _Split(model, data, name) for name in SPLITS}
    if len(held_out_loaders(data, model.model)) > 1:
        splits["val"].merge(splits["train"])
    for name, split in splits.items():
        if not split.totals.counts.table.any():
            continue
        figures |= {f"{name}/{figure}": value for figure, value in split.figures(model, data.balance).items()}
        # Of the last split that has rows.
        outcome["collapsed"] = figures[f"{name}/collapsed"]
        if name == "test":
            outcome |= {"test_verdict": split.verdict(model, False)["status"], "attack_radius": model.attack_radius}
        elif name == "val":
            verdict = split.verdict(model, True)
            outcome["verdict"], judged = verdict["status"], {_name(one): one for one in verdict["limits"]}
            outcome["validation"] = {"table": split.totals.counts.table, "weighted": split.trained.table}
            for part, key in {"limits": "limit", "values": "value", "kinds": "kind"}.items():
                outcome["validation"][part] = {limit: entry[key] for limit, entry in judged.items()}
    outcome["favourable"] = problem.scope.label.favourable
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


def _name(limit: dict[str, Any]) -> str:
    """A gap over all groups and rows goes by its criterion, as in a study's own `limits`."""
    is_plain = limit["kind"] == "gap" and not (limit["over"] or limit["within"])
    return limit["criterion"] if is_plain else limit_name(limit)


def failure(trial: Trial, error: Exception) -> Outcome:
    cause = error.__cause__ if isinstance(error.__cause__, InputError) else error
    message = str(cause) if isinstance(cause, InputError) else f"{type(cause).__name__}: {cause}"
    return plain({"run": trial.id, "labels": trial.labels, "error": " ".join(message.split()), "figures": {}})
