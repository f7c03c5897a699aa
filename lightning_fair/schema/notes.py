"""A plain account of how each column was read, for the user to check."""

from collections.abc import Mapping

from lightning_fair.errors import listed
from lightning_fair.schema import FeatureColumn, NumericColumn, Schema


def _describe_column(column: FeatureColumn) -> str:
    if isinstance(column, NumericColumn):
        text = f"number in {column.unit!r}" if column.unit else "number"
        if column.linear:
            logarithmic = " on a logarithmic scale" * (column.linear[0] == column.linear[1])
            step = column.to_values(1.0) - column.fill
            text += f"{logarithmic}, median {column.fill:.6g}, one deviation up is {step:+.3g}"
        elif (column.center, column.scale) != (0, 1):
            text += f", mean {column.center:.6g}, deviation {column.scale:.6g}"
        return text + (f"; missing cells are read as {column.fill:.6g} and marked" * column.marks_missing)
    text = f"{len(column.categories)} categories: {listed(column.categories, 5)}"
    if column.merged:
        text += f"; {listed(column.merged, 6)} restate the group, so they are one value"
    return text + ("; missing cells are one more" * column.marks_missing)


def describe_reading(schema: Schema, left_out: Mapping[str, str]) -> str:
    """One line for the label, one for the groups, and one for each other column."""
    label, grouping = schema.label, schema.grouping
    if len(label.classes) == 2:
        classes = f"positive {label.classes[1]!r}, negative {label.classes[0]!r}"
    else:
        classes = f"{len(label.classes)} classes: {listed(label.classes)}"
    rows = [
        (label.name, f"label, {classes}"),
        (", ".join(grouping.columns), f"sensitive, {len(grouping.names)} groups: {listed(grouping.names)}"),
        *((column.name, _describe_column(column)) for column in schema.features),
        *((name or "(no name)", f"left out: {reason}") for name, reason in left_out.items()),
    ]
    width = min(max(len(name) for name, _ in rows), 30)
    return "\n".join(f"  {name:<{width}}  {text}" for name, text in rows)
