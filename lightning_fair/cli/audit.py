"""`lightning-fair audit`: the report for any model, from a table of its predictions or scores."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning_fair.errors import InputError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lightning-fair audit",
        description="Measure any model's group rates and fairness gaps, with 95% intervals.",
        epilog="Exit code: 1 if a limit is set and is not met or the model has collapsed; 2 for bad input.",
    )
    parser.add_argument("table", metavar="FILE", help="CSV, TSV, xlsx, Parquet, or a folder of Parquet files")

    def add(name: str, metavar: str | tuple[str, str], text: str, many: bool = False, **settings: Any) -> None:
        if many:
            # Repeating a flag adds to it, so that a second limit cannot silently replace the first.
            settings = {"nargs": "+", "action": "extend"} | settings
        parser.add_argument(f"--{name}", metavar=metavar, help=text, **settings)

    add("label", "COL", "the true labels", required=True)
    add("sensitive", "COL", "the groups; several columns give their intersections", many=True, required=True)
    add("prediction", "COL", "the predicted classes")
    add("score", "COL", "the score of the positive class, or one column for each class", many=True)
    add("threshold", "T", "with no --prediction, the lowest score that is selected (0.5)", type=float)
    add("out", "DIR", "write report.html and audit.json here; without it, only print", type=Path)
    add(
        "max_gap",
        "LIMIT",
        "a number, which bounds every gap, or CRITERION=NUMBER for independence, separation, "
        "equal_opportunity or sufficiency",
        many=True,
    )
    add("features", "COL", "columns in which the consistency score looks for neighbours", many=True)
    add("positive", "VALUE", "the class that the rates count, if two classes have no obvious order")
    add("predicted_positive", "VALUE", "the prediction that means --positive, if it is spelled differently")
    add("classes", "VALUE", "every class, in the order of the --score columns", many=True)
    add("favourable", "VALUE", "the class that people want (the positive one)")
    add("reference", "GROUP", "the group that the risk measures compare with (everyone)")
    add("cuts", "CUT", "cut points of a numeric sensitive column: 25 60, or age=25,60", many=True)
    add(
        "flip",
        ("INPUT", "VALUE=COL"),
        "flip consistency, from columns of predictions made with INPUT set to each VALUE",
        many=True,
        action="append",
    )
    add("encoding", "NAME", "the encoding of a text file (utf-8)", default="utf-8")
    add("decimal", "MARK", "'.' or ',', if the numbers do not show which marks decimals")
    add("sheet", "NAME", "the sheet of a workbook, if several have the columns")
    return parser


def _number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{flag} expects a number or NAME=NUMBER, and {text!r} is no number.") from None


def _limits(words: Sequence[str], all_criteria: Sequence[str]) -> dict[str, float]:
    """A named limit overrides a bare one, in any order."""
    limits: dict[str, float] = {}
    for name, _, number in sorted((word.rpartition("=") for word in words), key=lambda part: bool(part[0])):
        limits |= dict.fromkeys([name] if name else all_criteria, _number("--max_gap", number))
    return limits


def _cuts(words: Sequence[str], sensitive: Sequence[str]) -> dict[str, list[float]]:
    cuts: dict[str, list[float]] = {}
    for name, _, numbers in (word.rpartition("=") for word in words):
        if not name and len(sensitive) > 1:
            raise InputError("Say which sensitive column the cuts are for, as in --cuts age=25,60.")
        cuts.setdefault(name or sensitive[0], []).extend(_number("--cuts", n) for n in numbers.split(","))
    return cuts


def _flips(flags: Sequence[Sequence[str]]) -> dict[str, dict[str, str]]:
    flips: dict[str, dict[str, str]] = {}
    for name, *pairs in flags:
        if not all("=" in pair for pair in pairs):
            raise InputError("Write a flip as --flip relationship Husband=as_husband Wife=as_wife.")
        flips.setdefault(name, {}).update(pair.rpartition("=")[::2] for pair in pairs)
    return flips


def main(argv: list[str]) -> int:
    options = vars(_parser().parse_args(argv))

    # After parsing, so that --help does not wait for pandas.
    from lightning_fair import report
    from lightning_fair.audit.table import ALL_CRITERIA, audit
    from lightning_fair.audit.verdict import exit_code

    out = options.pop("out")
    options["max_gap"] = _limits(options["max_gap"] or [], ALL_CRITERIA)
    options["cuts"] = _cuts(options["cuts"] or [], options["sensitive"])
    options["flips"] = _flips(options.pop("flip") or [])
    record = audit(**options)
    if out:
        out = out.expanduser()
        report.write_report(record, out, inputs=[Path(options["table"]).expanduser()])
    report.print_summary(record, out)
    return exit_code(record)
