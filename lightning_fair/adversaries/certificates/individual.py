"""Proven individual fairness: decisions that cannot change, whatever some columns hold."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lightning_fair.adversaries.base import outside_graphs
from lightning_fair.adversaries.basis import Basis, Swaps
from lightning_fair.adversaries.certificates.proof import NoCertificateError, prove
from lightning_fair.adversaries.inputs import Inputs, Name
from lightning_fair.adversaries.trial import Trial, open_trial
from lightning_fair.errors import InputError
from lightning_fair.networks.logits import predicted_class
from lightning_fair.schema import Schema

# Up to this many combinations of values, trying them all costs less than a proof.
FEW_COMBINATIONS = 16
# A relaxation is loose over a column's whole range. The ranges are halved this many times in all before a row fails.
HALVINGS = 6


class _Listed(NamedTuple):
    """A column's inputs, and what they are for each value that it may take, `[values, inputs]`."""

    span: slice
    options: Tensor
    is_numeric: bool


class _Range(NamedTuple):
    place: int
    low: float
    high: float


@outside_graphs
def certify_unchanged(
    network: nn.Module,
    x: Tensor,
    columns: Mapping[Name, Sequence[object] | None] | Sequence[Name],
    schema: Schema | None = None,
    threshold: Tensor | float = 0.0,
    with_own: bool = True,
) -> Tensor:
    """`[B]` booleans: whether each row provably keeps its decision when the named columns take other values.

    For categories and listed values the answer is exact, on any network. A numeric column's range is covered by
    `certify`, piece by piece.

    >>> network = nn.Linear(2, 1, bias=False).requires_grad_(False)
    >>> _ = network.weight.fill_(1)
    >>> certify_unchanged(network, torch.tensor([[0.0, 2.0], [0.0, -0.5]]), {0: [0, 1]})
    tensor([ True, False])

    Args:
        network: Maps rows to logits.
        x: Float rows, `[B, inputs]`.
        columns: Names, or for each name a list of values. With no list, a categorical column takes each of its
            categories, and a numeric one any value in the range seen in training.
        schema: What names the columns. Without it they are positions, and need lists.
        threshold: With two classes, class 1 is chosen where the logit exceeds it.
        with_own: Whether the row's own values count too. If not, the named values need only agree with each other.

    Raises:
        NoCertificateError: A numeric column has no list, and its range is unknown or the network cannot be bounded.
    """
    if x.ndim != 2 or not len(columns):
        raise InputError("Individual fairness needs flat rows, and the names of one or more columns.")
    inputs, listed, ranges = Inputs(x.shape[1], schema), [], []
    named = (
        columns if isinstance(columns, Mapping) else dict.fromkeys([columns] if isinstance(columns, str) else columns)
    )
    for name, values in named.items():
        span = inputs.span(name)
        if values is not None and (isinstance(values, str) or not len(values)):
            raise InputError(f"Column {name!r} needs a list of one or more values, not {values!r}.")
        if values is None and span.start in inputs.numeric:
            if not (column := inputs.numeric[span.start]).seen:
                raise NoCertificateError(f"No proof: the range of column {name!r} is not known. List its values.")
            ranges.append(_Range(span.start, *column.to_inputs(column.seen).tolist()))
            values = column.seen[:1]
        listed.append(_Listed(span, _options(inputs, name, values).to(x), span.start in inputs.numeric))

    with open_trial(network, x, torch.zeros(len(x), device=x.device), 1.0, None, threshold) as trial:
        start = trial.x.clone()
        for span, options, _ in listed:
            start[:, span] = options[0]
        trial = replace(trial, x=start, y=predicted_class(trial.logits((trial.x if with_own else start).clone())))
        choices = [column for column in listed if len(column.options) > 1]
        return _unchanged(trial, choices, ranges, HALVINGS) & x.isfinite().all(1)


def _options(inputs: Inputs, name: Name, values: Sequence[object] | None) -> Tensor:
    span = inputs.span(name)
    identity = torch.eye(span.stop - span.start, dtype=torch.float64)
    if column := inputs.numeric.get(span.start):
        try:
            return torch.from_numpy(column.to_inputs(np.array(values, dtype=np.float64)))[:, None] * identity[0]
        except (TypeError, ValueError) as error:
            raise InputError(f"Column {name!r} is numeric, so it cannot take the values {values!r}.") from error
    assert inputs.schema
    if values is None:
        places = [place for place, is_open in inputs.categories(name).items() if is_open]
    else:
        places = [inputs.schema.position(str(name), str(value)) for value in values]
    return identity[[place - span.start for place in places]]


def _unchanged(trial: Trial, choices: list[_Listed], ranges: list[_Range], halvings: int) -> Tensor:
    """Prove what can be proven for all values at once, and take the other rows through the cases one by one."""
    is_open = trial.surviving(torch.ones_like(trial.y, dtype=torch.bool), None)
    if not choices and not ranges:
        return is_open
    holds = torch.zeros_like(is_open)
    if ranges or math.prod(len(column.options) for column in choices) > FEW_COMBINATIONS:
        with suppress(*([] if ranges else [NoCertificateError])):
            holds = prove(_relaxed(trial, choices, ranges))[0]
    if not choices and not halvings:
        return holds
    rows = (is_open & ~holds).nonzero()[:, 0]
    for case in range(len(choices[0].options) if choices else 2):
        if not len(rows):
            break
        part = trial.rows(rows)
        if choices:
            part.x[:, choices[0].span] = choices[0].options[case]
            rows = rows[_unchanged(part, choices[1:], ranges, halvings)]
        else:
            (place, low, high), *others = ranges
            part.x[:, place] = middle = (low + high) / 2
            half = _Range(place, *((low, middle), (middle, high))[case])
            rows = rows[_unchanged(part, [], [*others, half], halvings - 1)]
    return holds.index_fill_(0, rows, True)


def _relaxed(trial: Trial, choices: list[_Listed], ranges: list[_Range]) -> Trial:
    """A box, with swaps, that holds every case."""
    x, scales, categories = trial.x.clone(), torch.zeros(trial.x.shape[1], dtype=torch.float64), []
    for span, options, is_numeric in choices:
        if is_numeric:
            ranges = [*ranges, _Range(span.start, *map(float, options[:, 0].aminmax()))]
        else:
            categories.append(dict(enumerate(options.any(0).tolist(), span.start)))
    for place, low, high in ranges:
        x[:, place], scales[place] = (low + high) / 2, (high - low) / 2
    columns, swaps = scales.nonzero()[:, 0], Swaps.among(len(categories), categories) if categories else None
    return replace(trial, x=x, basis=Basis(len(scales), columns, scales[columns], is_box=True, swaps=swaps).to(x))
