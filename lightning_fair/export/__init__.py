"""A trained model as one ONNX file, with its preprocessing and decision rule inside."""

from importlib.util import find_spec
from pathlib import Path

from lightning_fair.errors import InputError
from lightning_fair.files import PathLike, atomic_path
from lightning_fair.prediction.trained import ModelSource, load_trained

__all__ = ["export_onnx"]


def export_onnx(model: ModelSource, output: PathLike, *, prefix: str = "") -> None:
    """Write a model that takes one input per raw column, and gives the `score` and `prediction` of `predict`.

    Args:
        model: A trained model, which is left unchanged, or the path of its checkpoint.
        output: An .onnx file, which is written atomically.
        prefix: Goes before the names of the outputs, for a model with an input called `score` or `prediction`.
    """
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("Export needs an extra: pip install 'lightning_fair[onnx]'.")
    from lightning_fair.export.assembly import assemble

    output = Path(output).expanduser()
    if output.suffix.lower() != ".onnx":
        raise InputError(f"The output must be an .onnx file, not {output}.")
    trained = load_trained(model)
    with atomic_path(output, trained.files) as scratch:
        scratch.write_bytes(assemble(trained, prefix).SerializeToString())
