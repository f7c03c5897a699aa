"""Fitting the proxies that some limits need."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from lightning_fair.batch import Batch
from lightning_fair.decisions.proxies import Proxies
from lightning_fair.metrics.limits import Comparison
from lightning_fair.schema import Schema

MOST_HEADS = 32
MOST_ROWS = 30_000
MOST_FEATURES = 640
#: The precision of a normal prior on each weight.
PRIOR = 3.0
ITERATIONS = 12
#: In standard errors of a correlation.
LEAST_EVIDENCE = 2.5


class Head(NamedTuple):
    """The chance that a row is in a group at a level, given its inputs and a label. None stands for any."""

    name: str
    slots: tuple[int, ...]
    level: int | None
    label: int | None


def heads_for(comparisons: Sequence[Comparison], counts: NDArray) -> list[Head]:
    """The terms of the Bayes-optimal fair rule (Menon and Williamson, 2018), given rows `[level, slot, label]`.

    A rate among the rows of one label needs the chance of the group given that label.
    """

    def listed(by_label: bool) -> list[Head]:
        heads = []
        for comparison in comparisons:
            is_conditional = by_label and comparison.limit.criterion != "independence"
            labels = np.flatnonzero(comparison.given.any((0, 2))).tolist() if is_conditional else [None]
            levels = range(len(counts)) if comparison.limit.within else [None]
            # Of two groups, the chance of one says all there is to say of the other.
            first = int(len(comparison.names) == 2 and not comparison.limit.within)
            for name, members in list(zip(comparison.names, comparison.members, strict=True))[first:]:
                slots = tuple(np.flatnonzero(members).tolist())
                heads += [Head(name, slots, level, label) for level in levels for label in labels]
        return list(dict.fromkeys(heads))

    def rows(head: Head) -> float:
        return counts[head.level][..., head.slots, :][..., head.label].sum()

    heads = listed(True) if len(listed(True)) <= MOST_HEADS else listed(False)
    return sorted(filter(rows, heads), key=rows, reverse=True)[:MOST_HEADS]


def targets_of(heads: Sequence[Head], rows: Batch) -> tuple[Tensor, Tensor]:
    """`[N, heads]` each: whether a row is in the head's group, and whether it counts for the head."""
    inside, counted = torch.zeros(2, len(heads), len(rows.y), dtype=torch.bool)
    for index, head in enumerate(heads):
        inside[index] = torch.isin(rows.group, torch.tensor(head.slots))
        if head.level is not None:
            inside[index] &= rows.level == head.level
        counted[index] = (rows.group >= 0) & (True if head.label is None else rows.y == head.label)
    return inside.T, counted.T


def are_telling(heads: Sequence[Head], chances: Tensor, rows: Batch) -> Tensor:
    """`[heads]`: whether held-out rows bear a head out. A rule would use one that they do not to fit noise."""
    inside, counted = targets_of(heads, rows)
    evidence = []
    for index, head in enumerate(heads):
        own = counted[:, index] & (True if head.level is None else rows.level == head.level)
        pair = torch.stack([chances[own, index], inside[own, index].to(chances)])
        evidence.append(float(torch.corrcoef(pair)[0, 1] * own.sum().sqrt()) if own.sum() > 2 else 0.0)
    return torch.tensor(evidence) > LEAST_EVIDENCE


@torch.no_grad()
def fit_proxies(heads: Sequence[Head], rows: Batch, schema: Schema | None, folds: int, barred: Tensor) -> Proxies:
    """Fit all heads and folds at once, on training rows. `barred` marks the inputs that they may not use."""
    rows = rows.spread(MOST_ROWS)
    proxies = Proxies(len(barred), schema, folds, len(heads))
    features = proxies.embedding(rows.x.flatten(1).float())
    inside, counted = (part.float() for part in targets_of(heads, rows))
    weight = counted if rows.weight is None else counted * rows.weight[:, None]
    share = ((weight * inside).sum(0) + 0.5) / (weight.sum(0) + 1)

    centre = features.mean(0)
    features -= centre
    allowed = ~torch.cat([barred, barred[proxies.embedding.sources]])
    if (used := allowed.nonzero()[:, 0]).numel() > MOST_FEATURES:
        telling = (features.T @ (weight * (inside - share))).abs().amax(1) / (features.norm(dim=0) + 1)
        used = telling.where(allowed, -1).topk(MOST_FEATURES).indices
    if len(used) < features.shape[1]:
        features = features[:, used]

    trains = torch.ones(len(features), 1) if rows.fold is None else rows.fold[:, None] != torch.arange(folds)
    weights, biases = _logistic(
        features, inside.repeat(1, folds), (trains[:, :, None] * weight[:, None]).flatten(1), share.repeat(folds)
    )
    proxies.weight[..., used] = weights.T.unflatten(0, (folds, -1))
    proxies.bias.copy_((biases - centre[used] @ weights).view(folds, -1))
    return proxies


def _logistic(features: Tensor, targets: Tensor, weight: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
    """Many penalised logistic regressions on the same centred features.

    Their Hessians at the start are all near a multiple of one matrix. In the coordinates that whiten it, a few
    quasi-Newton steps are enough.
    """
    curvature = (weight.mean(0) * share * (1 - share)).clamp_min(1e-6)
    sample = features[:: max(1, len(features) // 4000)]
    gram = (sample.T @ sample).double() * (len(features) / len(sample))
    gram.diagonal().mul_(1 + 1e-5).add_(PRIOR / curvature.median())
    whiten = torch.linalg.solve_triangular(torch.linalg.cholesky(gram).T, torch.eye(len(gram)).double(), upper=True)
    whiten, scale = whiten.float(), curvature.rsqrt()
    bias_scale = scale * len(features) ** -0.5

    def unpacked(point: NDArray) -> tuple[Tensor, Tensor]:
        values = torch.from_numpy(point).float().view(-1, len(scale))
        return whiten @ values[1:] * scale, share.logit() + values[0] * bias_scale

    def loss_and_slope(point: NDArray) -> tuple[float, NDArray]:
        weights, biases = unpacked(point)
        # With so few columns, the product is three times faster when they are laid out one after another.
        logits = torch.addmm(biases, features, weights.T.contiguous().T)
        loss = binary_cross_entropy_with_logits(logits, targets, weight, reduction="sum")
        errors = logits.sigmoid_().sub_(targets).mul_(weight)
        slopes = whiten.T @ ((errors.T @ features).T + PRIOR * weights) * scale
        slope = torch.cat([errors.sum(0, keepdim=True) * bias_scale, slopes])
        return float(loss + PRIOR * weights.square().sum() / 2), slope.flatten().double().numpy()

    start = np.zeros((len(gram) + 1) * len(scale))
    return unpacked(minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}).x)
