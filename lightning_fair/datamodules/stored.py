"""Whether a datamodule's settings can be honoured with the schema of a trained model."""

from collections.abc import Iterator

from lightning_fair.datamodules.inputs import InputChoice
from lightning_fair.datamodules.roles import Roles
from lightning_fair.errors import InputError, listed
from lightning_fair.schema import NumericColumn, Schema, index_of, normalise, value_key
from lightning_fair.schema.targets import merges_by_column
from lightning_fair.schema.values import one_stop


def _about_targets(roles: Roles, schema: Schema) -> Iterator[tuple[str, str]]:
    label, grouping = schema.label, schema.grouping
    if roles.positive is not None and (len(label.classes) > 2 or label.class_id(roles.positive) != 1):
        yield "positive", f"classes are {listed(label.classes)}, and the last of two is positive"
    if label.favourable is not None and label.favouring(roles.favourable) != label:
        yield "favourable", f"favourable class is {label.favourable!r}"
    if roles.label_cuts not in ((), label.cuts):
        yield "label_cuts", f"classes are {listed(label.classes)}"
    for column, pairs in merges_by_column(grouping.columns, roles.merge).items():
        merged = grouping.merged.get(column, {})
        found = {(index_of(old, [*merged]), value_key(new)) for old, new in pairs}
        if found != set(enumerate(map(value_key, merged.values()))):
            yield "merge", f"groups are {listed(grouping.names)}"


def _about_inputs(choice: InputChoice, schema: Schema) -> Iterator[tuple[str, str]]:
    def keys(*names: str | None) -> set[str]:
        return {normalise(name) for name in names if name is not None}

    names, roles = [column.name for column in schema.features], choice.roles
    inputs, excluded = keys(*names) - keys(schema.base_score), keys(*choice.exclude)
    sensitive = keys(*roles.sensitive) - excluded if choice.sensitive_as_input else set()
    numeric = [column for column in schema.features if isinstance(column, NumericColumn)]
    contradictions = {
        "exclude": excluded & inputs,
        "teacher": keys(*roles.teacher) & inputs,
        "sensitive_as_input": sensitive - inputs,
        "features": choice.features
        and (keys(*choice.features) - excluded - keys(schema.base_score) | sensitive) ^ inputs,
    }
    yield from ((option, f"inputs are {listed(names, 40)}") for option, found in contradictions.items() if found)
    if as_numbers := [column.name for column in numeric if normalise(column.name) in keys(*choice.categorical)]:
        yield "categorical", f"input {as_numbers[0]!r} is a number"
    scaled = any((column.center, column.scale) != (0, 1) for column in numeric)
    if (choice.standardise is False and scaled) or (choice.standardise == "plain" and any(c.linear for c in numeric)):
        yield "standardise", "inputs are scaled in another way"
    if keys(roles.base_score) - keys(schema.base_score):
        yield "base_score", f"base score is {schema.base_score!r}"


def refuse_contradictions(choice: InputChoice, schema: Schema) -> None:
    """A setting that is left at its default gives way to the schema."""
    roles, grouping = choice.roles, schema.grouping
    ours = [(normalise(name), roles.cuts.get(name)) for name in roles.sensitive]
    if ours != [(normalise(name), grouping.cuts.get(name)) for name in grouping.columns]:
        cuts = f" with cuts {grouping.cuts}" if grouping.cuts else ""
        raise InputError(
            f"The model's groups come from {listed(grouping.columns)}{cuts}. Set `sensitive` and "
            "`cuts` to match, or run `predict` and then `audit` to look at other groups."
        )
    found = [*_about_targets(roles, schema), *_about_inputs(choice, schema)]
    if found:
        lines = [f"--data.{option} contradicts the trained model, whose {fact}." for option, fact in found]
        raise one_stop([*lines, "Leave that out, or train a new model with `fit` and no checkpoint."])
