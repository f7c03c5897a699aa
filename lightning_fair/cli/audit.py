"""`lightning-fair audit`: the report for any model, from a table of its predictions or scores."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from lightning_fair.errors import InputError
from lightning_fair.loading import load


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lightning-fair audit",
        description="Measure any model's group rates, fairness gaps and impact ratios, with 95% intervals.",
        epilog="Exit code: 1 if a limit is set and is not met or the model has collapsed; 2 for bad input; "
        "otherwise 0, also if the verdict is inconclusive.",
    )
    parser.add_argument("table", metavar="FILE", help="CSV, TSV, xlsx, Parquet, or a folder of Parquet files")

    def add(name: str, metavar: str | tuple[str, str], text: str, many: bool = False, **settings: Any) -> None:
        if many:
            # Repeating a flag adds to it, so that a second limit cannot silently replace the first.
            settings = {"nargs": "+", "action": "extend"} | settings
        parser.add_argument(f"--{name}", metavar=metavar, help=text, **settings)

    add("label", "COL", "the true labels, if any are known; cells may be empty")
    add("sensitive", "COL", "the groups; several columns give their intersections", many=True, required=True)
    add("prediction", "COL", "the predicted classes")
    add("score", "COL", "the score of the positive class, or one column for each class", many=True)
    add("threshold", "T", "with no --prediction, the lowest score that is selected (0.5)", type=float)
    add("out", "DIR", "write report.html and audit.json here; without it, only print")
    parser.add_argument("--overwrite", action="store_true", help="replace those files even if they are no audit's")
    add("favourable", "VALUE", "the class that people want; impact ratios and risk measures need it")
    add(
        "max_gap",
        "LIMIT",
        "a number, which bounds every gap, or CRITERION=NUMBER for independence, separation, "
        "equal_opportunity or sufficiency",
        many=True,
    )
    add("min_ratio", "LIMIT", "the smallest impact ratio, such as 0.8, or CRITERION=NUMBER", many=True)
    add("over", "COL", "hold the limits for each of these sensitive columns, and not for intersections", many=True)
    add("within", "COL", "hold the limits within each value of this column, such as department")
    add("uncovered", "GROUP", "groups that are shown, but are too small to hold to a limit", many=True)
    add("weight", "COL", "row weights")
    add("person", "COL", "whose row each is, if people have several (looked for; false for none)")
    add("search", "COL", "where to look for badly served subgroups (all but the answers)", many=True)
    add("features", "COL", "columns in which the consistency score looks for neighbours", many=True)
    add("positive", "VALUE", "the class that the rates count, if two classes have no obvious order")
    add("predicted_positive", "VALUE", "the prediction that means --positive, if it is spelled differently")
    add("classes", "VALUE", "every class, in the order of the --score columns", many=True)
    add("reference", "GROUP", "the group that the risk measures compare with (everyone)")
    add("cuts", "CUT", "cut points of a numeric sensitive column: 25 60, or age=25,60", many=True)
    add("label_cuts", "CUT", "cut points that turn a numeric label into classes", many=True)
    add("merge", "GROUPS", "values that form one group: '{Other: [A, B]}', or '{race: {Other: [A, B]}}'")
    add("missing", "WORD", "more words that mean no value: NA Exempt, or '[NA, Exempt]'", many=True)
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


def _limits(flag: str, words: Sequence[str] | None, bare: Sequence[str]) -> dict[str, float]:
    """A bare number is for the criteria of `bare`. A named limit overrides it, in any order."""
    limits: dict[str, float] = {}
    for name, _, number in sorted((word.rpartition("=") for word in words or ()), key=lambda part: bool(part[0])):
        limits |= dict.fromkeys([name] if name else bare, _number(flag, number))
    return limits


def _structure(flag: str, text: str, kind: type, example: str) -> Any:
    """A list or a mapping, written as `fit` takes it. Every value stays text, so that `no` is not read as false."""
    import yaml

    with suppress(yaml.YAMLError):
        if isinstance(parsed := yaml.load(text, yaml.BaseLoader), kind):
            return parsed
    raise InputError(f"Cannot read {flag}={text!r}. Write it as {flag}='{example}'.")


def _items(flag: str, words: Sequence[str] | None) -> list[str]:
    lists = (_structure(flag, word, list, "[A, B]") if word.startswith("[") else [word] for word in words or ())
    return [str(item) for items in lists for item in items]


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
    load("lightning_fair.audit")
    from lightning_fair import report
    from lightning_fair.audit import audit, exit_code
    from lightning_fair.audit.scope import bare_criteria

    out, overwrite = options.pop("out"), options.pop("overwrite")
    person, merge = options["person"], options["merge"]
    options |= {
        "max_gap": _limits("--max_gap", options["max_gap"], bare_criteria(bool(options["label"]))),
        "min_ratio": _limits("--min_ratio", options["min_ratio"], ["independence"]),
        "cuts": _cuts(options["cuts"] or [], options["sensitive"]),
        "label_cuts": [_number("--label_cuts", cut) for cut in _items("--label_cuts", options["label_cuts"])],
        "flips": _flips(options.pop("flip") or []),
        "missing": _items("--missing", options["missing"]),
        "merge": merge and _structure("--merge", merge, dict, "{Other: [A, B]}"),
        "person": person is None or {"true": True, "false": False}.get(person.lower(), person),
    }
    if out:
        report.require_free(out, overwrite=overwrite)
    record = audit(**options)
    if out:
        report.write_report(record, out, inputs=[options["table"]], overwrite=overwrite)
    report.print_summary(record, out)
    return exit_code(record)
