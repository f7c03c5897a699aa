"""Which of a run's settings can change without training again."""

from collections.abc import Iterator, Mapping
from typing import Any

from lightning_fair.errors import InputError, listed

#: The model's arguments that make its decision rule.
RULE = ("constraint", "threshold", "costs", "approval_rate", "maximise")
#: The Trainer's arguments that still apply. The others are kept for a later `fit` of the tuned checkpoint.
TRAINER = ("default_root_dir", "accelerator", "precision", "logger", "enable_progress_bar")
_FREE = {
    "model": (*RULE, "attack_radius"),
    "data": ("path", "val_path", "test_path", "data_dir", "favourable", "verbose", "eval_batch_size", "num_workers"),
    "trainer": TRAINER,
}


def _penalties(arguments: Mapping[str, Any]) -> list[Any]:
    given = arguments.get("constraint") or []
    return [goal for goal in (given if isinstance(given, list) else [given]) if "weight" in goal["init_args"]]


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    for section in after.keys() - {"ckpt_path", "report"}:
        old, new = before.get(section), after[section]
        if section not in _FREE or not old:
            yield from [section] * (section != "data" and old != new)
        elif old.get("class_path") == new.get("class_path"):
            old, new = old.get("init_args", old), new.get("init_args", new)
            # What came as an object is not in the checkpoint, and must be given again.
            changed = (name for name in new if name in old and old[name] != new[name])
            yield from (f"{section}.{name}" for name in changed if name not in _FREE[section])
        else:
            yield section


def require_no_training(before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Both are a run's settings, in the form of its `config.yaml`."""
    changed = sorted(_changes(before, after))
    old, new = (settings["model"]["init_args"] for settings in (before, after))
    if _penalties(old) != _penalties(new):
        changed.append("a GapPenalty")
    if new.get("threshold") == "fixed" and new.get("constraint") not in (None, old.get("constraint")):
        changed.append("a limit with threshold=fixed")
    if changed:
        raise InputError(
            f"tune changes only the decision rule ({', '.join(RULE)}), and {listed(changed)} would need training. "
            "Use fit for that."
        )
