"""Joining the encoding, the traced network and the class names into one model that describes itself."""

import json
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, checker, compose, helper

from lightning_fair.export import spelling
from lightning_fair.export.columns import Inputs, describe_inputs, encode_features, encode_groups, void_infinite_bands
from lightning_fair.export.graph import INNER, Graph
from lightning_fair.export.tracing import trace_decision
from lightning_fair.prediction.scoring import require_free_names
from lightning_fair.prediction.trained import Trained
from lightning_fair.schema.values import MISSING

FORMAT = 1
_TRACED = f"{INNER}traced/"
_TYPES = {"float64": TensorProto.DOUBLE, "string": TensorProto.STRING}


def assemble(trained: Trained, prefix: str) -> ModelProto:
    model, schema, _ = trained
    classes = schema.label.classes
    inputs = describe_inputs(schema, model.rule.needs_groups)
    score, prediction, class_scores = (prefix + name for name in ("score", "prediction", "class_scores"))
    added = [score, prediction, class_scores] if len(classes) > 2 else [score, prediction]
    require_free_names(added, [described["name"] for described in inputs.values()])
    traced = compose.add_prefix(trace_decision(model), _TRACED)
    score_type = traced.graph.output[0].type.tensor_type.elem_type

    graph = Graph()
    graph.add("Identity", void_infinite_bands(graph, encode_features(graph, schema), inputs), name=f"{_TRACED}x")
    if model.rule.needs_groups:
        graph.add("Identity", encode_groups(graph, schema.grouping, inputs), name=f"{_TRACED}group")
    graph.nodes += traced.graph.node
    graph.add("Identity", f"{_TRACED}score", name=score)
    # The name at the end is the one that a class id of -1 finds.
    graph.add("Gather", np.array([*classes, ""], dtype=object), f"{_TRACED}class_id", name=prediction)
    outputs: list[tuple[str, int, list[str | int]]] = [
        (score, score_type, ["rows"]),
        (prediction, TensorProto.STRING, ["rows"]),
    ]
    if len(classes) > 2:
        graph.add("Identity", f"{_TRACED}class_scores", name=class_scores)
        outputs.append((class_scores, score_type, ["rows", len(classes)]))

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
        producer_name="lightning_fair",
    )
    described = _metadata(trained, inputs) | {"precision": helper.tensor_dtype_to_np_dtype(score_type).name}
    helper.set_model_props(whole, {key: json.dumps(value, ensure_ascii=False) for key, value in described.items()})
    checker.check_model(whole)
    return whole


def _metadata(trained: Trained, inputs: Inputs) -> dict[str, Any]:
    model, schema, _ = trained
    described: dict[str, Any] = {
        "format": FORMAT,
        "inputs": list(inputs.values()),
        "label": schema.label.name,
        "classes": schema.label.classes,
        "spelling": spelling.RULE + " A string that matches no category counts as none of them.",
        "missing": {"float64": "NaN", "string": sorted(MISSING)},
        "refused": "A row with an infinite or enormous number gets a score of NaN and an empty prediction.",
    }
    if len(schema.label.classes) > 2:
        return described | {"decision": "The class with the highest of class_scores. score is that class's."}
    described["decision"] = "score is that of the second class, which is predicted where score is above 0.5."
    if model.rule.needs_groups:
        cutoffs = (1 + np.tanh(np.array(model.rule.group_offsets) / 2)) / 2
        described["decision"] += " A row in one of the groups of group_thresholds has that threshold in place of 0.5."
        described["group_thresholds"] = dict(zip(schema.grouping.names, cutoffs.tolist(), strict=True))
    return described
