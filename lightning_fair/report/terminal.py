"""An audit in the terminal, within 80 columns."""

import sys
from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.console import Console
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from lightning_fair.audit.stored import Record, migrated
from lightning_fair.files import PathLike
from lightning_fair.report import wording
from lightning_fair.report.wording import number

WIDTH = 80
_MOST_GROUPS, _MOST_CLASSES = 12, 3
_COLOURS = {"met": "green", "inconclusive": "yellow", "not met": "red", "collapsed": "red", "no limit": "blue"}


def _text(value: str, style: str = "") -> Text:
    """Names come from the user's file: they are no markup or terminal codes, and may be in any script."""
    printable = "".join(letter if letter.isprintable() else " " for letter in value)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return Text(printable.encode(encoding, "backslashreplace").decode(encoding), style)


def _table(first: str, headers: list[str], rows: list[list[str]]) -> Table:
    columns = [Column(_text(header), justify="right", overflow="fold") for header in headers]
    table = Table(Column(first, overflow="fold"), *columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for row in rows:
        table.add_row(*map(_text, row))
    return table


def _shown_groups(record: Record) -> list[str]:
    """Those that set the main gaps, then the largest."""
    groups, gaps = record["groups"], record["gaps"]
    ends = {gaps[gap][end] for gap in ("independence", "separation") for end in ("lowest", "highest")}
    chosen = sorted(groups, key=lambda name: (name not in ends, -groups[name]["rows"]))[:_MOST_GROUPS]
    return [name for name in groups if name in chosen]


def _groups(record: Record) -> Table:
    shown = _shown_groups(record)
    entries = [record["groups"][name] for name in shown] + ([record["no_group"]] if record["no_group"] else [])
    columns = {"Accuracy": [entry["accuracy"] for entry in entries]}
    if record["positive"] is not None:
        rates = {"Selected": "selection_rate", "TPR": "true_positive_rate", "FPR": "false_positive_rate"}
        columns |= {header: [entry[rate] for entry in entries] for header, rate in rates.items()}
    else:
        for name in sorted(record["classes"], key=lambda c: -record["classes"][c]["labels"])[:_MOST_CLASSES]:
            columns[f"Pred. {name}"] = [entry["classes"][name]["selection_rate"] for entry in entries]
    if "auc" not in record["undefined"]:
        columns["AUC"] = [entry["auc"] for entry in entries]
    if robustness := record.get("robustness"):
        columns["Robust"] = [robustness["groups"].get(name) for name in shown] + [None]
    rows = [
        [name, f"{entry['rows']:,}", *map(number, values)]
        for name, entry, *values in zip([*shown, wording.NO_GROUP_NAME], entries, *columns.values(), strict=False)
    ]
    table = _table("Group", ["Rows", *columns], rows)
    if hidden := len(record["groups"]) - len(shown):
        table.add_row(_text(f"and {hidden} more", "dim"))
    return table


def _gaps(record: Record) -> Table:
    limits, rows = wording.limits_by_gap(record), []
    for name, title in wording.GAP_NAMES.items():
        gap, is_part = record["gaps"][name], "_" in name
        row = [
            f"  {title}" if is_part else title,
            number(gap["value"]),
            wording.span(gap),
            number(gap["ratio"]),
        ]
        if limit := limits.get(name):
            row.append(f"{limit['limit']:g}, {'within' if limit['met'] else 'not met'}")
        rows.append(row)
    return _table("Gap", ["Value", "95% interval", "Ratio", *(["Limit"] if limits else [])], rows)


def _overall(record: Record) -> Iterator[str]:
    yield f"Accuracy {number(record['accuracy'])}, balanced {number(record['balanced_accuracy'])}"
    if robustness := record.get("robustness"):
        yield f"Robust accuracy {number(robustness['accuracy'])} ({wording.attack(robustness)})"


def _details(record: Record) -> Iterator[str]:
    for entry in record.get("flips") or []:
        yield f"Flip consistency {number(entry['consistency'])} ({wording.flip(entry)})"
    if consistency := record["consistency"]:
        yield f"Consistency {number(consistency['value'])} ({wording.neighbours(consistency)})"
    for reason in dict.fromkeys(gap["reason"] for gap in record["gaps"].values() if gap["reason"]):
        yield f"A gap is {wording.UNDEFINED} because {reason}."
    yield from wording.notes(record)
    if timing := wording.timing(record):
        yield f"Median epoch time: {', '.join(timing)}"


def print_summary(record: Record, folder: PathLike | None = None) -> None:
    """Print the verdict and the main figures.

    Args:
        record: From `lightning_fair.audit`.
        folder: Where the report was saved. By default, the folder of the record's run.
    """
    record, console = migrated(record), Console()
    console.width = min(console.width, WIDTH)
    status = record["verdict"]["status"]
    title = _text(wording.STATUSES[status], "bold")
    console.print(
        Panel(_text(record["verdict"]["text"]), title=title, title_align="left", border_style=_COLOURS[status])
    )
    for line in filter(None, [wording.subject(record), ", ".join(wording.run_facts(record)), *_overall(record)]):
        console.print(_text(line))
    console.print("", _groups(record), "", _gaps(record), "")
    for line in _details(record):
        console.print(_text(line))
    if folder := folder or (record.get("run") or {}).get("folder"):
        # Unwrapped, so that the path can be copied.
        console.print(_text(f"Saved in {Path(folder)}: report.html, audit.json"), soft_wrap=True)
