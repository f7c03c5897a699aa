"""Writing `audit.json` and `report.html`."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from lightning_fair.audit import verdict
from lightning_fair.audit.names import readable
from lightning_fair.audit.stored import Record, migrated
from lightning_fair.files import PathLike, atomic_path, join
from lightning_fair.report import charts, selection, wording
from lightning_fair.report.advice import next_steps
from lightning_fair.report.boundary import Boundary, draw_boundary
from lightning_fair.report.drawing import chart
from lightning_fair.report.pages import render
from lightning_fair.report.replacing import require_free

_MOST_INDENTED = 200


def audit_page(record: Record, boundary: Boundary | None = None) -> str:
    if boundary:
        boundary = replace(boundary, group_names=[wording.group_title(record, name) for name in boundary.group_names])
    return render(
        "audit.html",
        record=record,
        words=wording,
        verdicts=verdict,
        selection=selection,
        readable=readable,
        steps=next_steps(record),
        colours=charts.group_colours(record),
        classes=selection.shown_classes(record, selection.PAGE_CLASSES),
        score_charts=list(charts.score_charts(record)),
        frontier_charts=list(charts.frontier_charts(record)),
        attack_charts=list(charts.attack_charts(record)),
        training_charts=list(charts.training_charts(record)),
        boundary=boundary and chart("boundary", partial(draw_boundary, boundary), (6.4, 4.2), right=2.0),
    )


def write_report(
    record: Record,
    folder: PathLike,
    boundary: Boundary | None = None,
    inputs: Iterable[PathLike] = (),
    overwrite: bool = False,
) -> None:
    """Write `audit.json` and `report.html`. Neither takes its name until both are complete.

    Args:
        record: From `lightning_fair.audit`.
        folder: A path or an fsspec address. It is made if it is missing.
        boundary: Plotted on the page, and kept out of `audit.json`.
        inputs: Files that must not be overwritten.
        overwrite: Replace files of these names even if they are not those of an earlier audit.
    """
    record, inputs = migrated(record), list(inputs)
    with atomic_path(join(folder, "audit.json"), inputs) as json_path:
        # Not indented where it is large, as only then does json use its fast encoder.
        indent = 2 if len(record["groups"]) * len(record["classes"]) <= _MOST_INDENTED else None
        json_path.write_text(json.dumps(record, indent=indent, ensure_ascii=False) + "\n", "utf-8", "backslashreplace")
        with atomic_path(join(folder, "report.html"), inputs) as page_path:
            require_free(folder, for_run="run" in record, overwrite=overwrite)
            page_path.write_text(audit_page(record, boundary), "utf-8", "backslashreplace")
