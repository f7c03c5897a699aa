"""Running a network as it decides, whatever mode its owner has it in."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


@contextmanager
def in_eval_mode(network: nn.Module) -> Iterator[None]:
    """Eval mode keeps rows independent and statistics fixed. Each submodule gets its own flag back."""
    training = [part for part in network.modules() if part.training]
    _set_training(training, False)
    try:
        yield
    finally:
        _set_training(training, True)


def _set_training(parts: list[nn.Module], training: bool) -> None:
    for part in parts:
        # Straight into `vars`, since `nn.Module.__setattr__` is slow enough to show on every training step.
        if "training" in (state := vars(part)):
            state["training"] = training
        else:
            # A TorchScript module keeps its flag elsewhere.
            part.training = training
