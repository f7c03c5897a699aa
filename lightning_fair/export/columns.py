"""The schema's encoding as ONNX nodes: from one input per raw column to the network's inputs and group ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from onnx import TensorProto

from lightning_fair.errors import InputError
from lightning_fair.export.graph import Graph
from lightning_fair.export.spelling import LONGEST_CATEGORY, MISSING_CELL, NUMBER, category_pattern
from lightning_fair.schema import CategoricalColumn, Grouping, NumericColumn, Schema, normalise, value_key
from lightning_fair.schema.features import LARGEST_INPUT
from lightning_fair.schema.grouping import sensitive_values

#: Each input's description for the metadata, by the normal form of its name.
Inputs = dict[str, dict[str, Any]]


def describe_inputs(schema: Schema, needs_groups: bool) -> Inputs:
    inputs: Inputs = {}
    for column in schema.features:
        inputs[normalise(column.name)] = (
            {"name": column.name, "type": "float64", "missing_becomes": column.fill}
            if isinstance(column, NumericColumn)
            else {"name": column.name, "type": "string", "categories": column.categories}
        )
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


def _numeric(graph: Graph, column: NumericColumn) -> str:
    raw = graph.as_column(column.name)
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
    found = graph.as_column(_category_index(graph, column.name, column.categories))
    index_of_each_input = [*range(len(column.categories)), -1][: column.width]
    return graph.add("Cast", graph.add("Equal", found, index_of_each_input), to=TensorProto.FLOAT)


def _category_index(graph: Graph, strings: str, categories: Sequence[str]) -> str:
    """-1 for a missing cell, and the number of categories for an unknown one."""
    if (longest := max(map(len, categories), default=0)) > LONGEST_CATEGORY:
        raise InputError(
            f"Column {strings!r} has a category of {longest:,} characters, and export takes up to "
            f"{LONGEST_CATEGORY:,}. Shorten its values or leave it out, and train again."
        )
    return graph.add("Sub", graph.first_match(strings, [MISSING_CELL, *map(category_pattern, categories)]), 1)


def encode_groups(graph: Graph, grouping: Grouping, inputs: Inputs) -> str:
    """Group ids. A missing or unknown group gets the number of groups, where the shared threshold is."""
    belongs = None
    for name, values in zip(grouping.columns, zip(*grouping.members, strict=True), strict=True):
        source = inputs[normalise(name)]
        if name in grouping.cuts:
            matches = _in_bands(graph, source, grouping, name, values)
        elif source["type"] == "float64":
            numbers = pd.to_numeric(list(map(value_key, values)), errors="coerce").astype(np.float64)
            matches = graph.add("Equal", graph.as_column(source["name"]), numbers)
        else:
            distinct = list(dict.fromkeys(values))
            found = graph.as_column(_category_index(graph, source["name"], distinct))
            matches = graph.add("Equal", found, [distinct.index(value) for value in values])
        belongs = matches if belongs is None else graph.add("And", belongs, matches)
    assert belongs is not None
    return graph.first_true(belongs)


def _in_bands(graph: Graph, source: dict[str, Any], grouping: Grouping, name: str, bands: Sequence[str]) -> str:
    numbers = graph.as_column(source["name"])
    if source["type"] == "string":
        # The column is also a categorical feature. Casting anything but a number would abort the run.
        is_number = graph.add("RegexFullMatch", numbers, pattern=NUMBER)
        text = graph.add("Where", is_number, numbers, np.array("NaN", dtype=object))
        numbers = graph.add("Cast", text, to=TensorProto.DOUBLE)
    all_bands = sensitive_values(pd.DataFrame({name: [0.0]}), name, grouping.cuts).keys
    positions = np.array([all_bands.index(value_key(band)) for band in bands])
    edges = np.array([-np.inf, *grouping.cuts[name], np.inf])
    above_start = graph.add("GreaterOrEqual", numbers, edges[positions])
    return graph.add("And", above_start, graph.add("Less", numbers, edges[positions + 1]))
