"""The decision boundary of a model with two features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from lightning_fair.report.drawing import MUTED, PALETTE

#: More points hide the regions, and make the page large.
MOST_POINTS = 600
_MARKERS, _OTHER_MARKER = "o^sDv", "X"
_LONGEST_NAME = 24


@dataclass(frozen=True)
class Boundary:
    """A model's decisions on a grid, with rows to plot over them. Coordinates are in the user's units."""

    columns: tuple[str, str]
    #: `[W]` and `[H]`.
    xs: NDArray
    ys: NDArray
    #: `[H, W]` class ids.
    decisions: NDArray
    #: `[n, 2]`, with class ids and group ids `[n]`.
    points: NDArray
    labels: NDArray
    groups: NDArray
    classes: Sequence[str]
    group_names: Sequence[str]


def draw_boundary(boundary: Boundary, axes: Axes, legend: bool = True) -> None:
    """Shade the regions by decision. Points take the colour of their label and the shape of their group."""
    colours = np.resize(PALETTE, len(boundary.classes))
    for decision in np.unique(boundary.decisions):
        region = (np.asarray(boundary.decisions) == decision).astype(float)
        axes.contourf(boundary.xs, boundary.ys, region, [0.5, 1.5], colors=[colours[int(decision)]], alpha=0.14)
    shown = np.random.default_rng(0).permutation(len(boundary.points))[:MOST_POINTS]
    points, labels, groups = (np.asarray(a)[shown] for a in (boundary.points, boundary.labels, boundary.groups))
    marked = np.argsort(-np.bincount(groups[groups >= 0]), kind="stable")[: len(_MARKERS)]
    shapes = [
        (boundary.group_names[group], marker, groups == group)
        for group, marker in zip(sorted(marked), _MARKERS, strict=False)
    ]
    shapes.append(("other or no group", _OTHER_MARKER, ~np.isin(groups, marked)))
    keys: list[tuple[str, Patch | Line2D]] = [
        (f"class {name}", Patch(color=colour)) for name, colour in zip(boundary.classes, PALETTE, strict=False)
    ]
    for name, marker, own in shapes:
        if own.any():
            axes.scatter(points[own, 0], points[own, 1], 17, c=colours[labels[own]], marker=marker, ec="white", lw=0.4)
            keys.append((name, Line2D([], [], color=MUTED, marker=marker, markersize=5, linestyle="")))
    axes.set(xlim=(boundary.xs[0], boundary.xs[-1]), ylim=(boundary.ys[0], boundary.ys[-1]))
    axes.set_xlabel(boundary.columns[0], parse_math=False)
    axes.set_ylabel(boundary.columns[1], parse_math=False)
    axes.grid(False)
    if legend:
        # Named afterwards, as a legend leaves out labels that start with an underscore.
        handles = [handle for _, handle in keys]
        box = axes.legend(handles, ["-"] * len(keys), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        for text, (name, _) in zip(box.get_texts(), keys, strict=True):
            short = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
            text.set(text=short, parse_math=False)
