"""Writing `audit.json` and `report.html`."""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from lightning_fair.audit.stored import Record, migrated
from lightning_fair.files import PathLike, atomic_path
from lightning_fair.report import charts, wording
from lightning_fair.report.boundary import Boundary, draw_boundary
from lightning_fair.report.drawing import chart
from lightning_fair.report.pages import render


def audit_page(record: Record, boundary: Boundary | None = None) -> str:
    return render(
        "audit.html",
        record=record,
        words=wording,
        colours=charts.group_colours(record),
        score_charts=list(charts.score_charts(record)),
        attack_charts=list(charts.attack_charts(record)),
        training_charts=list(charts.training_charts(record)),
        boundary=boundary and chart("boundary", partial(draw_boundary, boundary), (6.4, 4.2), right=2.0),
    )


def write_report(
    record: Record, folder: PathLike, boundary: Boundary | None = None, inputs: Iterable[PathLike] = ()
) -> None:
    """Write `audit.json` and `report.html`. Neither takes its name until both are complete.

    Args:
        record: From `lightning_fair.audit`.
        folder: Made if it is missing.
        boundary: Plotted on the page, and kept out of `audit.json`.
        inputs: Files that must not be overwritten.
    """
    record, inputs = migrated(record), list(inputs)
    page = audit_page(record, boundary)
    with atomic_path(Path(folder, "audit.json"), inputs) as json_path:
        json_path.write_text(json.dumps(record, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        with atomic_path(Path(folder, "report.html"), inputs) as page_path:
            page_path.write_text(page, encoding="utf-8")
