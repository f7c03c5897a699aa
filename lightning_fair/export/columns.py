"""The schema's encoding as ONNX nodes: from one input per raw column to the network's inputs and group ids."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from onnx import TensorProto

from lightning_fair.errors import InputError
from lightning_fair.export.graph import Graph
from lightning_fair.export.numbers import read_numbers
from lightning_fair.export.spelling import LONGEST_CATEGORY, any_of, category_pattern
from lightning_fair.schema import (
    CategoricalColumn,
    FeatureColumn,
    Grouping,
    NumericColumn,
    Schema,
    normalise,
    value_key,
)
from lightning_fair.schema.features import LARGEST_INPUT
from lightning_fair.schema.grouping import banded
from lightning_fair.schema.numbers import missing_numbers
from lightning_fair.schema.values import MAYBE_MISSING, MISSING

#: Each input's description for the metadata, by the normal form of its name.
Inputs = dict[str, dict[str, Any]]


def _describe(column: FeatureColumn) -> dict[str, Any]:
    if isinstance(column, CategoricalColumn):
        merged = {"merged": column.merged} if column.merged else {}
        return {"name": column.name, "type": "string", "categories": column.categories} | merged
    text = {"type": "string", "unit": column.unit, "decimal": column.decimal or "."} if column.is_text else {}
    return {"name": column.name, "type": "float64", "missing_becomes": column.fill} | text


def describe_inputs(schema: Schema, needs_groups: bool) -> Inputs:
    inputs: Inputs = {}
    for column in schema.features:
        inputs[normalise(column.name)] = _describe(column) | ({"missing": column.missing} if column.missing else {})
    for name in schema.grouping.columns if needs_groups else ():
        cuts = schema.grouping.cuts.get(name)
        described = inputs.setdefault(normalise(name), {"name": name, "type": "float64" if cuts else "string"})
        described |= {"sensitive": True} | ({"cuts": cuts} if cuts else {})
    return inputs


def encode_features(graph: Graph, schema: Schema) -> str:
    """What `Schema.encode` gives."""
    blocks = [
        _numeric(graph, column) if isinstance(column, NumericColumn) else _categorical(graph, column)
        for column in schema.features
    ]
    return graph.add("Concat", *blocks, axis=1)


def void_infinite_bands(graph: Graph, features: str, inputs: Inputs) -> str:
    """NaN features, which get no decision, for a row with an infinite number in a column with cuts."""
    for source in inputs.values():
        if "cuts" in source and source["type"] == "float64":
            infinite = graph.add("IsInf", graph.as_column(source["name"]))
            features = graph.add("Where", infinite, np.float32("nan"), features)
    return features


def _numbers(graph: Graph, source: dict[str, Any], missing: Sequence[str]) -> str:
    """An input as a column of numbers, with NaN for its gaps."""
    numbers = source["name"]
    if source["type"] == "string":
        numbers = read_numbers(graph, numbers, source.get("unit", ""), source.get("decimal", "."), missing)
    for code in missing_numbers(missing):
        numbers = graph.add("Where", graph.add("Equal", numbers, code), np.nan, numbers)
    return graph.as_column(numbers)


def _numeric(graph: Graph, column: NumericColumn) -> str:
    raw = _numbers(graph, _describe(column), column.missing)
    missing = graph.add("IsNaN", raw)
    filled = graph.add("Where", missing, column.fill, raw)
    bent = _draw_in_tails(graph, filled, column) if column.linear else filled
    scaled = graph.add("Div", graph.add("Sub", bent, float(column.center)), float(column.scale))
    parts = [scaled, missing][: column.width]
    return graph.add("Concat", *(graph.add("Cast", part, to=TensorProto.FLOAT) for part in parts), axis=1)


def _draw_in_tails(graph: Graph, numbers: str, column: NumericColumn) -> str:
    bend = float(column.bend)
    inside = graph.add("Clip", numbers, *map(float, column.linear))
    beyond = graph.add("Sub", numbers, inside)
    logarithm = graph.add("Log", graph.add("Add", graph.add("Div", graph.add("Abs", beyond), bend), 1.0))
    bent = graph.add("Add", inside, graph.add("Mul", graph.add("Sign", beyond), graph.add("Mul", logarithm, bend)))
    # A number that `predict` refuses must stay enormous, so that its row gets no decision.
    distance = graph.add("Abs", graph.add("Sub", numbers, float(column.center)))
    return graph.add("Where", graph.add("Greater", distance, LARGEST_INPUT * column.scale), np.inf, bent)


def _categorical(graph: Graph, column: CategoricalColumn) -> str:
    values = [*column.categories, *column.merged]
    offsets = [*range(len(column.categories)), *map(column.categories.index, column.merged.values())]
    # The first slot is for a gap, and the last for an unknown value.
    slots = np.array([len(column.categories), *offsets, -1])
    found = graph.add("Gather", slots, _value_index(graph, column.name, values, column.missing))
    return graph.add("Cast", graph.add("Equal", graph.as_column(found), [*range(column.width)]), to=TensorProto.FLOAT)


def _value_index(graph: Graph, strings: str, values: Sequence[str], missing: Sequence[str]) -> str:
    """0 for a missing cell, then each value's place from 1, and one more than the last for an unknown value."""
    if (longest := max(map(len, values), default=0)) > LONGEST_CATEGORY:
        raise InputError(
            f"Column {strings!r} has a category of {longest:,} characters, and export takes up to "
            f"{LONGEST_CATEGORY:,}. Shorten its values or leave it out, and train again."
        )
    return graph.first_match(strings, [any_of(sorted(MISSING), missing), *map(category_pattern, values)])


