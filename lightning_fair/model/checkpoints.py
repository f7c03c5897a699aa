"""The checkpoint format: plain data, read without unpickling objects."""

import io
import os
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import torch
from torch import Tensor, nn

from lightning_fair import files
from lightning_fair.errors import InputError, listed
from lightning_fair.model.migrations import from_format_1

#: Everything of ours is under this key of Lightning's checkpoint.
KEY = "lightning_fair"
FORMAT = 2
PARTS = {1: ("config", "layout", "thresholds", "kept_epoch", "history"), 2: ("config", "model", "network", "run")}


def read_checkpoint(path: files.PathLike | IO[bytes]) -> dict[str, Any]:
    """Lightning's checkpoint, with our part in the present format."""
    if isinstance(path, str | os.PathLike):
        path = os.path.expanduser(path)  # noqa: PTH111
        if not files.exists(path) or files.is_folder(path):
            raise InputError(f"There is no checkpoint file at {path}.")
        content = files.read_bytes(path)
    else:
        content = path.read()
    try:
        # torch writes checksums but does not read them, so damaged weights would load in silence.
        if zipfile.ZipFile(io.BytesIO(content)).testzip() is not None:
            raise zipfile.BadZipFile
        checkpoint = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    # A damaged file fails anywhere inside the zip reader or the unpickler, with errors of many types.
    except Exception as error:
        raise InputError(
            f"The checkpoint {path} is corrupt, or holds objects other than plain data and tensors, which are "
            f"never loaded ({type(error).__name__})."
        ) from error
    own_part(checkpoint, path)
    return checkpoint


def own_part(checkpoint: Any, source: object = "given") -> dict[str, Any]:
    """Check our part of a checkpoint, bring it to the present format in place, and return it."""
    stored = checkpoint.get(KEY) if isinstance(checkpoint, dict) else None
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int) or stored["format"] < 1:
        raise InputError(f"The checkpoint {source} was not written by a lightning_fair model.")
    if stored["format"] > FORMAT:
        raise InputError(
            f"The checkpoint {source} has format {stored['format']}, which is newer than the format {FORMAT} "
            "that this version reads. Upgrade lightning_fair."
        )
    if lacking := [name for name in PARTS[stored["format"]] if name not in stored]:
        raise InputError(f"The checkpoint {source} is corrupt: it lacks {listed(lacking)}.")
    if stored["format"] == 1:
        checkpoint[KEY] = from_format_1(stored, checkpoint["state_dict"])
    return checkpoint[KEY]


def outputs_for(classes: int) -> int:
    """The logits that a built-in network gives."""
    return 1 if classes == 2 else classes


def require_fitting_weights(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    stored, built = ({name: values.shape for name, values in one.items()} for one in (weights, module.state_dict()))
    if stored != built:
        differing = sorted({name for name, _ in stored.items() ^ built.items()})
        raise InputError(f"The checkpoint's weights do not fit this network. They differ at {listed(differing, 4)}.")


def load_weights(module: nn.Module, weights: Mapping[str, Tensor], strict: bool = True) -> None:
    """In float64 if they were stored so."""
    if strict:
        require_fitting_weights(module, weights)
    if any(values.dtype == torch.float64 for values in weights.values()):
        module.double()
    module.load_state_dict(weights, strict=strict)
