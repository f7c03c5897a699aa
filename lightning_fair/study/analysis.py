"""What a study's results say: which setting to take, and who gained or lost when a gap closed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lightning_fair.constraints import Scope
from lightning_fair.constraints.merit import merit
from lightning_fair.metrics import counts
from lightning_fair.metrics.counts import RATES
from lightning_fair.metrics.limits import Limit
from lightning_fair.schema import Label, value_key
from lightning_fair.study.outcome import RATE_GAPS, Outcome
from lightning_fair.study.plan import ADVERSARY, BASELINE, RADIUS, Plan, Trial, digest, unperturbed

# A mean rate that moves by less than this has not moved.
NOTICEABLE = 0.005


@dataclass
class Setting:
    """The finished runs that differ only in their seed."""

    adversary: str
    radius: float
    #: The values of the grid's other model arguments.
    variant: dict[str, Any]
    trials: list[Trial]
    outcomes: list[Outcome]

    def name_without(self, axis: str | None) -> str:
        """What the settings along one axis of the grid have in common."""
        shown = {name: value for name, value in self.variant.items() if value is not None and name != axis}
        values = [f"{name.rpartition('.')[2]} {value}" for name, value in shown.items()]
        name = ", ".join(["No adversary" if self.is_baseline else self.adversary, *values])
        return name if self.is_baseline or axis == RADIUS else f"{name} at radius {self.radius:g}"

    @property
    def name(self) -> str:
        return self.name_without(None)

    def position(self, axis: str) -> Any:
        """The value on an axis, or None if the axis does not apply, as an adversary's do not to the baseline."""
        if axis == RADIUS:
            return None if self.is_baseline else self.radius
        value = self.variant[axis]
        # YAML reads 1e-3 as text.
        return (
            float(value)
            if isinstance(value, str) and re.fullmatch(r"-?[0-9]+\.?[0-9]*[eE][+-]?[0-9]+", value)
            else value
        )

    def has_place_on(self, axis: str) -> bool:
        is_idle = self.is_baseline and axis.startswith((RADIUS, ADVERSARY))
        return is_idle or type(self.position(axis)) in (int, float)

    @property
    def is_baseline(self) -> bool:
        return self.adversary == BASELINE

    def values(self, figure: str) -> np.ndarray:
        """One per seed, with NaN where it is undefined."""
        return np.array([outcome["figures"].get(figure) for outcome in self.outcomes], dtype=float)

    def mean(self, figure: str) -> float:
        defined = (values := self.values(figure))[np.isfinite(values)]
        return float(defined.mean()) if len(defined) else np.nan


@dataclass
class Section:
    """The settings that were tried on one data set."""

    title: str
    settings: list[Setting]
    showcase_radius: float

    @property
    def held_out(self) -> str:
        """The last split that has rows."""
        figures = self.settings[0].outcomes[0]["figures"]
        return next(split for split in ("test", "val", "train") if f"{split}/accuracy" in figures)

    @property
    def aim(self) -> str:
        """The accuracy that training raised."""
        runs = [one.trials[0].settings for one in self.settings]
        balance = runs[0]["data"].get("init_args", {}).get("balance")
        if (
            balance == "cells"
            and np.isfinite([one.mean("train/cell_balanced_accuracy") for one in self.settings]).all()
        ):
            return "cell_balanced_accuracy"
        is_balanced = balance or all(run["model"]["init_args"].get("maximise") == "balanced_accuracy" for run in runs)
        return "balanced_accuracy" if is_balanced else "accuracy"

    def positions(self, axis: str) -> set[Any]:
        return {one.position(axis) for one in self.settings} - {None}

    def numeric_axes(self) -> list[str]:
        """The axes that have several numbers to plot against, or else the radius alone."""
        several = [axis for axis in (RADIUS, *self.settings[0].variant) if len(self.positions(axis)) > 1]
        return [axis for axis in several if all(one.has_place_on(axis) for one in self.settings)] or [RADIUS]

    def baseline_of(self, setting: Setting) -> Setting | None:
        return _baseline_among(self.settings, setting)

    def showcase(self) -> list[Setting]:
        return [one for one in self.settings if one.is_baseline or one.radius == self.showcase_radius]


def _baseline_among(settings: Sequence[Setting], setting: Setting) -> Setting | None:
    runs = {digest(unperturbed(trial.settings)) for trial in setting.trials}
    return next((one for one in settings if one.is_baseline and runs & {digest(t.settings) for t in one.trials}), None)