def encode_groups(graph: Graph, grouping: Grouping, inputs: Inputs) -> tuple[str, str]:
    """Group ids, and which rows are in an unknown group. Past the last id is the shared threshold, for a gap."""
    belongs, has_gap = [], []
    for name, members in zip(grouping.columns, zip(*grouping.members, strict=True), strict=True):
        source, merged = inputs[normalise(name)], grouping.merged.get(name, {})
        # What the cells of a group may hold: its own name, unless that was merged away, and what was merged into it.
        names = {value_key(value): (value, value) for value in members}
        names |= {value_key(old): (old, new) for old, new in merged.items()}
        values, renamed = zip(*names.values(), strict=True)
        if name in grouping.cuts or source["type"] == "float64":
            numbers = _numbers(graph, source, grouping.missing)
            has_gap.append(graph.add("Squeeze", graph.add("IsNaN", numbers), [1]))
            if name in grouping.cuts:
                found = _band_index(graph, numbers, name, grouping.cuts[name], [*names])
            else:
                known = pd.to_numeric([*names], errors="coerce").astype(np.float64)
                found = graph.first_true(graph.add("Equal", numbers, known))
        else:
            gaps = [*grouping.missing, *sorted(MAYBE_MISSING - names.keys())]
            found = graph.add("Sub", _value_index(graph, source["name"], values, gaps), 1)
            has_gap.append(graph.add("Less", found, 0))
        # The last row, of no group, is for an unknown value and, as index -1, for a gap.
        table = [[value_key(new) == value_key(member) for member in members] for new in renamed]
        belongs.append(graph.add("Gather", np.array([*table, [False] * len(members)]), found))
    ids = graph.first_true(reduce(partial(graph.add, "And"), belongs))
    is_complete = graph.add("Not", reduce(partial(graph.add, "Or"), has_gap))
    return ids, graph.add("And", is_complete, graph.add("Equal", ids, len(grouping.names)))


def _band_index(graph: Graph, numbers: str, name: str, cuts: Sequence[float], keys: Sequence[str]) -> str:
    """The place in `keys` of each number's band, or the number of keys."""
    bands = banded(pd.Series([0.0]), name, cuts).keys
    places = np.array([keys.index(band) if band in keys else len(keys) for band in [*bands, ""]])
    edges = np.array([-np.inf, *cuts, np.inf])
    within = graph.add("And", graph.add("GreaterOrEqual", numbers, edges[:-1]), graph.add("Less", numbers, edges[1:]))
    return graph.add("Gather", places, graph.first_true(within))
