"""Checks on the arrays that the figures are computed from, shared by the torchmetrics and the audit."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lightning_fair.errors import InputError
from lightning_fair.schema import NO_GROUP

SCORES_AS_IDS = (
    "predictions must be class ids, but look like scores. Pass (scores > threshold) for two classes, "
    "or scores.argmax(-1) for more."
)


def checked_ids(name: str, values: ArrayLike, count: int, rows: int | None = None, lowest: int = 0) -> NDArray:
    """Return `[N]` or `[N, 1]` whole numbers from `lowest` to below `count` as int64 `[N]`."""
    array = np.atleast_1d(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be whole numbers, not values of type {array.dtype}.")
    if array.size != len(array) or (array.dtype.kind == "f" and (array != np.floor(array)).any()):
        if name == "predictions" and not np.isnan(array).any():
            raise InputError(SCORES_AS_IDS)
        raise InputError(f"{name} must hold one whole number for each row, with none missing.")
    if rows is not None and len(array) != rows:
        raise InputError(f"Expected {rows} {name}, one for each row, but got {len(array)}.")
    if array.size and (array.min() < lowest or array.max() >= count):
        found = array.min() if array.min() < lowest else array.max()
        setting = f"num_{name}" if name in ("groups", "levels") else "num_classes"
        raise InputError(
            f"{name} must lie between {lowest} and {count - 1}, as {setting} is {count}, but one is {found}."
        )
    return array.reshape(-1).astype(np.int64, copy=False)


def checked_rows(
    predictions: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike,
    num_groups: int,
    num_classes: int,
    lowest_label: int = 0,
) -> tuple[NDArray, NDArray, NDArray]:
    decisions = checked_ids("predictions", predictions, num_classes)
    return (
        decisions,
        checked_ids("labels", labels, num_classes, len(decisions), lowest_label),
        checked_ids("groups", groups, num_groups, len(decisions), NO_GROUP),
    )


def checked_scores(scores: ArrayLike, rows: int, num_classes: int) -> NDArray:
    """Return float64 scores: `[N]`, of class 1, for two classes, and `[N, C]` for more."""
    array = np.asarray(scores, dtype=np.float64)
    shapes = [(rows, num_classes), *([(rows,), (rows, 1)] if num_classes == 2 else [])]
    if array.shape not in shapes:
        raise InputError(f"scores must have shape {' or '.join(map(str, shapes))}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError("scores must be finite, but some are NaN or infinite.")
    return array[:, -1] if num_classes == 2 and array.ndim == 2 else array


def checked_amounts(name: str, values: ArrayLike, rows: int, lowest: int) -> NDArray:
    array = np.array(values, dtype=np.float64)
    if array.shape != (rows,) or not (np.isfinite(array) & (array >= lowest)).all():
        raise InputError(f"{name} must hold one finite number of at least {lowest} for each of the {rows} rows.")
    return array


def checked_features(features: ArrayLike, rows: int) -> NDArray:
    array = np.asarray(features)
    if array.ndim != 2 or len(array) != rows or not array.shape[1]:
        raise InputError(f"features must have shape ({rows}, columns), not {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError("features must be finite, but some are NaN or infinite.")
    return array
