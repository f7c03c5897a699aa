"""The network and the decision rule as ONNX, traced from the model's own code."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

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

RUNTIME_ERRORS = (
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
    """Gives the class id, then each figure as `[B, 1]` or `[B, C]`. Rows that `predict` refuses get -1 and NaN."""

    def __init__(self, model: Model, dtype: torch.dtype) -> None:
        super().__init__()
        with _DetachCopies():
            self.model = copy.deepcopy(model)
        self.network, self.proxies = self.model.network.to("cpu", dtype), self.model.rule.proxies
        self.dtype = dtype
        self.eval()

    def forward(self, x: Tensor, group: Tensor | None = None) -> tuple[Tensor, ...]:
        decisions = self.model.forward(x.to(self.dtype), group)
        by_class = decisions.logits if decisions.logits.ndim == 2 else decisions.logits[:, None]
        sound = (x.abs() <= LARGEST_INPUT).all(1) & by_class.isfinite().all(1)
        figures = (getattr(decisions, name).reshape(by_class.shape) for name in figures_of(self.model))
        return decisions.prediction.where(sound, -1), *(one.where(sound[:, None], torch.nan) for one in figures)


def figures_of(model: Model) -> list[str]:
    return ["score", "probability"] if model.calibration else ["score"]


def trace_decision(model: Model) -> tuple[ModelProto, Model]:
    """A graph from `x`, and `group` if needed, to `class_id` and the figures. Then the model in its precision."""
    try:
        if model.as_input(torch.zeros(1)).dtype == torch.float64:
            # onnxruntime has some operators, Softplus among them, only in float32.
            with suppress(runtime_errors.NotImplemented):
                traced, as_traced = _trace(model, torch.float64)
                onnxruntime.InferenceSession(traced.SerializeToString(), providers=["CPUExecutionProvider"])
                return traced, as_traced
        return _trace(model, torch.float32)
    except (torch.onnx.OnnxExporterError, *RUNTIME_ERRORS) as error:
        raise untraceable(error) from error


def untraceable(error: Exception) -> InputError:
    cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
    return InputError(
        "This network cannot be written as ONNX. Its forward must use standard operators, and not branch on "
        f"its input's values or row count. The exporter says: {cause}"
    )


def _trace(model: Model, dtype: torch.dtype) -> tuple[ModelProto, Model]:
    decision = _Decision(model, dtype)
    example = {"x": torch.zeros(5, model.require_schema().width, dtype=torch.float32)}
    example |= {"group": torch.zeros(5, dtype=torch.long)} if model.rule.needs_groups else {}
    with _quiet_exporter():
        program = torch.onnx.export(
            decision,
            tuple(example.values()),
            input_names=list(example),
            output_names=["class_id", *figures_of(model)],
            dynamic_shapes=[{0: torch.export.Dim("rows", max=2**40)}] * len(example),
            opset_version=OPSET,
            dynamo=True,
            custom_translation_table={torch.ops.aten.squeeze.dim: _squeeze, torch.ops.aten.squeeze.default: _squeeze},
            verbose=False,
        )
    assert program is not None
    traced = program.model_proto
    _strip_notes(traced)
    return traced, decision.model


def _squeeze(values: Any, dim: int | None = None) -> Any:
    """Drop only axes whose length is always 1, as the trace did.

    The exporter's own translations fail on `squeeze(-1)` of several logits, and on `squeeze()` of a single row.
    """
    rank = len(values.shape)
    axes = [axis for axis in range(rank) if values.shape[axis] == 1 and dim in (None, axis, axis - rank)]
    return opset20.Squeeze(values, axes) if axes else opset20.Identity(values)  # type: ignore[arg-type]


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
