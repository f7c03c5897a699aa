"""The one place where rows become decisions."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor, nn

from lightning_fair import specs
from lightning_fair.decisions import Calibration, Rule
from lightning_fair.errors import InputError
from lightning_fair.files import PathLike
from lightning_fair.model import checkpoints
from lightning_fair.model.scoring import Scorer
from lightning_fair.networks import Architecture
from lightning_fair.networks.logits import logits_of, one_logit, predicted_class, probabilities
from lightning_fair.networks.members import member_count, member_logits, of_own_fold
from lightning_fair.networks.modes import in_eval_mode
from lightning_fair.schema import Schema
from lightning_fair.tables import Frame, as_frame


class Decisions(NamedTuple):
    """Each is `[B]`, but with more than two classes all except `prediction` are `[B, C]`."""

    #: The network's own output, which for two classes may also be `[B, 2]`.
    network_logits: Tensor
    #: With the rule's shift taken off, so that 0 divides two classes unless each group has a threshold of its own.
    logits: Tensor
    prediction: Tensor
    #: Calibrated, if the model had held-out rows to calibrate on.
    probability: Tensor | None

    @property
    def score(self) -> Tensor:
        return probabilities(self.logits)


@dataclass(frozen=True)
class Model:
    """A schema, a network, its calibration and a decision rule. `RobustModule` makes one.

    Example:
        >>> network = nn.Linear(1, 1, bias=False)
        >>> _ = nn.init.ones_(network.weight)
        >>> Model(network, rule=Rule(offsets=(0.5,))).decide(torch.tensor([[0.2], [0.9]])).prediction
        tensor([0, 1])
    """

    network: nn.Module
    #: None for a model that was trained on plain tensors.
    schema: Schema | None = None
    calibration: Calibration | None = None
    rule: Rule = field(default_factory=Rule)
    #: The length of a row, once it is known.
    inputs: int | None = None
    #: `[classes, inputs]`: the mean of the people who just get each class, whom reasons compare a person with.
    references: Tensor | None = None

    @classmethod
    def load(cls, path: PathLike, network: nn.Module | None = None) -> "Model":
        """Open a checkpoint, on the CPU. Lightning is imported only if a subclass of yours built the network.

        Args:
            path: The checkpoint.
            network: The run's network again, if that was a ready-made module. It gets the stored weights.
        """
        checkpoint = checkpoints.read_checkpoint(path)
        stored = checkpoint[checkpoints.KEY]
        model = cls.from_dict(stored["model"], network or nn.Identity())
        if network is None and not stored["network"]["is_built_in"]:
            module: Any = specs.import_class(stored["config"]["model"]["class_path"], nn.Module)
            return module.load_from_checkpoint(path).model
        if network is None:
            architecture = specs.build(stored["network"]["architecture"], Architecture)
            # Building draws initial weights, which must not change the caller's random numbers.
            with torch.random.fork_rng(devices=[]):
                network = architecture.build(
                    model.inputs, checkpoints.outputs_for(stored["run"]["classes"]), model.schema
                )
        weights = checkpoint["state_dict"]
        prefix = "network."
        checkpoints.load_weights(
            network, {name.removeprefix(prefix): weights[name] for name in weights if name.startswith(prefix)}
        )
        return replace(model, network=network.eval())

    def predict(
        self,
        table: Frame,
        *,
        prefix: str = "",
        reasons: int = 0,
        favourable: object = None,
        allow_unlike: bool = False,
        decimal: str | None = None,
    ) -> pd.DataFrame:
        """Return the table's rows, unchanged and in order, with `score`, `prediction` and `probability` added.

        Of two classes, the figures are those of the positive one. Of more, they are those of the predicted one, and
        each class also gets its own. `unlike_training` names a row's cells of a kind that training hardly had.

        Args:
            table: A pandas, polars or Arrow frame. A DataFrame keeps its index.
            prefix: Goes before the names of the new columns, for a table that has one of them already.
            reasons: Add `reason_1` and so on: the columns that most kept a decision from being favourable.
            favourable: The class that people want, for `reasons`, if the run was not told.
            allow_unlike: Go on even if most of a column is unlike the training rows.
            decimal: "." or ",", if the table has another decimal mark than training had, and does not show it.

        Example:
            >>> from lightning_fair.schema import Grouping, Label, NumericColumn
            >>> label = Label("late", ("no", "yes"), favourable="no")
            >>> schema = Schema((NumericColumn("debt"),), label, Grouping(("sex",), ("F", "M")))
            >>> network = nn.Linear(1, 1, bias=False)
            >>> _ = nn.init.ones_(network.weight)
            >>> Model(network, schema).predict(pd.DataFrame({"debt": [-1, 2]}), reasons=1)["reason_1"].tolist()
            ['', 'debt = 2']
        """
        if (frame := as_frame(table, as_text=True)) is None:
            raise InputError("Model.predict takes a frame. For a file, call lightning_fair.predict(model, path).")
        scorer = Scorer(self, prefix, reasons, favourable, allow_unlike, decimal)
        scored, findings = scorer.score(frame.reset_index(drop=True))
        scorer.judge(findings)
        return scored.set_axis(frame.index)

    def require_schema(self) -> Schema:
        if self.schema is None:
            raise InputError(
                "This model has no column schema, as it is untrained or was trained on plain DataLoaders. "
                "Train it on a TabularDataModule, or give it tensors through Trainer.predict."
            )
        return self.schema

    def as_input(self, x: Tensor) -> Tensor:
        """Rows on the network's device, and unless they are integers, in its precision."""
        weight = next((values for values in self.network.parameters() if values.is_floating_point()), x)
        return x.to(weight.device, weight.dtype if x.is_floating_point() else x.dtype)

    def forward(self, x: Tensor, group: Tensor | None = None, fold: Tensor | None = None) -> Decisions:
        """Decide with the network in its present mode, with gradients. Export traces this.

        A row with a `fold` is decided by the members that did not train on it.
        """
        # Before the network, which may change its input in place.
        shift = self.rule.shift(x, fold)
        if fold is None or member_count(self.network) == 1:
            network_logits = logits_of(self.network, x)
        else:
            network_logits = of_own_fold(member_logits(self.network, x), fold)
        precise = one_logit(network_logits.to(torch.promote_types(network_logits.dtype, torch.float32)))
        logits = precise - shift.to(precise)
        prediction = predicted_class(logits - self.rule.cut_off(group, logits))
        return Decisions(network_logits, logits, prediction, self.calibration(precise) if self.calibration else None)

    @torch.no_grad()
    def decide(self, x: Tensor, group: Tensor | None = None, fold: Tensor | None = None) -> Decisions:
        """`forward` in eval mode and full precision, so that what is audited is what `predict` and `export` give."""
        with in_eval_mode(self.network), torch.autocast(x.device.type, enabled=False):
            decisions = self.forward(x, group, fold)
        if not decisions.logits.isfinite().all():
            raise InputError("The network gave NaN or infinite logits. Check for non-finite or extreme values.")
        return decisions

    def to_dict(self) -> dict[str, Any]:
        """Everything but the network."""
        return {
            "schema": self.schema and self.schema.to_dict(),
            "calibration": self.calibration and asdict(self.calibration),
            "rule": self.rule.to_dict(),
            "inputs": self.inputs,
            "references": self.references,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any], network: nn.Module) -> "Model":
        schema = stored["schema"] and Schema.from_dict(stored["schema"])
        calibration = stored["calibration"] and Calibration(**stored["calibration"])
        rule = Rule.from_dict(stored["rule"], stored["inputs"], schema)
        return cls(network, schema, calibration, rule, stored["inputs"], stored.get("references"))
