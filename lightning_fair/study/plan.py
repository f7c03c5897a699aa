"""From a study's config to the full settings of each of its runs, checked before anything trains."""

import copy
import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from lightning_fair.audit.judging import as_limits
from lightning_fair.config import Settings, as_arguments, parse_config
from lightning_fair.errors import InputError, listed, require_between, require_choice
from lightning_fair.files import PathLike

MOST_RUNS = 10_000
BASELINE = "none"
SEED, RADIUS, ADVERSARY = "seed_everything", "model.radius", "model.adversary"
SHORT_NAMES = {"seed": SEED, "radius": RADIUS, "adversary": ADVERSARY} | {
    name: f"model.constraint.{name}" for name in ("limit", "ratio")
}
#: Data arguments that change training and leave the test rows as they are.
TRAINING_ONLY = ("data.batch_size", "data.poison")
KEYS = ("base", "grid", "limits", "showcase_radius", "time_epochs", "wandb")
# A seed that no one would choose, to learn from one parse whether the data follows the run's seed.
_PROBE_SEED = 1_999_999_973


@dataclass(frozen=True)
class Trial:
    """One run: its settings as `config.yaml` would hold them, and the columns that name it in the results."""

    settings: Settings
    labels: dict[str, Any]
    #: Runs with the same family differ only in radius and seed.
    family: str
    #: As the user set it, before the study chose one for all its runs.
    given_attack_radius: float | None = None
    #: Its name in a study of an earlier format.
    stored_id: str | None = None

    @property
    def id(self) -> str:
        return self.stored_id or digest(self.settings)


@dataclass(frozen=True)
class Plan:
    trials: list[Trial]
    #: The grid's other arguments, each of which is a column of the results.
    axes: list[str]
    limits: dict[str, float] | None = None
    showcase_radius: float | None = None
    time_epochs: bool = True
    wandb: dict[str, Any] | None = field(default=None)

    @property
    def data_axes(self) -> list[str]:
        """The axes that can change the rows, or how they are judged."""
        return [
            name for name in self.axes if name == "config" or (name.startswith("data.") and name not in TRAINING_ONLY)
        ]

    def data_set_of(self, trial: Trial) -> tuple[str, ...]:
        """The name of a run's data, and then each value of the grid that can change that data."""
        return (trial.labels["data"], *(f"{name.rpartition('.')[2]} {trial.labels[name]}" for name in self.data_axes))


