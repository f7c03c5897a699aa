"""The line charts of an audit, drawn from its record."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lightning_fair.audit.stored import Record
from lightning_fair.audit.verdict import limit_name
from lightning_fair.metrics.counts import CRITERIA
from lightning_fair.report.drawing import GREY, INK, PALETTE, chart
from lightning_fair.report.selection import PAGE_GROUPS, shown_groups
from lightning_fair.report.wording import group_title

#: Lines with more points than this go without markers.
_MOST_MARKERS = 25


class Line(NamedTuple):
    name: str
    colour: str
    xs: Sequence[float]
    ys: Sequence[float | None]


class Chart(NamedTuple):
    """A chart with its legend, which the page sets as HTML so that names of any length can wrap."""

    title: str
    caption: str
    svg: Markup
    #: Names with their colours.
    legend: list[tuple[str, str]]


def group_colours(record: Record) -> dict[str, str]:
    """Of the groups on the page, those that matter most get a colour each, and the rest are grey."""
    colours = dict(zip(shown_groups(record, len(PALETTE)), PALETTE, strict=False))
    return {name: colours.get(name, GREY) for name in shown_groups(record, PAGE_GROUPS)}


def _line_chart(
    title: str, caption: str, lines: list[Line], diagonal: bool = False, **settings: Any
) -> Iterator[Chart]:
    """Yield the chart, unless it has nothing to show."""
    lines = [line for line in lines if any(y is not None for y in line.ys)]
    named, grey = ([line for line in lines if (line.colour == GREY) == flag] for flag in (False, True))

    def draw(axes: Axes) -> None:
        if diagonal:
            axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
        for line in grey:
            axes.plot(line.xs, np.array(line.ys, dtype=float), color=GREY, linewidth=0.6, alpha=0.5)
        for line in named:
            marker = "o" if len(line.xs) <= _MOST_MARKERS else ""
            axes.plot(line.xs, np.array(line.ys, dtype=float), color=line.colour, marker=marker, clip_on=False)
        if settings["xlabel"] == "Epoch":
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.set(**settings)

    if lines:
        height = 3.4 if diagonal else 2.4
        legend = [(line.name, line.colour) for line in named]
        legend += [(f"{len(grey)} more", GREY)] if grey else []
        yield Chart(title, caption, chart(title.lower().replace(" ", "-"), draw, (4.4, height)), legend)


def score_charts(record: Record) -> Iterator[Chart]:
    groups = [(group_title(record, name), c, record["groups"][name]) for name, c in group_colours(record).items()]
    two_classes = record["positive"] is not None
    square: dict[str, Any] = {"diagonal": True, "xlim": (0, 1), "ylim": (0, 1)}
    yield from _line_chart(
        "ROC curves",
        "How well the scores rank each group's rows. The dashed line is chance."
        + ("" if two_classes else " Each curve is the mean over classes."),
        [
            Line(name, colour, np.linspace(0, 1, len(group["roc"])).tolist(), group["roc"])
            for name, colour, group in groups
            if group["roc"]
        ],
        xlabel="False positive rate",
        ylabel="True positive rate",
        **square,
    )
    yield from _line_chart(
        "Calibration",
        "On the dashed line a score means what it says. Bins with few rows are left out.",
        [
            Line(name, colour, bins["predicted"], bins["observed"])
            for name, colour, group in groups
            if (bins := group["calibration"])
        ],
        xlabel="Predicted probability" if two_classes else "Probability of the likeliest class",
        ylabel="Share with a positive label" if two_classes else "Share that is right",
        **square,
    )


def attack_charts(record: Record) -> Iterator[Chart]:
    robustness = record.get("robustness") or {}
    if curve := robustness.get("curve"):
        colours, radii = group_colours(record), curve["radii"]
        lines = [
            Line(group_title(record, n), colours[n], radii, ys) for n, ys in curve["groups"].items() if n in colours
        ]
        yield from _line_chart(
            "Accuracy under attack",
            f"The share of {curve['rows']:,} rows that stay right when each may move by up to the radius.",
            [*lines, Line("All rows", INK, radii, curve["accuracy"])],
            xlabel="Radius",
            ylabel="Accuracy",
            ylim=(0, 1),
        )


def _frontier_chart(name: str, points: list[Record], free: Record | None) -> Chart:
    keys = ("limit", "accuracy", "accuracy_low", "accuracy_high")
    limits, accuracy, low, high = np.array([[point[key] for point in points] for key in keys], dtype=float)
    shipped = np.array([point["chosen"] for point in points], dtype=bool)

    def draw(axes: Axes) -> None:
        axes.vlines(limits, low, high, color=PALETTE[0], alpha=0.3, linewidth=4)
        axes.plot(limits, accuracy, color=PALETTE[0], marker="o")
        axes.plot(limits[shipped], accuracy[shipped], color=PALETTE[1], marker="o", markersize=8, linestyle="")
        if free:
            axes.axhline(free["accuracy"], color=GREY, linestyle="--", linewidth=1)
        axes.set(xlabel=f"Limit on the {name}", ylabel="Accuracy")

    legend = [("Under the limit", PALETTE[0]), *[("Shipped", PALETTE[1])] * int(shipped.any())]
    legend += [("No limit", GREY)] if free else []
    svg = chart(f"frontier-{name.replace(' ', '-')}", draw, (4.4, 2.8))
    return Chart("Accuracy against the limit", "Each bar is the 95% interval of the accuracy.", svg, legend)


def frontier_charts(record: Record) -> Iterator[Chart]:
    points = record.get("frontier") or []
    free = next((point for point in points if point["limit"] is None), None)
    by_name: dict[str, list[Record]] = {}
    for point in sorted((point for point in points if point["limit"] is not None), key=lambda point: point["limit"]):
        by_name.setdefault(limit_name({key: point[key] for key in ("criterion", "kind")}), []).append(point)
    return (_frontier_chart(name, own, free) for name, own in by_name.items())


def training_charts(record: Record) -> Iterator[Chart]:
    def over_epochs(title: str, caption: str, keys: Mapping[str, str], **settings: Any) -> Iterator[Chart]:
        lines = []
        for (name, key), colour in zip(keys.items(), PALETTE, strict=False):
            epochs = [epoch for epoch in record.get("history") or [] if epoch.get(key) is not None]
            lines.append(Line(name, colour, [e["epoch"] for e in epochs], [e[key] for e in epochs]))
        return _line_chart(title, caption, lines, xlabel="Epoch", **settings)

    for figure in ("loss", "accuracy"):
        splits = {"Training": f"train/{figure}", "Validation": f"val/{figure}"}
        yield from over_epochs(figure.capitalize(), "", splits, ylabel=figure.capitalize())
    gaps = {name.capitalize(): f"val/{name}" for name in CRITERIA}
    yield from over_epochs("Validation gaps", "", gaps, ylabel="Gap", ylim=(0, None))
    yield from over_epochs("Epoch time", "", {"Epoch": "time/epoch_seconds"}, ylabel="Seconds", ylim=(0, None))
