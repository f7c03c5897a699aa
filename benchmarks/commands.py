"""Every command and the public Python functions on a small and a large table, each in a fresh process."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.support.people import AUDIT_OPTIONS, applicants, data_settings, with_decisions
from benchmarks.support.processes import COMMAND, Cost, ProcessError, checkpoint_in, run_python
from benchmarks.support.tables import Table

EPOCHS = 3
GRID = {"model.radius": [0.1, 0.2], "seed": [0, 1]}

#: `fit` comes before the commands that need its checkpoint.
COMMANDS = {
    "--help": [],
    "fit": ["--config=fit.yaml", "--trainer.default_root_dir=fit"],
    "validate": ["--ckpt_path=model.ckpt"],
    "test": ["--ckpt_path=model.ckpt"],
    "predict": ["--ckpt_path=model.ckpt", "--input=people.csv", "--output=scored.csv"],
    "audit": ["people.csv", *AUDIT_OPTIONS, "--out=audit"],
    "export": ["--ckpt_path=model.ckpt", "--output=model.onnx"],
    "study": ["--config=study.yaml", "--out=study"],
}

#: Each function's imports, and then the call. `rows` is the size of the table.
FUNCTIONS = {
    "Trainer.fit(RobustModule)": (
        "from pytorch_lightning import Trainer; from lightning_fair import RobustModule; "
        "from lightning_fair.datamodules import TabularDataModule; from lightning_fair.networks import EmbeddedMLP",
        f"Trainer(max_epochs={EPOCHS}, accelerator='cpu').fit(RobustModule(EmbeddedMLP()), "
        "TabularDataModule('people.csv', 'hired', 'sex', exclude=['chance', 'decision']))",
    ),
    "load_from_checkpoint": (
        "from lightning_fair import RobustModule",
        "RobustModule.load_from_checkpoint('model.ckpt')",
    ),
    "predict": ("from lightning_fair import predict", "predict('model.ckpt', 'people.csv')"),
    "predict_file": ("from lightning_fair import predict_file", "predict_file('model.ckpt', 'people.csv', 'out.csv')"),
    "export_onnx": ("from lightning_fair import export_onnx", "export_onnx('model.ckpt', 'out.onnx')"),
    "audit": (
        "from lightning_fair.audit import audit",
        "audit('people.csv', label='hired', sensitive='sex', prediction='decision', score='chance')",
    ),
    "run_study": ("from lightning_fair.study import run_study", "run_study('study.yaml', 'study-from-python')"),
    "read_table": ("from lightning_fair.tables import read_table", "read_table('people.csv', ['hired', 'sex'])"),
    "perturb": (
        "import torch; from lightning_fair.adversaries import TRS, perturb; from lightning_fair.networks import MLP",
        "perturb(MLP().build(20, 1), torch.randn(rows, 20), torch.randint(2, (rows,)), TRS(), 0.1)",
    ),
    "solve_exact": (
        "import torch; from lightning_fair.trust_region import solve_exact",
        "square = torch.randn(rows, 5, 5); solve_exact(torch.randn(rows, 5), square + square.mT, 1.0)",
    ),
    "FairnessGaps": (
        "import torch; from lightning_fair.metrics import FairnessGaps",
        "gaps = FairnessGaps(2); gaps.update(*torch.randint(2, (3, rows))); gaps.compute()",
    ),
}
CALL_MARK = "seconds in the call:"


def _write_inputs(folder: Path, rows: int) -> None:
    with_decisions(applicants(rows)).to_csv(folder / "people.csv", index=False)
    base = {
        "data": data_settings(str(folder / "people.csv")),
        "model": {"network": "EmbeddedMLP"},
        "trainer": {"max_epochs": EPOCHS, "accelerator": "cpu"},
    }
    # JSON is YAML.
    (folder / "fit.yaml").write_text(json.dumps(base))
    (folder / "study.yaml").write_text(json.dumps({"base": base, "grid": GRID}))


def _script(imports: str, call: str, rows: int) -> str:
    start = f"import time; rows = {rows}; start = time.perf_counter()"
    return "\n".join([imports, start, call, f"print({CALL_MARK!r}, time.perf_counter() - start)"])


def _cost(arguments: list[str], folder: Path) -> Cost | None:
    try:
        return run_python(arguments, folder)
    except ProcessError as error:
        print(error, file=sys.stderr)
        return None


def _costs(rows: int, quick: bool) -> tuple[dict[str, Cost | None], dict[str, Cost | None]]:
    with tempfile.TemporaryDirectory() as name:
        folder, commands = Path(name), {}
        _write_inputs(folder, rows)
        for verb, options in COMMANDS.items():
            commands[verb] = _cost([*COMMAND, verb, *options], folder)
            if verb == "fit":
                shutil.copy(checkpoint_in(folder / "fit"), folder / "model.ckpt")
        scripts = {name: _script(*parts, rows) for name, parts in FUNCTIONS.items()}
        if quick:
            # Start-up is most of the time, and a quick run need not pay it for each.
            return commands, dict.fromkeys(scripts, _cost(["-c", "\n".join(scripts.values())], folder))
        functions = {name: _cost(["-c", script], folder) for name, script in scripts.items()}
    return commands, functions


def _command_cells(cost: Cost | None) -> list[object]:
    return [cost.seconds, cost.megabytes] if cost else ["FAILED", ""]


def _function_cells(cost: Cost | None) -> list[object]:
    return [cost.seconds, float(cost.output.rpartition(CALL_MARK)[2].split()[0])] if cost else ["FAILED", ""]


def run(quick: bool) -> Iterator[Table]:
    sizes = (1_000,) if quick else (1_000, 100_000)
    commands, functions = zip(*(_costs(rows, quick) for rows in sizes), strict=True)
    yield Table(
        "Commands",
        ["Command", *(f"{rows:,} rows, {unit}" for rows in sizes for unit in ("s", "peak MB"))],
        [[f"`{verb}`", *(cell for costs in commands for cell in _command_cells(costs[verb]))] for verb in COMMANDS],
        f"One run of each, start-up included. The model is `EmbeddedMLP` with `TRS()`, trained for {EPOCHS} epochs. "
        "The study has two radii, two seeds and its baseline, and may start a process on each core.",
    )
    yield Table(
        "Python functions",
        ["Function", *(f"{rows:,} rows, {unit}" for rows in sizes for unit in ("s", "s after imports"))],
        [[f"`{name}`", *(cell for costs in functions for cell in _function_cells(costs[name]))] for name in FUNCTIONS],
    )
    if failed := {name for costs in (*commands, *functions) for name, cost in costs.items() if cost is None}:
        raise ProcessError(f"These failed: {', '.join(sorted(failed))}.")