def unperturbed(settings: Settings) -> Settings:
    """The settings of a run's baseline."""
    baseline = copy.deepcopy(settings)
    baseline["model"]["init_args"].update(adversary=None, radius=0.0)
    return baseline


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def plan_study(config: PathLike | Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Plan:
    study, folder = (
        (dict(config), Path()) if isinstance(config, Mapping) else (_read(Path(config)), Path(config).parent)
    )
    options = _checked_options(study)
    grid = _checked_grid(study.get("grid"))
    seeds, radii = grid.pop(SEED, [None]), grid.pop(RADIUS, [None])
    base = study.get("base") or []
    base_arguments = as_arguments(defaults or {}) + [
        argument for part in (base if isinstance(base, list) else [base]) for argument in _config(part, folder)
    ]

    trials: dict[str, Trial] = {}
    for values in product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        arguments = base_arguments + (_config(point["config"], folder) if "config" in point else [])
        arguments += as_arguments({name: value for name, value in point.items() if name != "config"})
        for trial in _trials(arguments, point, grid, seeds, radii):
            trials.setdefault(trial.id, trial)
    if any(radii) and all(trial.labels["adversary"] == BASELINE for trial in trials.values()):
        raise InputError("The grid's radii would do nothing, since no run has an adversary. Set `model.adversary`.")
    # Robust accuracies compare only at one radius. At its own, the baseline would look the most robust.
    trained = sorted({trial.labels["radius"] for trial in trials.values() if 0 < trial.labels["radius"] < 1e38})
    for trial in trials.values():
        if trial.given_attack_radius is None:
            trial.settings["model"]["init_args"]["attack_radius"] = trained[len(trained) // 2] if trained else 0.0
    return Plan(list(trials.values()), [name for name in grid if name not in (ADVERSARY, "data")], **options)


def _read(path: Path) -> dict[str, Any]:
    try:
        study = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(study, dict):
        raise InputError(f"{path} must hold a mapping with `base` and `grid`.")
    return study


def _config(part: Any, folder: Path) -> list[str]:
    """A config given in place, or as a file beside the study's own, or else in the working folder."""
    if isinstance(part, Mapping):
        return as_arguments(part)
    return [f"--config={folder / part if (folder / part).is_file() else part}"]


def _checked_options(study: Mapping[str, Any]) -> dict[str, Any]:
    for key in study:
        require_choice("study setting", key, KEYS)
    options = {key: study[key] for key in KEYS[2:] if study.get(key) is not None}
    for key, example in {"limits": "{separation: 0.05}", "wandb": "{project: loans}"}.items():
        if not isinstance(options.get(key, {}), Mapping):
            raise InputError(f"`{key}` must be a mapping, such as {example}, not {options[key]!r}.")
    if "limits" in options:
        options["limits"] = {name: _number(f"The limit on {name}", limit) for name, limit in options["limits"].items()}
        as_limits(options["limits"])
    if "showcase_radius" in options:
        options["showcase_radius"] = _number("showcase_radius", options["showcase_radius"])
        require_between("showcase_radius", options["showcase_radius"], 0)
    return options


def _number(name: str, value: Any) -> float:
    """YAML reads 1e-2 as text."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{name} must be a number, not {value!r}.")
    return number


def _checked_grid(grid: Any) -> dict[str, list[Any]]:
    if not grid or not isinstance(grid, Mapping):
        raise InputError("The study's grid is empty. Give it an argument with values, as in `model.radius: [0.1]`.")
    checked = {}
    for given, values in grid.items():
        name = SHORT_NAMES.get(given, str(given).replace(".init_args", ""))
        if name in checked:
            raise InputError(f"The grid sets {name} twice. Give all its values in one list.")
        checked[name] = list(values) if isinstance(values, list | tuple | range) else [values]
        if not checked[name]:
            raise InputError(f"The study's grid is empty: {given!r} has no values.")
    if (size := math.prod(map(len, checked.values()))) > MOST_RUNS:
        raise InputError(f"The grid has {size:,} runs, over the limit of {MOST_RUNS:,}. Split it, or use a sweep.")
    if wrong := [seed for seed in checked.get(SEED, ()) if type(seed) is not int or not 0 <= seed < 2**32]:
        raise InputError(f"Seeds must be whole numbers from 0 to 2**32 - 1, not {listed(wrong)}.")
    if RADIUS in checked:
        checked[RADIUS] = [_number("Each radius in the grid", radius) for radius in checked[RADIUS]]
    if ADVERSARY in checked:
        # As the results spell the baseline.
        checked[ADVERSARY] = [None if value == BASELINE else value for value in checked[ADVERSARY]]
    # A class must be chosen before its arguments are.
    return dict(sorted(checked.items(), key=lambda axis: axis[0].count(".")))


def _trials(
    arguments: list[str], point: dict[str, Any], grid: dict[str, list[Any]], seeds: list[Any], radii: list[Any]
) -> Iterator[Trial]:
    """The runs at one point of the grid's other axes, each seed's baseline first."""
    try:
        attacked = parse_config(arguments if seeds == [None] else [*arguments, f"--{SEED}={_PROBE_SEED}"])
    except InputError as error:
        raise InputError(f"The study cannot run{f' with {point}' if point else ''}: {error}") from error
    if type(attacked[SEED]) is not int or attacked["trainer"]["devices"] not in (1, "1") or attacked["ckpt_path"]:
        raise InputError("A study's runs need a whole-number seed, one device each, and no ckpt_path.")
    families = [
        (unperturbed(attacked), [0.0]),
        *([(attacked, radii)] if attacked["model"]["init_args"]["adversary"] else []),
    ]
    for template, own_radii in families:
        family = digest(template)
        for seed, radius in product(seeds, own_radii):
            settings = copy.deepcopy(template)
            model, data = settings["model"]["init_args"], settings["data"].get("init_args", {})
            model["radius"] = model["radius"] if radius is None else radius
            settings[SEED] = settings[SEED] if seed is None else seed
            if data.get("seed") == _PROBE_SEED:
                data["seed"] = seed
            yield Trial(settings, _labels(settings, point, grid), family, model["attack_radius"])


def _labels(settings: Settings, point: dict[str, Any], grid: dict[str, list[Any]]) -> dict[str, Any]:
    model, data = settings["model"]["init_args"], settings["data"]
    path = data.get("init_args", {}).get("path")
    adversary = _name(point.get(ADVERSARY) or model["adversary"]["class_path"]) if model["adversary"] else BASELINE
    labels = {
        "data": Path(path).stem if path else _name(data["class_path"]).removesuffix("DataModule"),
        "adversary": adversary,
        "radius": model["radius"],
        "seed": settings[SEED],
    }
    if path and "data" in point:
        labels["data"] += _differences(point["data"], grid["data"])
    elif isinstance(point.get("data"), Mapping) and point["data"].get("init_args"):
        labels["data"] = _name(point["data"]).replace("DataModule", "", 1)
    for name, value in point.items():
        if name not in (ADVERSARY, "data"):
            # An adversary's own arguments do not apply to the baseline.
            applies = model["adversary"] or not name.startswith(ADVERSARY)
            shown = _config_name(value, grid[name]) if name == "config" and isinstance(value, str) else value
            labels[name] = (_name(shown) if isinstance(shown, Mapping | list) else shown) if applies else None
    return labels


def _config_name(path: str, values: list[Any]) -> str:
    """The file's stem, unless another file has it too."""
    stems = [Path(value).stem for value in values if isinstance(value, str)]
    return Path(path).stem if stems.count(Path(path).stem) == 1 else path


def _differences(data: Any, values: list[Any]) -> str:
    """What tells a `data` value from the others whose table has the same name, such as `(sensitive=race)`."""

    def arguments(value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            return {"class": _name(value)}
        return {"class": _name(value.get("class_path")), **(value.get("init_args", value) or {})}

    own = arguments(data)
    stem = Path(own.get("path") or "").stem
    alike = [other for other in map(arguments, values) if Path(other.get("path") or "").stem == stem]
    differing = [f"{name}={item}" for name, item in own.items() if any(other.get(name) != item for other in alike)]
    return f"({', '.join(differing)})" if differing else ""


def _name(value: Any) -> str:
    """A short form of a class or a `{class_path, init_args}` value, such as `PGD(steps=3)`."""
    if isinstance(value, str):
        return value.rpartition(".")[2]
    if isinstance(value, Mapping) and "class_path" in value:
        arguments = ", ".join(f"{name}={item}" for name, item in (value.get("init_args") or {}).items())
        return _name(value["class_path"]) + (f"({arguments})" if arguments else "")
    return json.dumps(value)
