"""A trained model as one ONNX file, with its preprocessing and decision rule inside."""

from importlib.util import find_spec
from pathlib import Path

from lightning_fair.errors import InputError
from lightning_fair.files import PathLike, atomic_path, require_replaceable
from lightning_fair.prediction.sources import ModelSource, as_model, paths_among

__all__ = ["export_onnx"]


def export_onnx(model: ModelSource, output: PathLike, *, prefix: str = "", overwrite: bool = False) -> None:
    """Write a model that takes one input per raw column, and gives the figures and the prediction of `predict`.

    Args:
        model: A Model or a RobustModule, which is left unchanged, or the path of a checkpoint.
        output: An .onnx file. It appears only once it has given the answers of `predict` on made-up rows.
        prefix: Goes before the names of the outputs, for a model with an input called `score` or the like.
        overwrite: Replace `output` even if it is not an earlier export.
    """
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("Export needs an extra: pip install 'lightning_fair[onnx]'.")
    from lightning_fair.export.assembly import assemble, is_export
    from lightning_fair.export.checking import require_same_answers
    from lightning_fair.export.tracing import trace_decision

    if Path(output).suffix.lower() != ".onnx":
        raise InputError(f"The output must be an .onnx file, not {output}.")
    trained = as_model(model)
    trained.require_schema()
    with atomic_path(output, paths_among(model)) as scratch:
        require_replaceable(output, "an earlier export", is_export, overwrite)
        traced, as_traced = trace_decision(trained)
        scratch.write_bytes(assemble(as_traced, traced, prefix).SerializeToString())
        require_same_answers(scratch, as_traced, prefix)
