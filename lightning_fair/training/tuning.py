"""Giving a run's network its calibration and its decision rule, on rows that it has not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from numpy.typing import NDArray

from lightning_fair import specs
from lightning_fair.batch import NO_FOLD, Batch
from lightning_fair.constraints import GapConstraint
from lightning_fair.datamodules import BaseTabularDataModule
from lightning_fair.decisions import Utility
from lightning_fair.decisions.calibration import LEAST_SCALE
from lightning_fair.decisions.fitting import RuleFitter
from lightning_fair.errors import InputError
from lightning_fair.model import Model
from lightning_fair.model.references import fit_references
from lightning_fair.namespace import pl
from lightning_fair.networks.base_score import BaseScore
from lightning_fair.networks.logits import one_logit
from lightning_fair.networks.members import member_count
from lightning_fair.training.loaders import SAMPLE_ROWS, gathered, tabular_data, training_sample, validation_loader
from lightning_fair.training.problem import Problem

#: With more rows than this, the margin that a limit needs hardly shrinks any further.
MOST_ROWS = 200_000


def is_cross_fitted(model: Model) -> bool:
    """Whether every row of a table can be scored as a new one."""
    return member_count(model.network) > 1 or isinstance(model.network, BaseScore)


def held_out_loaders(data: BaseTabularDataModule, model: Model) -> list[Any]:
    """Validation rows, and training rows too if those can be scored as new ones and are needed."""
    validation = data.evaluation_loader("val")
    is_enough = len(validation.dataset) >= MOST_ROWS // 2  # type: ignore[arg-type]
    return [data.evaluation_loader("train"), validation] if is_cross_fitted(model) and not is_enough else [validation]


def held_out_logits(model: Model, rows: Batch) -> NDArray:
    """`[N, outputs]`, from the network alone."""
    bare, parts = Model(model.network), []
    for part in rows.chunks():
        x = bare.as_input(part.x)
        parts.append(bare.decide(x, fold=None if part.fold is None else part.fold.to(x.device)).logits.cpu())
    return one_logit(torch.cat(parts)).view(len(rows.y), -1).numpy()


@dataclass
class Tuner:
    """Fits again only when the weights or the aims have changed."""

    utility: Utility
    constraints: Sequence[GapConstraint]
    nearest_limit: float | None = None
    fitter: RuleFitter | None = None
    #: The weights' sums and the aims that the present rule is for.
    tuned_for: list[Any] = field(default_factory=list)

    @property
    def changes_decisions(self) -> bool:
        return self.utility.moves_cut_off or (bool(self.constraints) and self.utility.threshold != "fixed")

    def start_fit(self, trainer: pl.Trainer, model: Model, problem: Problem, is_resuming: bool) -> None:
        """Read the rows, once for a whole fit."""
        self.tuned_for = self.tuned_for if is_resuming else []
        data = tabular_data(trainer)
        loaders = held_out_loaders(data, model) if data else filter(None, [validation_loader(trainer)])
        rows = gathered(trainer, loaders, MOST_ROWS)
        if rows is None and self.changes_decisions:
            pl.utilities.rank_zero_warn(
                "With no validation data, limits are not checked, and the rule is fitted on training rows."
            )
            rows = training_sample(trainer)
        if rows is None:
            return

        if data and rows.fold is not None and len(held_out_loaders(data, model)) > 1:
            training = rows.take(rows.fold != NO_FOLD) if (rows.fold == NO_FOLD).any() else rows
        else:
            own = gathered(trainer, [data.evaluation_loader("train")], SAMPLE_ROWS) if data else None
            training = replace(own or training_sample(trainer), fold=None)
        trusts_cut_off = not isinstance(model.network, BaseScore) or model.network.holds_probabilities
        self.fitter = RuleFitter(
            *(rows, training, problem.scope, model.schema, self.utility, self.constraints),
            *(problem.balance, problem.barred_inputs, trusts_cut_off),
        )

    def state_dict(self) -> dict[str, Any]:
        return {"nearest_limit": self.nearest_limit, "tuned_for": self.tuned_for}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        self.nearest_limit, self.tuned_for, self.fitter = stored["nearest_limit"], stored["tuned_for"], None

    def untuned(self, model: Model) -> Model:
        """For a network that is about to change."""
        self.tuned_for, self.nearest_limit = [], None
        return Model(model.network, model.schema, inputs=model.inputs)

    def tuned(self, model: Model) -> Model:
        sums = [float(values.cpu().double().sum()) for values in model.network.state_dict().values()]
        state = [
            sums,
            specs.describe([self.constraints, vars(self.utility), model.schema and model.schema.label.favourable]),
        ]
        if self.fitter is None or state == self.tuned_for:
            return model
        rows = self.fitter.rows
        logits = held_out_logits(model, rows)
        if self.utility.approval_rate is not None and member_count(model.network) > 1:
            self.fitter.allow_for_averaging(logits, held_out_logits(model, replace(rows, fold=None)))
        calibration, rule, self.nearest_limit = self.fitter.fit(logits)
        if isinstance(model.network, BaseScore) and model.schema and calibration.scale <= LEAST_SCALE:
            raise InputError(
                f"The base_score {model.schema.base_score!r} does not rise with the chance of "
                f"{model.schema.label.classes[1]!r}. If it scores the other class, name that one as `positive`."
            )
        self.tuned_for = state
        model = replace(model, calibration=calibration, rule=rule)
        return replace(model, references=fit_references(model, rows))
