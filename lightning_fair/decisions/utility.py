"""What decisions should achieve, before any limit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lightning_fair.decisions.calibration import Calibration
from lightning_fair.errors import InputError, listed, require_between, require_choice
from lightning_fair.schema import Label

THRESHOLDS = ("auto", "fixed", "shared", "per_group")
ERRORS = ("false_negative", "false_positive")


@dataclass(frozen=True)
class Utility:
    """The settings of the same names in `RobustModule`."""

    maximise: str = "accuracy"
    costs: Mapping[str, float] | None = None
    approval_rate: float | None = None
    threshold: str | float = "auto"

    def __post_init__(self) -> None:
        require_choice("maximise", self.maximise, ("accuracy", "balanced_accuracy"))
        if isinstance(self.threshold, str):
            require_choice("threshold", self.threshold, THRESHOLDS)
        for name, share in {"threshold": self.probability, "approval_rate": self.approval_rate}.items():
            if share is not None and not 0 < share < 1:
                raise InputError(f"{name} must lie between 0 and 1, not {share}.")
        if self.costs is not None and set(self.costs) != set(ERRORS):
            raise InputError(f"costs needs exactly the keys {listed(ERRORS)}, not {listed(self.costs)}.")
        for name, cost in (self.costs or {}).items():
            require_between(f"The cost of a {name}", cost, 1e-9)
        aims = self._aims()
        if aims and (self.threshold == "fixed" or self.probability is not None):
            raise InputError(
                f"threshold={self.threshold} fixes the cut-off, which {aims[0]} would move. Leave one out."
            )
        if self.costs and self.maximise != "accuracy":
            raise InputError("costs and maximise both say what decisions should achieve. Leave one out.")

    def _aims(self) -> list[str]:
        given = {"approval_rate": self.approval_rate, "costs": self.costs, "maximise": self.maximise != "accuracy"}
        return [name for name, value in given.items() if value]

    @property
    def probability(self) -> float | None:
        return None if isinstance(self.threshold, str) else self.threshold

    @property
    def moves_cut_off(self) -> bool:
        """Whether decisions differ from the network's own even with no limit."""
        return bool(self._aims()) or self.threshold not in ("auto", "fixed")

    def require_fits(self, label: Label) -> None:
        if len(label.classes) > 2 and (self.costs or self.threshold not in ("auto", "fixed")):
            setting = "costs" if self.costs else f"threshold={self.threshold}"
            raise InputError(f"{setting} needs two classes, and there are {len(label.classes)}.")
        if self.approval_rate is not None and label.favourable_id is None:
            raise InputError(
                "approval_rate needs the favourable class: set `favourable` (--data.favourable) to one of "
                f"{listed(label.classes)}."
            )

    def stakes(self, label_mass: NDArray) -> NDArray:
        """What is lost by getting a row of each label wrong."""
        if self.costs:
            return np.array([self.costs["false_positive"], self.costs["false_negative"]], dtype=float)
        if self.probability is not None:
            return np.array([self.probability, 1 - self.probability])
        if self.maximise == "balanced_accuracy":
            return label_mass.sum() / np.maximum(label_mass, 1e-9 * label_mass.sum()) / len(label_mass)
        return np.ones(len(label_mass))

    def cost(self, table: NDArray) -> float | None:
        """The mean cost per row of a count table, if errors have costs."""
        confusion = table.sum(0)
        wrong = confusion.sum(1) - confusion.diagonal()
        return float(wrong @ self.stakes(confusion.sum(1)) / confusion.sum()) if self.costs else None

    def offsets(
        self, logits: NDArray, weight: NDArray, stakes: NDArray, calibration: Calibration, favourable: int | None
    ) -> NDArray:
        """What to take off logits `[N, outputs]` for the best decisions with no limit: Bayes' rule (Elkan, 2001)."""
        log_stakes = np.log(stakes) if logits.shape[1] > 1 else np.diff(np.log(stakes))
        offsets = -(log_stakes + calibration.shifts) / calibration.scale
        if self.approval_rate is None:
            return offsets
        assert favourable is not None
        shifted = logits - offsets
        if logits.shape[1] == 1:
            return offsets + _cut(shifted[:, 0], weight, 1 - self.approval_rate if favourable else self.approval_rate)
        lead = shifted[:, favourable] - np.delete(shifted, favourable, axis=1).max(1)
        offsets[favourable] += _cut(lead, weight, 1 - self.approval_rate)
        return offsets

    def describe(self, label: Label) -> str:
        if self.approval_rate is not None:
            return f"predicts {label.favourable} for {self.approval_rate:.0%} of people"
        if self.costs:
            missed, false = (self.costs[name] for name in ERRORS)
            return f"lowers the cost, at {missed:g} for a missed {label.classes[1]} and {false:g} for a false one"
        if self.probability is not None:
            return f"predicts {label.classes[1]} from a probability of {self.probability:g}"
        return f"maximises {self.maximise.replace('_', ' ')}"


def _cut(values: NDArray, weight: NDArray, share_below: float) -> float:
    """Midway between two values, so that rounding cannot move a row."""
    distinct, position = np.unique(values, return_inverse=True)
    below = np.bincount(position, weight).cumsum()[:-1] / weight.sum()
    if not len(below):
        return float(distinct[0])
    nearest = np.abs(below - share_below).argmin()
    return float(distinct[nearest : nearest + 2].mean())
