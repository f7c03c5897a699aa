"""The charts of a study's report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from matplotlib.axes import Axes

from lightning_fair.assessment.boundary import boundary_of
from lightning_fair.decisions import Rule
from lightning_fair.report import draw_boundary
from lightning_fair.report.charts import Chart
from lightning_fair.report.drawing import GREY, INK, PALETTE, chart
from lightning_fair.study.analysis import Section, Setting, frontier
from lightning_fair.study.plan import RADIUS
from lightning_fair.study.runs import prepared_run

FIGURES = {
    "accuracy": "Accuracy",
    "independence": "Independence gap",
    "separation": "Separation gap",
    "sufficiency": "Sufficiency gap",
}
AIMS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "cell_balanced_accuracy": "Accuracy with cells balanced",
}
BARS = {
    "independence": "Ind.",
    "separation_y0": "Sep.\ny = 0",
    "separation_y1": "Sep.\ny = 1",
    "sufficiency_yhat0": "Suff.\nŷ = 0",
    "sufficiency_yhat1": "Suff.\nŷ = 1",
}
# With more classes, the bars of the first two alone would hide the others' gaps.
WHOLE_BARS = {"independence": "Ind.", "separation": "Sep.", "sufficiency": "Suff."}
SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test"}
BAND = (10, 90)
MOST_SIDE_BY_SIDE = 6
BOUNDARY_POINTS = 300
#: Values that span this factor, as learning rates do, get a logarithmic axis.
LOGARITHMIC_SPAN = 100


class Charts:
    """Charts of one section, in which settings that differ only along `axis` share a colour."""

    def __init__(self, section: Section, prefix: str, axis: str = RADIUS) -> None:
        self._section, self._prefix, self._axis, self._count = section, prefix, axis, 0
        self._series: dict[str, list[Setting]] = defaultdict(list)
        for setting in sorted(section.settings, key=lambda one: (not one.is_baseline, one.position(axis) or 0)):
            self._series[setting.name_without(axis)].append(setting)
        colours = (INK, *PALETTE, *[GREY] * len(self._series))
        self._colours = dict(zip(self._series, colours, strict=False))
        self._splits = list(dict.fromkeys(["train", section.held_out]))

    def curves(self) -> Iterator[Chart]:
        for figure, title in FIGURES.items():
            for split in self._splits:
                yield self._chart(f"{title}, {SPLIT_NAMES[split]} rows", partial(self._draw_curves, split, figure))

    def frontiers(self) -> Iterator[Chart]:
        for gap in ("independence", "separation"):
            yield self._chart(f"{AIMS[self._section.aim]} against the {gap} gap", partial(self._draw_frontier, gap))

    def bars(self) -> Iterator[Chart]:
        shown = self._section.showcase()[:MOST_SIDE_BY_SIDE]
        for split in self._splits:
            yield self._chart(f"Gaps on {SPLIT_NAMES[split]} rows", partial(self._draw_bars, split, shown), shown)

    def boundaries(self) -> Iterator[Chart]:
        for setting in self._section.showcase()[:MOST_SIDE_BY_SIDE]:
            trial, outcome = setting.trials[0], setting.outcomes[0]
            if "weights" not in outcome:
                continue
            run = prepared_run(trial.settings)
            model, data = run.model, run.datamodule
            model.load_state_dict({name: torch.tensor(values) for name, values in outcome["weights"].items()})
            *by_group, shared = outcome["thresholds"]
            rule = Rule((shared,), tuple(own - shared for own in by_group) * any(own != shared for own in by_group))
            if boundary := boundary_of(
                replace(model.model, rule=rule), model.problem.scope, *data.training_sample(BOUNDARY_POINTS)
            ):
                caption = f"Seed {trial.labels['seed']}." + (" This run collapsed." if outcome["collapsed"] else "")
                svg = chart(self._next_name(), partial(draw_boundary, boundary), (4.4, 2.9), right=1.25)
                yield Chart(setting.name, caption, svg, [])

    def _next_name(self) -> str:
        self._count += 1
        return f"{self._prefix}-{self._count}"

    def _colour(self, setting: Setting) -> str:
        return self._colours[setting.name_without(self._axis)]

    def _chart(self, title: str, draw: partial[None], shown: Sequence[Setting] | None = None) -> Chart:
        names = self._series if shown is None else [setting.name_without(self._axis) for setting in shown]
        legend = [(name, self._colours[name]) for name in names if self._colours[name] != GREY]
        return Chart(title, "", chart(self._next_name(), draw, (4.4, 2.5)), legend)

    def _draw_curves(self, split: str, figure: str, axes: Axes) -> None:
        key, axis = f"{split}/{figure}", self._axis
        positions = sorted(self._section.positions(axis)) or [0.0]
        # With one value there is no span for the baseline to run along.
        span = [positions[0], positions[-1]] if len(positions) > 1 else [0.0, 2 * positions[0] or 1.0]
        for index, (name, settings) in enumerate(self._series.items()):
            colour, flat = self._colours[name], settings[0].position(axis) is None
            xs, drawn = (span, settings * 2) if flat else ([one.position(axis) for one in settings], settings)
            low, high = np.array([_band(one.values(key)) for one in drawn]).T
            axes.fill_between(xs, low, high, color=colour, alpha=0.1, linewidth=3 if len(xs) == 1 else 0)
            # Exact adversaries give the same curve, and dashes let the one beneath show.
            style = "--" if flat else ("-", (0, (3, 2)), "-.")[(index - 1) % 3]
            axes.plot(xs, [one.mean(key) for one in drawn], color=colour, linestyle=style, marker="" if flat else "o")
            for x, one in zip(xs, settings, strict=False):
                fallen = one.values(key)[one.values(f"{split}/collapsed") == 1]
                axes.plot([x] * len(fallen), fallen, "x", color=colour, markersize=5)
        if 0 < span[0] * LOGARITHMIC_SPAN <= span[1]:
            # With limits of its own, since a figure that is undefined throughout leaves no data to take them from.
            axes.set(xlim=(span[0] / 1.25, span[1] * 1.25), xscale="log")
            # The default labels are mathematical text, which is not parsed here.
            axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xlabel(axis_title(axis).capitalize())

    def _draw_frontier(self, gap: str, axes: Axes) -> None:
        split, sound = self._section.held_out, []
        for setting in self._section.settings:
            point = (setting.mean(f"{split}/{gap}"), setting.mean(f"{split}/{self._section.aim}"))
            collapses = setting.mean(f"{split}/collapsed") > 0
            marker = "x" if collapses else "D" if setting.is_baseline else "o"
            axes.plot(*point, marker, color=self._colour(setting), markersize=5, alpha=0.8)
            sound += [point] if not collapses and np.isfinite(point).all() else []
        best = frontier(sound)
        axes.step([x for x, _ in best], [y for _, y in best], where="post", color=GREY, linewidth=1, zorder=1)
        axes.set(xlabel=FIGURES[gap], ylabel=AIMS[self._section.aim])

    def _draw_bars(self, split: str, shown: Sequence[Setting], axes: Axes) -> None:
        width, bars = 0.8 / len(shown), BARS if len(shown[0].outcomes[0]["classes"]) == 2 else WHOLE_BARS
        for index, setting in enumerate(shown):
            xs = np.arange(len(bars)) - 0.4 + width * (index + 0.5)
            axes.bar(xs, [setting.mean(f"{split}/{gap}") for gap in bars], width, color=self._colour(setting))
            axes.vlines(
                xs, *np.array([_band(setting.values(f"{split}/{gap}")) for gap in bars]).T, color=GREY, linewidth=1
            )
        axes.set_xticks(range(len(bars)), list(bars.values()))
        axes.grid(axis="x", visible=False)


def axis_title(axis: str) -> str:
    return axis.rpartition(".")[2].replace("_", " ")


def _band(values: np.ndarray) -> np.ndarray:
    defined = values[np.isfinite(values)]
    return np.percentile(defined, BAND) if len(defined) else np.full(2, np.nan)
