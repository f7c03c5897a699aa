"""A study's folder: `study.json`, one file per finished run, and the `results.csv` that sums them up."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from lightning_fair.errors import InputError
from lightning_fair.files import PathLike, is_remote, write_text
from lightning_fair.study.migrations import format_1_plans
from lightning_fair.study.outcome import Outcome
from lightning_fair.study.plan import Plan, digest, plan_study
from lightning_fair.tables.formulas import plain_text

#: Format 2 names runs by their present settings, and adds verdicts and the attack radius to their records.
FORMAT = 2


class Store:
    def __init__(self, folder: PathLike) -> None:
        if is_remote(folder):
            raise InputError(f"A study's processes share a folder on a disk, which {folder} is not. Change --out.")
        self.folder = Path(folder).expanduser().absolute()

    def claim(self, config: PathLike | Mapping[str, Any]) -> Plan:
        """Start a study here, or make sure that the one here is this one."""
        if not (self.folder / "study.json").exists():
            plan = plan_study(config)
            if taken := [name for name in ("results.csv", "report.html", "runs") if (self.folder / name).exists()]:
                raise InputError(
                    f"{self.folder} holds a {taken[0]} that is not this study's. Choose another --out folder."
                )
            self.write("study.json", {"format": FORMAT, "runs": _runs_digest(plan), "tables": _table_digests(plan)})
            return plan
        found = self.header()
        for plan in format_1_plans(config) if found["format"] == 1 else [plan_study(config)]:
            if found["runs"] == _runs_digest(plan):
                if found["tables"] != _table_digests(plan):
                    raise InputError(
                        f"A table has changed since the study in {self.folder} began. Choose another --out folder."
                    )
                return plan
        raise InputError(f"{self.folder} holds a study with a different config. Choose another --out folder.")

    def header(self) -> dict[str, Any]:
        header = self.read("study.json")
        if not isinstance(header, dict) or not isinstance(header.get("format"), int):
            raise InputError(f"{self.folder} holds no study: its study.json is missing or has no format number.")
        if header["format"] > FORMAT:
            raise InputError(
                f"The study in {self.folder} has format {header['format']}, and this version reads up to {FORMAT}. "
                "Upgrade lightning_fair."
            )
        return header

    def fit_folder(self, run: str) -> Path:
        return self.folder / "fits" / run

    def save(self, outcome: Outcome) -> Outcome:
        self.write(f"runs/{outcome['run']}.json", outcome)
        return outcome

    def outcomes(self) -> dict[str, Outcome]:
        return {path.stem: self.read(f"runs/{path.name}") for path in sorted(self.folder.glob("runs/*.json"))}

    def write_results(self, outcomes: Iterable[Outcome]) -> None:
        table = results_table(outcomes)
        for name in table.select_dtypes(exclude="number"):
            table[name] = plain_text(table[name])
        write_text(self.folder / "results.csv", table.to_csv(index=False))

    def write(self, name: str, value: Any) -> None:
        write_text(self.folder / name, json.dumps(value))

    def read(self, name: str) -> Any:
        path = self.folder / name
        try:
            return json.loads(path.read_bytes()) if path.exists() else None
        except ValueError as error:
            raise InputError(f"{path} is corrupt ({error}). Delete it, and run the study again.") from error


def results_table(outcomes: Iterable[Outcome]) -> pd.DataFrame:
    rows = [
        outcome["labels"]
        | {"collapsed": outcome.get("collapsed"), "status": "failed" if outcome["error"] else "finished"}
        | {name: outcome.get(name) for name in ("verdict", "test_verdict", "attack_radius", "error", "run", "stacked")}
        | outcome["figures"]
        for outcome in outcomes
    ]
    return pd.DataFrame(rows)


def read_results(folder: PathLike) -> pd.DataFrame:
    """One row per run of a stored study, of this version's format or an earlier one."""
    store = Store(folder)
    store.header()
    table = results_table(store.outcomes().values())
    return table if table.empty else table.sort_values(["data", "adversary", "radius", "seed"], ignore_index=True)


def _runs_digest(plan: Plan) -> str:
    return digest(sorted(trial.id for trial in plan.trials))


def _table_digests(plan: Plan) -> dict[str, str]:
    """A digest of each user's table. The built-in data sets have checksums of their own."""
    named = (trial.settings["data"].get("init_args", {}) for trial in plan.trials)
    paths = {arguments.get(name) for arguments in named for name in ("path", "val_path", "test_path")}
    digests = {}
    for name in sorted(filter(None, paths)):
        path = Path(name).expanduser()
        if path.is_file():
            with path.open("rb") as file:
                digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
        elif path.is_dir():
            digests[name] = digest(sorted((part.name, part.stat().st_size) for part in path.rglob("*")))
    return digests
