"""Bringing what earlier releases stored up to the present format."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

_MOVED_CLASSES = {"lightning_fair.regions.Region": "lightning_fair.Region"}
_EMBEDDED = "lightning_fair.networks.EmbeddedMLP"
#: A wider limit is now taken for a mistyped ratio.
_WIDEST_GAP = 0.5
_AFFINE = {"class_path": "lightning_fair.networks.Affine", "init_args": {}}
#: What an EmbeddedMLP was before it was an ensemble.
_ONE_NETWORK = {"members": 1, "max_ramps": None}


def with_present_paths(value: Any) -> Any:
    """Settings, with the classes that have moved under their present paths."""
    if isinstance(value, dict):
        return {key: with_present_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(with_present_paths, value))
    return _MOVED_CLASSES.get(value, value) if isinstance(value, str) else value


def from_format_1(stored: Mapping[str, Any], weights: Mapping[str, Tensor]) -> dict[str, Any]:
    config, layout = with_present_paths(stored["config"]), stored["layout"]
    arguments = config["model"].get("init_args") or {}
    # This was the default, and now stands for a choice of the user's, which an optimizer of their own would refuse.
    if arguments.get("lr") == 0.01 and (arguments.get("optimizer") or config.get("optimizer")):
        arguments["lr"] = None
    given = arguments.get("constraint") or []
    for goal in (goal.get("init_args") or {} for goal in (given if isinstance(given, list) else [given])):
        if goal.get("limit", 0) > _WIDEST_GAP:
            goal["limit"] = _WIDEST_GAP
    network = arguments.get("network", _AFFINE)
    if network.get("class_path") == _EMBEDDED:
        network["init_args"] = {"hidden": [64]} | (network.get("init_args") or {}) | _ONE_NETWORK
    elif "network" not in arguments and "network.0.sources" in weights:
        # A subclass chose it, so only the weights tell.
        hidden = [
            len(values) for name, values in weights.items() if name.startswith("network.") and name.endswith(".bias")
        ]
        network = {"class_path": _EMBEDDED, "init_args": {"hidden": hidden[:-1]} | _ONE_NETWORK}
    is_ours = network.get("class_path", "").startswith("lightning_fair.networks.")
    *by_group, shared = stored["thresholds"]
    group_offsets = tuple(threshold - shared for threshold in by_group)
    outputs = layout["classes"] if (layout["classes"] or 2) > 2 else 1
    migrated = {
        "format": 2,
        "config": config,
        "model": {
            "schema": layout["schema"],
            "calibration": None,
            "rule": {
                "offsets": (shared,) if outputs == 1 else (0.0,),
                "group_offsets": group_offsets if any(group_offsets) else (),
            },
            "inputs": layout["inputs"],
        },
        "network": {
            "architecture": network if is_ours else None,
            "is_built_in": is_ours and config["model"]["class_path"] == "lightning_fair.RobustModule",
        },
        "run": {name: layout[name] for name in ("groups", "classes", "directions", "fingerprint", "data_arguments")}
        | {
            "uncovered": (),
            "nearest_limit": None,
            "tuned_for": [],
            "kept_epoch": stored["kept_epoch"],
            "history": stored["history"],
        },
    }
    if training := stored.get("training"):
        keeper = {"steps": training["keeper"]["steps"], "average": training["keeper"]["average"], "best_loss": None}
        # The multipliers were laid out by rate and not by goal. They find their level again within a few steps.
        migrated["training"] = training | {"keeper": keeper, "steering": None}
    return migrated
