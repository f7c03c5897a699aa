"""The network and the decision rule as ONNX, traced from the model's own code and checked against it."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import ModelProto
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors
from onnxscript import opset20
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lightning_fair.errors import InputError
from lightning_fair.export.graph import OPSET
from lightning_fair.model import Model
from lightning_fair.schema.features import LARGEST_INPUT

#: Far above what another order of sums changes in a score, and far below what a wrong graph does.
_TOLERANCE = 1e-4
_RUNTIME_ERRORS = (
    runtime_errors.Fail,
    runtime_errors.InvalidArgument,
    runtime_errors.InvalidGraph,
    runtime_errors.NotImplemented,
)


class _DetachCopies(TorchFunctionMode):
    """Lets `deepcopy` take the tensors that a network keeps from its last call, as hessQuik and weight norms do."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


class _Decision(nn.Module):
    """Gives the score, the class id and every class's score. Rows that `predict` refuses get NaN and -1."""

    def __init__(self, model: Model, dtype: torch.dtype) -> None:
        super().__init__()
        with _DetachCopies():
            self.model = copy.deepcopy(model)
        self.network, self.proxies = self.model.network.to("cpu", dtype), self.model.rule.proxies
        self.dtype = dtype
        self.eval()

    def forward(self, x: Tensor, group: Tensor | None = None) -> tuple[Tensor, ...]:
        decisions = self.model.forward(x.to(self.dtype), group)
        logits = decisions.logits
        by_class = logits if logits.ndim == 2 else logits[:, None]
        sound = (x.abs() <= LARGEST_INPUT).all(1) & by_class.isfinite().all(1)
        scores = decisions.score.reshape(by_class.shape).where(sound[:, None], torch.nan)
        score = scores.amax(1).where(sound, torch.nan)
        return score, decisions.prediction.where(sound, -1), scores


def trace_decision(model: Model) -> ModelProto:
    """A graph from `x`, and `group` if the model needs it, to `score`, `class_id` and `class_scores`."""
    try:
        if model.as_input(torch.zeros(1)).dtype == torch.float64:
            try:
                return _trace(model, torch.float64)
            except runtime_errors.NotImplemented:
                # onnxruntime has some operators, Softplus among them, only in float32.
                pass
        return _trace(model, torch.float32)
    except (torch.onnx.OnnxExporterError, *_RUNTIME_ERRORS) as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise InputError(
            "This network cannot be written as ONNX. Its forward must use standard operators, and not branch on "
            f"its input's values or row count. The exporter says: {cause}"
        ) from error


def _trace(model: Model, dtype: torch.dtype) -> ModelProto:
    decision = _Decision(model, dtype)
    example = _probe(model, rows=5)
    with _quiet_exporter():
        program = torch.onnx.export(
            decision,
            tuple(example.values()),
            input_names=list(example),
            output_names=["score", "class_id", "class_scores"],
            dynamic_shapes=[{0: torch.export.Dim("rows", max=2**40)}] * len(example),
            opset_version=OPSET,
            dynamo=True,
            custom_translation_table={torch.ops.aten.squeeze.dim: _squeeze, torch.ops.aten.squeeze.default: _squeeze},
            verbose=False,
        )
    assert program is not None
    traced = program.model_proto
    _strip_notes(traced)
    _require_same_scores(traced, decision)
    return traced


def _squeeze(values: Any, dim: int | None = None) -> Any:
    """Drop only axes whose length is always 1, as the trace did.

    The exporter's own translations fail on `squeeze(-1)` of several logits, and on `squeeze()` of a single row.
    """
    rank = len(values.shape)
    axes = [axis for axis in range(rank) if values.shape[axis] == 1 and dim in (None, axis, axis - rank)]
    return opset20.Squeeze(values, axes) if axes else opset20.Identity(values)  # type: ignore[arg-type]


def _probe(model: Model, rows: int) -> dict[str, Tensor]:
    assert model.inputs is not None
    x = torch.randn(rows, model.inputs, generator=torch.Generator().manual_seed(rows), dtype=torch.float32)
    return {"x": x} | ({"group": torch.arange(rows) % len(model.rule.group_offsets)} if model.rule.needs_groups else {})


def _require_same_scores(traced: ModelProto, decision: _Decision) -> None:
    """A trace silently fixes whatever Python computed on the way, such as a row count or a random number."""
    session = onnxruntime.InferenceSession(traced.SerializeToString(), providers=["CPUExecutionProvider"])
    for rows in (1, 64):
        probe = _probe(decision.model, rows)
        with torch.no_grad():
            expected = decision(**probe)[-1].numpy()
        (found,) = session.run(["class_scores"], {name: values.numpy() for name, values in probe.items()})
        if not np.allclose(found, expected, rtol=0, atol=_TOLERANCE, equal_nan=True):
            raise InputError(
                "As ONNX, this network gives other scores, so nothing was written. Its forward must not draw "
                "random numbers in eval mode, or depend on the row count."
            )


def _strip_notes(message: Any) -> None:
    """The exporter notes a stack trace, with this machine's paths, on every node."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _strip_notes(part)


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It remarks on torchvision and on its own deprecations, which a user can do nothing about."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
