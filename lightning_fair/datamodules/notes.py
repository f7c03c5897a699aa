"""A plain account of where a data set's rows went, for the user to check."""

from collections.abc import Mapping

from lightning_fair.datamodules.population import Population
from lightning_fair.datamodules.splits import TEST, TRAIN, UNUSED, VAL
from lightning_fair.errors import printable
from lightning_fair.schema import Schema
from lightning_fair.schema.notes import describe_reading

_GROUPS_SHOWN = 12


def describe_data(population: Population, schema: Schema, left_out: Mapping[str, str]) -> str:
    train, val, test = map(population.count, (TRAIN, VAL, TEST))
    *by_group, ungrouped = population.sizes[:UNUSED].sum((0, 2)).tolist()
    groups = [f"{name!r} {rows:,}" for rows, name in sorted(zip(by_group, schema.grouping.names, strict=True))]
    asides = {
        "left out for having no label": population.targets.unlabelled,
        "cut to balance the training rows": population.count(UNUSED),
        "in no group, as a sensitive value is missing": ungrouped,
        "whose label was flipped by `poison`": population.flipped,
    }
    lines = [
        f"Rows: {train:,} training, {val:,} validation, {test:,} test.",
        f"Rows by group, fewest first: {', '.join(groups[:_GROUPS_SHOWN])}{', ..' * (len(groups) > _GROUPS_SHOWN)}.",
        *(f"Rows {what}: {rows:,}." for what, rows in asides.items() if rows),
    ]
    if population.identity:
        most = population.persons[TRAIN].people.rows.max()
        lines.append(f"People are known by {population.identity}. Each has up to {most:,} rows, all in one split.")
    text = "\n".join([*lines, "Columns:", describe_reading(schema, left_out)])
    # Names come from the table, and a terminal would obey any escape codes in them.
    return printable(text)
