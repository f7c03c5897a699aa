"""The palette and the look of every chart, and a chart as SVG that can sit inside a page."""

import io
import re
import warnings
from collections.abc import Callable

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: The first six are Okabe and Ito's, which readers with colour blindness can tell apart.
PALETTE = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#6a4c9c", "#8c5a3c", "#8f9a1e", "#a3123a"),
)
INK, MUTED, GREY, FAINT = "#1c2430", "#5d6878", "#98a2b0", "#c3cad4"

_STYLE = {
    # Text stays text, so that the browser finds a font for any script.
    "svg.fonttype": "none",
    # Without a fixed salt, ids are random and two reports of one record differ.
    "svg.hashsalt": "lightning_fair",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eceff3",
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "lines.linewidth": 1.7,
    "lines.markersize": 3.5,
}
#: Inches for the labels. Fixed, as a layout engine would draw every chart twice.
_LEFT, _BOTTOM, _TOP = 0.68, 0.5, 0.1


def chart(
    name: str, draw: Callable[[Axes], object], size: tuple[float, float] = (4.4, 3.2), right: float = 0.15
) -> Markup:
    """Draw on one pair of axes, and return them as an `<svg>` element.

    Args:
        name: Unique in the page, and of letters, digits and hyphens. It prefixes the element's ids, which
            would otherwise clash with those of other charts.
        draw: Draws on the axes.
        size: Width and height in inches.
        right: Inches left free on the right, for a legend.
    """
    width, height = size
    buffer = io.StringIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # matplotlib's own font only measures the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(figsize=size)
        figure.subplots_adjust(_LEFT / width, _BOTTOM / height, 1 - right / width, 1 - _TOP / height)
        axes = figure.subplots()
        axes.locator_params(nbins=5)
        draw(axes)
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    document = buffer.getvalue()
    # Only within tags: the text between them is the user's, and matplotlib has escaped it.
    return Markup(
        re.sub(
            r"<[^>]+>",
            lambda tag: re.sub(r' id="|href="#|url\(#', rf"\g<0>{name}-", tag[0]),
            document[document.index("<svg") :],
        )
    )
