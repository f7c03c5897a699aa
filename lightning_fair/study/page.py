"""A study's `report.html`, and the config of each recommended setting."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from lightning_fair.audit.stored import plain
from lightning_fair.files import write_text
from lightning_fair.report.pages import render
from lightning_fair.study.analysis import Recommendation, Section, rate_changes, recommend
from lightning_fair.study.charts import BAND, MOST_SIDE_BY_SIDE, SPLIT_NAMES, Charts, axis_title
from lightning_fair.study.outcome import Outcome
from lightning_fair.study.plan import Plan
from lightning_fair.study.timing import PAPER_ROUTE

TABLE_FIGURES = ("accuracy", "independence", "separation", "sufficiency")
NOT_RECOMMENDED = "No setting is recommended, since there are no validation rows to choose on. Set val_share above 0."


def write_page(
    folder: Path, plan: Plan, sections: Sequence[Section], outcomes: Mapping[str, Outcome], timings: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Write the report, and return what it says of each data set."""
    views = [_view(folder, plan, section, index) for index, section in enumerate(sections, 1)]
    failed = [outcome for outcome in outcomes.values() if outcome["error"]]
    seeds = len({trial.labels["seed"] for trial in plan.trials})
    context = {"runs": len(plan.trials), "seeds": seeds, "failed": failed, "band": BAND, "paper_route": PAPER_ROUTE}
    context["not_recommended"] = NOT_RECOMMENDED
    radii = {outcome.get("attack_radius") for outcome in outcomes.values() if not outcome["error"]}
    context["attack_radius"] = radii.pop() if len(radii) == 1 else None
    write_text(folder / "report.html", render("study.html", sections=views, timings=timings, **context))
    return views


def _view(folder: Path, plan: Plan, section: Section, index: int) -> dict[str, Any]:
    charts, split = Charts(section, f"data{index}"), section.held_out
    recommended = recommend(section, plan.limits)
    compared = section.showcase()[:MOST_SIDE_BY_SIDE]
    if recommended and not any(one is recommended.setting for one in compared):
        compared.append(recommended.setting)
    return {
        "title": section.title,
        "split": SPLIT_NAMES[split],
        "showcase_radius": section.showcase_radius,
        "recommended": recommended and _recommended(recommended, folder / f"recommended_{index}.yaml", split),
        "curves": [
            (axis_title(axis), list(Charts(section, f"data{index}-axis{number}", axis).curves()))
            for number, axis in enumerate(section.numeric_axes())
        ],
        "frontiers": list(charts.frontiers()),
        "bars": list(charts.bars()),
        "boundaries": list(charts.boundaries()),
        "changes": [
            {"name": one.name, "rates": [plain(change._asdict()) for change in rate_changes(baseline, one, split)]}
            for one in compared
            if not one.is_baseline and (baseline := section.baseline_of(one))
        ],
        "table": [
            plain(
                {"name": one.name, "runs": len(one.outcomes), "collapsed": sum(o["collapsed"] for o in one.outcomes)}
                | {"robust_accuracy": one.mean(f"{split}/robust_accuracy"), "verdicts": _verdicts(one.outcomes)}
                | {figure: one.mean(f"{split}/{figure}") for figure in TABLE_FIGURES}
            )
            for one in section.settings
        ],
    }


def _verdicts(outcomes: Sequence[Outcome]) -> str:
    found = Counter(outcome["verdict"] for outcome in outcomes if "verdict" in outcome)
    return ", ".join(f"{count} {verdict}" for verdict, count in found.most_common())


def _recommended(recommendation: Recommendation, config: Path, split: str) -> dict[str, Any]:
    setting, limits, failing, ratios = recommendation
    write_text(config, yaml.safe_dump(setting.trials[0].settings, sort_keys=False, allow_unicode=True))
    shown = config.relative_to(Path.cwd()) if config.is_relative_to(Path.cwd()) else config
    bounds = " and ".join(
        f"{name.replace('_', ' ')} {'at least' if name in ratios else 'within'} {limit:g}"
        for name, limit in limits.items()
    )
    rule = f"accuracy with {bounds}" if limits else "balanced accuracy less the independence gap"
    trouble = f"{failing} of its {len(setting.outcomes)} runs collapsed{' or missed a limit' if limits else ''}."
    # Only a run's own verdict weighs the evidence, and only on the run's own limits.
    is_shown = all(
        outcome.get("verdict") == "met" and limits.items() <= outcome["validation"]["limits"].items()
        for outcome in setting.outcomes
    )
    doubt = " Not every run's verdict shows that this holds on new rows." * bool(limits and not is_shown)
    return plain(
        {
            "name": setting.name,
            "why": f"Best on validation rows by {rule}." + (f" Even so, {trouble}" if failing else doubt),
            "status": "not-met" if failing else "no-limit" if not limits else "met" if is_shown else "inconclusive",
            "command": f"lightning-fair fit --config {shlex.quote(str(shown))}",
        }
        | {figure: setting.mean(f"{split}/{figure}") for figure in TABLE_FIGURES}
    )