def sections_of(plan: Plan, outcomes: Mapping[str, Outcome]) -> Iterator[Section]:
    model_axes = [name for name in plan.axes if name not in plan.data_axes]
    found: dict[tuple[str, ...], dict[tuple[str, float], Setting]] = defaultdict(dict)
    for trial in plan.trials:
        outcome, labels = outcomes.get(trial.id), trial.labels
        if outcome and not outcome["error"]:
            new = Setting(labels["adversary"], labels["radius"], {name: labels[name] for name in model_axes}, [], [])
            setting = found[plan.data_set_of(trial)].setdefault((trial.family, labels["radius"]), new)
            setting.trials.append(trial)
            setting.outcomes.append(outcome)
    everywhere = [one for settings in found.values() for one in settings.values()]
    for (data, *details), settings in found.items():
        # Configs that differ only in their adversary or radius share one baseline, which trains once.
        if not any(one.is_baseline for one in settings.values()) and (
            shared := _baseline_among(everywhere, next(iter(settings.values())))
        ):
            settings = {(BASELINE, 0.0): shared} | settings
        is_repeated = sum(section[0] == data for section in found) > 1
        radii = sorted({one.radius for one in settings.values() if not one.is_baseline}) or [0.0]
        wanted = radii[len(radii) // 2] if plan.showcase_radius is None else plan.showcase_radius
        nearest = min(radii, key=lambda radius: abs(radius - wanted))
        yield Section(", ".join([data, *details]) if is_repeated else data, list(settings.values()), nearest)


class Recommendation(NamedTuple):
    setting: Setting
    limits: Mapping[str, float]
    #: How many of the setting's seeds collapse or miss a limit on validation rows.
    failing_seeds: int
    #: The names of the limits that are ratios.
    ratios: set[str]


def recommend(section: Section, limits: Mapping[str, float] | None) -> Recommendation | None:
    """The setting with the highest mean `objective` on validation rows. Test rows play no part."""
    candidates = [one for one in section.settings if all("validation" in outcome for outcome in one.outcomes)]
    if not candidates:
        return None
    kinds = candidates[0].outcomes[0]["validation"].get("kinds", {})
    ratios = {name for name, kind in kinds.items() if kind == "ratio"}
    if limits is None:
        first, *others = (one.outcomes[0]["validation"]["limits"] for one in candidates)
        shared = [name for name in first if all(name in other for other in others)]
        limits = {name: (max if name in ratios else min)(own[name] for own in (first, *others)) for name in shared}
    # A setting that failed on some seeds would be judged on its lucky ones.
    seeds = max(len(one.outcomes) for one in candidates)
    scored = []
    for one in (one for one in candidates if len(one.outcomes) == seeds):
        scored.append((np.array([_merit(outcome, limits, ratios) for outcome in one.outcomes]), one))
    scores, best = max(scored, key=lambda pair: round(pair[0].mean(), 9))
    return Recommendation(best, limits, int((scores < (0 if limits else -2)).sum()), ratios)


def _merit(outcome: Outcome, limits: Mapping[str, float], ratios: set[str]) -> float:
    validation, values = outcome["validation"], outcome["validation"].get("values", {})
    table = np.array(validation["table"])
    label = Label("label", tuple(outcome["classes"])).favouring(outcome.get("favourable"))
    scope = replace(Scope.numbered(len(table) - 1, table.shape[1]), label=label)
    slots, labels, predictions = np.indices(table.shape).reshape(3, -1)
    table_of = scope.new_counts().add(predictions, labels, slots, table.ravel())
    accuracy = float(counts.accuracy(np.array(validation["weighted"])))
    # A run has measured its own limits, whatever their scope. The others are gaps, which its table gives.
    comparisons = [scope.compare(Limit(name, gap)) for name, gap in limits.items() if name not in values]
    score = merit(table_of, comparisons, accuracy)
    if not (measured := limits.keys() & values.keys()) or counts.collapsed(table):
        return score
    misses = [
        1.0 if values[name] is None else (values[name] - limits[name]) * (-1 if name in ratios else 1)
        for name in measured
    ]
    return min(score if comparisons else accuracy, -max(misses) if max(misses) > 1e-12 else accuracy)


def frontier(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The `(gap, accuracy)` points that no other matches on one count and beats on the other, by rising gap."""
    best: list[tuple[float, float]] = []
    for gap, accuracy in sorted(points, key=lambda point: (point[0], -point[1])):
        if not best or accuracy > best[-1][1]:
            best.append((gap, accuracy))
    return best


class RateChange(NamedTuple):
    """One rate of every group, as means over seeds, for a baseline and for a setting."""

    rate: str
    groups: list[str]
    before: np.ndarray
    after: np.ndarray
    #: The groups that lost, if the gap closed although none gained.
    levelled_down: list[str]


def rate_changes(baseline: Setting, setting: Setting, split: str) -> Iterator[RateChange]:
    classes = setting.outcomes[0]["classes"]
    favourable = setting.trials[0].settings["report"]["favourable"]
    favourable = setting.outcomes[0].get("favourable") if favourable is None else favourable
    # Where the positive class is the bad outcome, a group gains when its rate falls.
    sign = -1 if favourable is not None and value_key(favourable) == value_key(classes[0]) else 1
    for rate in (*(RATES[gap].name for gap in RATE_GAPS), "accuracy"):
        prefix = f"{split}/{rate}/"
        keys = [key for key in setting.outcomes[0]["figures"] if key.startswith(prefix)]
        before, after = (np.array([one.mean(key) for key in keys]) for one in (baseline, setting))
        if np.isfinite(before + after).sum() < 2:
            continue
        groups, gains = (
            [key.removeprefix(prefix) for key in keys],
            (1 if rate == "accuracy" else sign) * (after - before),
        )
        closed = _spread(after) < _spread(before) - NOTICEABLE
        lost = [group for group, gain in zip(groups, gains, strict=True) if gain < -NOTICEABLE]
        yield RateChange(rate, groups, before, after, lost if closed and not (gains > NOTICEABLE).any() else [])


def _spread(rates: Sequence[float] | np.ndarray) -> float:
    return float(np.nanmax(rates) - np.nanmin(rates))
