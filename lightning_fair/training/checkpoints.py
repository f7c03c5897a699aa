"""The checkpoint format: plain data, written atomically and read without unpickling objects."""

import functools
import io
import os
import random
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lightning_fair import specs
from lightning_fair.errors import InputError, listed
from lightning_fair.files import PathLike, atomic_path
from lightning_fair.namespace import pl

#: Everything of ours is under this key of Lightning's checkpoint.
KEY = "lightning_fair"
FORMAT = 1
PARTS = ("config", "layout", "thresholds", "kept_epoch", "history")

#: Model arguments that are factories, with the class that each must make.
FACTORIES: dict[str, type] = {"optimizer": Optimizer, "lr_scheduler": LRScheduler}
#: What any other model argument may be built from.
MODEL_PARTS = (specs.Describable, nn.Module)


def read_checkpoint(path: PathLike | IO[bytes]) -> dict[str, Any]:
    if isinstance(path, str | os.PathLike):
        if not (file := Path(path).expanduser()).is_file():
            raise InputError(f"There is no checkpoint file at {path}.")
        content = file.read_bytes()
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


def own_part(checkpoint: object, source: object = "given") -> dict[str, Any]:
    stored = checkpoint.get(KEY) if isinstance(checkpoint, dict) else None
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        raise InputError(f"The checkpoint {source} was not written by a lightning_fair model.")
    if stored["format"] > FORMAT:
        raise InputError(
            f"The checkpoint {source} has format {stored['format']}, which is newer than the format {FORMAT} "
            "that this version reads. Upgrade lightning_fair."
        )
    if lacking := [name for name in PARTS if name not in stored]:
        raise InputError(f"The checkpoint {source} is corrupt: it lacks {listed(lacking)}.")
    return stored


def require_fitting_weights(model: pl.LightningModule, weights: Mapping[str, Tensor]) -> None:
    stored, built = ({name: values.shape for name, values in one.items()} for one in (weights, model.state_dict()))
    if stored != built and model.strict_loading:
        differing = sorted({name for name, _ in stored.items() ^ built.items()})
        raise InputError(f"The checkpoint's weights do not fit this network. They differ at {listed(differing, 4)}.")


class SafeCheckpointIO(pl.plugins.TorchCheckpointIO):
    """Lightning's own writer copies from the temp folder, which a kill can interrupt, and hides permission errors."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if "://" in str(path):
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        # Through memory, because torch's writer reports a full disk as an obscure RuntimeError.
        content = io.BytesIO()
        torch.save(checkpoint, content)
        with atomic_path(path) as scratch:
            scratch.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return super().load_checkpoint(path, weights_only=True) if "://" in str(path) else read_checkpoint(path)


def model_arguments(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Rebuild a model's constructor arguments. Those that are given again win."""
    arguments = dict(given)
    for name, described in stored.items():
        if name in given:
            continue
        if name in FACTORIES and described is not None:
            arguments[name] = _factory(name, described)
        elif specs.is_stored(described):
            arguments[name] = specs.build(described, MODEL_PARTS)
        else:
            raise InputError(not_stored_message(name))
    return arguments


def not_stored_message(name: str) -> str:
    return f"This run was given `{name}` as a ready-made object, which a checkpoint does not hold. Pass `{name}` again."


def _factory(name: str, described: Any) -> Callable[..., Any]:
    if isinstance(described, str):
        return specs.import_class(described, FACTORIES[name])
    if specs.is_stored(described):
        return functools.partial(specs.import_class(described["class_path"], FACTORIES[name]), **described["init_args"])

    # Only training needs it, so a model that is loaded to predict should not have to supply it.
    def ask_again(_: object) -> None:
        raise InputError(not_stored_message(name))

    return ask_again


def random_state(device: torch.device) -> dict[str, Any]:
    """Lightning does not save this, and without it a resumed run draws other numbers."""
    return {
        "python": random.getstate(),
        "numpy": specs.describe(np.random.get_state()),  # noqa: NPY002
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
    }


def restore_random_state(state: Mapping[str, Any], device: torch.device) -> None:
    random.setstate(state["python"])
    np.random.set_state(tuple(state["numpy"]))  # noqa: NPY002
    torch.set_rng_state(state["torch"].cpu())
    if device.type == "cuda" and state["cuda"] is not None:
        torch.cuda.set_rng_state(state["cuda"].cpu(), device)
