"""An audit in the terminal, within 80 columns."""

import sys
from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from lightning_fair.audit.stored import Record, migrated
from lightning_fair.audit.verdict import group_name
from lightning_fair.files import PathLike, join
from lightning_fair.report import wording
from lightning_fair.report.advice import next_steps
from lightning_fair.report.selection import shown_classes, shown_groups
from lightning_fair.report.wording import number

WIDTH = 80
_MOST_GROUPS, _MOST_CLASSES, _MOST_SUBGROUPS = 12, 3, 3
_COLOURS = {"met": "green", "inconclusive": "yellow", "not met": "red", "collapsed": "red", "no limit": "blue"}


def _text(value: str, style: str = "") -> Text:
    """Names come from the user's file: they are no markup or terminal codes, and may be in any script."""
    printable = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in value)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return Text(printable.encode(encoding, "backslashreplace").decode(encoding), style)


def _table(first: str, headers: list[str], rows: list[list[str]]) -> Table:
    columns = [Column(_text(header), justify="right", overflow="fold") for header in headers]
    table = Table(Column(first, overflow="fold"), *columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for row in rows:
        table.add_row(*map(_text, row))
    return table


def _groups(record: Record) -> Table:
    shown = shown_groups(record, _MOST_GROUPS)
    entries = [record["groups"][name] for name in shown] + ([record["no_group"]] if record["no_group"] else [])
    columns = {} if record["accuracy"] is None else {"Accuracy": [entry["accuracy"] for entry in entries]}
    if record["positive"] is not None:
        rates = {
            "selection_rate": f"Pred. {record['positive']}",
            "true_positive_rate": "TPR",
            "false_positive_rate": "FPR",
        }
        for rate in wording.known_rates(record, rates, record["positive"]):
            columns[rates[rate]] = [entry[rate] for entry in entries]
    for name in shown_classes(record, _MOST_CLASSES):
        columns[f"Pred. {name}"] = [entry["classes"][name]["selection_rate"] for entry in entries]
    if record["impact"]:
        columns["Impact"] = [record["impact"][-1]["groups"][name]["ratio"] for name in shown] + [None]
    if "auc" not in record["undefined"]:
        columns["AUC"] = [entry["auc"] for entry in entries]
    if robustness := record.get("robustness"):
        columns["Robust"] = [robustness["groups"].get(name) for name in shown] + [None]
    titles = [*(wording.group_title(record, name) for name in shown), wording.NO_GROUP_NAME]
    rows = [
        [title, f"{entry['rows']:,}", *map(number, values)]
        for title, entry, *values in zip(titles, entries, *columns.values(), strict=False)
    ]
    table = _table("Group", ["Rows", *columns], rows)
    if hidden := len(record["groups"]) - len(shown):
        table.add_row(_text(f"and {hidden} more", "dim"))
    return table


def _gaps(record: Record) -> Table:
    limits, with_ratios, rows = wording.limits_by_gap(record), wording.counts_the_favourable(record), []
    for name, title in wording.known_gaps(record).items():
        gap, limit = record["gaps"][name], limits.get(name)
        row = [f"  {title}" if "_" in name else title, number(gap["value"]), wording.span(limit or gap)]
        row += [number(gap["ratio"])] * with_ratios
        rows.append([*row, f"{limit['limit']:g}, {limit['status']}"] if limit else row)
    return _table("Gap", ["Value", "95% interval", *["Ratio"] * with_ratios, *["Limit"] * bool(limits)], rows)


def _overall(record: Record) -> Iterator[str | None]:
    if record["accuracy"] is not None:
        auc = "" if record["auc"] is None else f", AUC {number(record['auc'])}"
        yield f"Accuracy {number(record['accuracy'])}, balanced {number(record['balanced_accuracy'])}{auc}"
    if robustness := record.get("robustness"):
        yield f"Robust accuracy {number(robustness['accuracy'])} ({wording.attack(robustness)})"
    yield wording.price(record)


def _impact(record: Record) -> Iterator[str]:
    for table in record["impact"]:
        if (impact := table["decisions"])["value"] is not None:
            scope = {"over": table["columns"][0]} if len(table["columns"]) == 1 else {}
            lowest, highest = (group_name(record, scope, impact[end]) for end in ("lowest", "highest"))
            figure = f"{number(impact['value'])} ({wording.span(impact)})"
            yield f"Impact ratio by {' and '.join(table['columns'])}: {figure}, {lowest} against {highest}"


def _details(record: Record) -> Iterator[str | None]:
    yield from _impact(record)
    for each in (record.get("subgroups") or {}).get("found", [])[:_MOST_SUBGROUPS]:
        yield f"Wrong on {each['error']:.1%} of rows where {each['name']} ({each['others']:.1%} elsewhere)"
    for entry in record.get("flips") or []:
        yield f"Flip consistency {number(entry['consistency'])} ({wording.flip(entry)}{wording.proven(entry)})"
    if consistency := record["consistency"]:
        yield f"Consistency {number(consistency['value'])} ({wording.neighbours(consistency)})"
    yield wording.reliance(record)
    reasons = dict.fromkeys(record["gaps"][name]["reason"] for name in wording.known_gaps(record))
    for reason in filter(None, reasons):
        yield f"A gap is {wording.UNDEFINED} because {reason}."
    yield from wording.notes(record)
    if timing := wording.timing(record):
        yield f"Median epoch time: {', '.join(timing)}"
    for step in next_steps(record):
        yield f"Next: {step}"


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
    facts = [wording.subject(record), ", ".join(wording.run_facts(record)), wording.setting(record, "rule")]
    for line in filter(None, [*facts, *_overall(record)]):
        console.print(_text(line))
    console.print("", _groups(record), "", _gaps(record), "")
    for line in filter(None, _details(record)):
        console.print(_text(line))
    if folder := folder or (record.get("run") or {}).get("folder"):
        # Unwrapped, so that the path can be copied.
        console.print(_text(f"Saved in {join(folder)}: report.html, audit.json"), soft_wrap=True)
