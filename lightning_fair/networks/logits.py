"""What a network's output means: its shape, each row's loss and margin, and the class it picks."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lightning_fair.errors import InputError

#: Maps logits and labels to one loss per row.
RowLoss = Callable[[Tensor, Tensor], Tensor]


def logits_of(network: Callable[[Tensor], Any], x: Tensor) -> Tensor:
    """Run a network, and return `[B]` if it gives one logit or `[B, C]` if it gives one per class."""
    output = network(x)
    # hessQuik returns (value, gradient, Hessian).
    logits = output[0] if isinstance(output, tuple) else output
    if not isinstance(logits, Tensor) or logits.ndim not in (1, 2) or logits.shape[0] != x.shape[0]:
        if isinstance(logits, Tensor) and logits.ndim < 2 and len(x) == 1:
            # A network that ends in `squeeze()` loses the batch axis of a single row.
            return logits.reshape(1, -1).squeeze(-1)
        found = f"shape {list(logits.shape)}" if isinstance(logits, Tensor) else f"type {type(logits).__name__}"
        raise InputError(
            f"The network's output has {found} for {len(x)} rows. It must be logits of shape [B] or [B, 1] "
            "for two classes, or [B, C] for C classes."
        )
    return logits.squeeze(-1) if logits.ndim == 2 and logits.shape[1] == 1 else logits


def class_count(logits: Tensor) -> int:
    return 2 if logits.ndim == 1 else logits.shape[1]


def require_labels(y: Tensor, rows: int, classes: int) -> None:
    """Refuse labels that the logits do not cover. Values are read only on the CPU, where that is free."""
    if y.shape != (rows,):
        raise InputError(f"The labels have shape {list(y.shape)}; {rows} rows need [{rows}] class ids.")
    if y.is_cpu and rows:
        lowest, highest = map(int, torch.aminmax(y))
        if lowest < 0 or highest >= classes:
            raise InputError(
                f"The network's output has the shape for {classes} classes, but the labels run from "
                f"{lowest} to {highest}. Labels are class ids from 0, and C > 2 classes need [B, C] logits."
            )


def one_logit(logits: Tensor) -> Tensor:
    """Two classes as one logit, `[B]`. More classes stay `[B, C]`."""
    return logits[:, 1] - logits[:, 0] if logits.ndim == 2 and logits.shape[1] == 2 else logits


def cross_entropy(logits: Tensor, y: Tensor) -> Tensor:
    if logits.ndim == 1:
        return functional.binary_cross_entropy_with_logits(logits, y.to(logits.dtype), reduction="none")
    return functional.cross_entropy(logits, y, reduction="none")


def rival_logits(logits: Tensor, y: Tensor) -> Tensor:
    """Each wrong class's lead over the true class, `[B, C]`, with minus infinity at the true class."""
    true_class = y[:, None]
    return (logits - logits.gather(1, true_class)).scatter(1, true_class, -torch.inf)


def margin(logits: Tensor, y: Tensor) -> Tensor:
    """The `m` of `cross_entropy = softplus(m)`. Its gradient does not vanish on confident rows."""
    return logits * (1 - 2 * y) if logits.ndim == 1 else rival_logits(logits, y).logsumexp(1)


def predicted_class(logits: Tensor) -> Tensor:
    # From logits, because in bfloat16 a probability just over a half rounds to a half.
    return (logits > 0).long() if logits.ndim == 1 else logits.argmax(1)


def probabilities(logits: Tensor) -> Tensor:
    """The probability of class 1, `[B]`, or of each class, `[B, C]`."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    return logits.sigmoid() if logits.ndim == 1 else logits.softmax(1)
