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
from lightning_fair.networks import Architecture
from lightning_fair.networks.logits import logits_of, one_logit, predicted_class, probabilities
from lightning_fair.networks.members import member_count, member_logits, of_own_fold
from lightning_fair.networks.modes import in_eval_mode
from lightning_fair.schema import Schema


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

    def predict(self, table: Any, **options: Any) -> pd.DataFrame:
        """The table's rows with `score`, `probability` and `prediction` added. See `lightning_fair.predict`."""
        import lightning_fair

        return lightning_fair.predict(self, table, **options)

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
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any], network: nn.Module) -> "Model":
        schema = stored["schema"] and Schema.from_dict(stored["schema"])
        calibration = stored["calibration"] and Calibration(**stored["calibration"])
        return cls(
            network, schema, calibration, Rule.from_dict(stored["rule"], stored["inputs"], schema), stored["inputs"]
        )
