"""Joining the encoding, the traced network and the class names into one model that describes itself."""

import json
from typing import IO, Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, checker, compose, helper

from lightning_fair.export import spelling
from lightning_fair.export.columns import Inputs, describe_inputs, encode_features, encode_groups, void_infinite_bands
from lightning_fair.export.graph import INNER, Graph
from lightning_fair.export.tracing import figures_of
from lightning_fair.model import Model
from lightning_fair.model.scoring import require_free_names
from lightning_fair.schema.values import MISSING

FORMAT = 2
_PRODUCER = "lightning_fair"
_TRACED = f"{INNER}traced/"
_TYPES = {"float64": TensorProto.DOUBLE, "string": TensorProto.STRING}
#: With more than two classes, the output that has a figure for each.
_OF_EACH_CLASS = {"score": "class_scores", "probability": "class_probabilities"}


def is_export(file: IO[bytes]) -> bool:
    try:
        return ModelProto.FromString(file.read()).producer_name == _PRODUCER
    except DecodeError:
        return False


def assemble(model: Model, traced: ModelProto, prefix: str) -> ModelProto:
    schema, traced = model.require_schema(), compose.add_prefix(traced, _TRACED)
    classes, inputs = schema.label.classes, describe_inputs(schema, model.rule.needs_groups)
    score_type = traced.graph.output[1].type.tensor_type.elem_type

    graph = Graph()
    features = void_infinite_bands(graph, encode_features(graph, schema), inputs)
    if model.rule.needs_groups:
        groups, is_unknown = encode_groups(graph, schema.grouping, inputs)
        graph.add("Identity", groups, name=f"{_TRACED}group")
        features = graph.add("Where", graph.as_column(is_unknown), np.float32("nan"), features)
    graph.add("Identity", features, name=f"{_TRACED}x")
    graph.nodes += traced.graph.node
    class_id = f"{_TRACED}class_id"
    outputs: list[tuple[str, int, list[str | int]]] = []
    for figure in figures_of(model):
        values, name = _TRACED + figure, prefix + figure
        chosen = graph.add("GatherElements", values, graph.as_column(class_id), axis=1) if len(classes) > 2 else values
        outputs.append((graph.add("Squeeze", chosen, [1], name=name), score_type, ["rows"]))
        if len(classes) > 2:
            each = graph.add("Identity", values, name=prefix + _OF_EACH_CLASS[figure])
            outputs.append((each, score_type, ["rows", len(classes)]))
    # The name at the end is the one that a class id of -1 finds.
    prediction = graph.add("Gather", np.array([*classes, ""], dtype=object), class_id, name=f"{prefix}prediction")
    outputs.insert(1, (prediction, TensorProto.STRING, ["rows"]))
    require_free_names([name for name, *_ in outputs], [described["name"] for described in inputs.values()])

    whole = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "classifier",
            [helper.make_tensor_value_info(one["name"], _TYPES[one["type"]], ["rows"]) for one in inputs.values()],
            [helper.make_tensor_value_info(*output) for output in outputs],
            [*graph.constants, *traced.graph.initializer],
        ),
        # Left open, this would be the onnx package's newest, which onnxruntime often cannot read yet.
        ir_version=traced.ir_version,
        opset_imports=traced.opset_import,
        functions=traced.functions,
        producer_name=_PRODUCER,
    )
    described = _metadata(model, inputs) | {"precision": helper.tensor_dtype_to_np_dtype(score_type).name}
    helper.set_model_props(whole, {key: json.dumps(value, ensure_ascii=False) for key, value in described.items()})
    checker.check_model(whole)
    return whole


def group_thresholds(model: Model) -> list[float]:
    """Each group's threshold on `score`, if it has one of its own."""
    return ((1 + np.tanh(np.array(model.rule.group_offsets) / 2)) / 2).tolist()


def _metadata(model: Model, inputs: Inputs) -> dict[str, Any]:
    schema = model.require_schema()
    described: dict[str, Any] = {
        "format": FORMAT,
        "inputs": list(inputs.values()),
        "label": schema.label.name,
        "classes": schema.label.classes,
        "favourable": schema.label.favourable,
        "rule": model.rule.description or None,
        "spelling": spelling.RULE + " A string that matches no category counts as none of them.",
        "missing": {"float64": "NaN", "string": sorted(MISSING)},
        "refused": "A row with an infinite or enormous number, or with a group that group_thresholds lacks, gets a "
        "score of NaN and an empty prediction.",
    }
    if model.calibration:
        described["probability"] = "The calibrated chance of score's class. The rule does not change it."
    if len(schema.label.classes) > 2:
        return described | {"decision": "The class with the highest of class_scores. score is that class's."}
    described["decision"] = "score is that of the second class, which is predicted where score is above 0.5."
    if model.rule.needs_groups:
        described["decision"] += " A row in one of the groups of group_thresholds has that threshold in place of 0.5."
        described["group_thresholds"] = dict(zip(schema.grouping.names, group_thresholds(model), strict=True))
    return described
