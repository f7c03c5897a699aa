"""Networks trained with fairret's penalty and with inFairness's SenSeI."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from fairret.loss import NormLoss
from fairret.statistic import FalsePositiveRate, PositiveRate, TruePositiveRate
from inFairness.distances import LogisticRegSensitiveSubspace, SquaredEuclideanDistance
from inFairness.fairalgo import SenSeI
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.support.census import Census, Decide, People, merit
from benchmarks.support.networks import Shape, build

FAIRRET_STRENGTHS = (0.03, 0.1, 0.2, 0.5, 1.0)
# Large batches, as a rate among high-income women needs some of them in every batch.
FAIRRET_EPOCHS, FAIRRET_WARMUP_EPOCHS, FAIRRET_BATCH = 30, 3, 1024


class _Candidate(NamedTuple):
    merit: tuple[float, float]
    network: nn.Module


@torch.no_grad()
def _positive(network: nn.Module, people: People) -> NDArray:
    return (network(torch.from_numpy(people.x))[:, 0] > 0).long().numpy()


def _best_fairret_epoch(census: Census, criterion: str, limit: float, strength: float) -> _Candidate:
    torch.manual_seed(census.seed)
    x, y = torch.from_numpy(census.train.x), torch.from_numpy(census.train.y).float()[:, None]
    sex = functional.one_hot(torch.from_numpy(census.train.sex)).float()
    rates = [PositiveRate()] if criterion == "independence" else [TruePositiveRate(), FalsePositiveRate()]
    penalties = [NormLoss(rate) for rate in rates]
    network = build(x.shape[1], 1, Shape(activation=nn.ReLU))
    optimizer, candidates = torch.optim.Adam(network.parameters(), 2e-3, fused=True), []
    for epoch in range(FAIRRET_WARMUP_EPOCHS + 1 if census.quick else FAIRRET_EPOCHS):
        for rows in torch.randperm(len(x)).tensor_split(max(1, len(x) // FAIRRET_BATCH)):
            logits = network(x[rows])
            loss = functional.binary_cross_entropy_with_logits(logits, y[rows])
            if epoch >= FAIRRET_WARMUP_EPOCHS:
                labels = () if criterion == "independence" else (y[rows],)
                loss = loss + strength * sum(penalty(logits, sex[rows], *labels) for penalty in penalties)
            _step(optimizer, loss)
        found = merit(_positive(network, census.val), census.val, criterion, limit)
        candidates.append(_Candidate(found, copy.deepcopy(network)))
    return max(candidates, key=lambda candidate: candidate.merit)


def _step(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def choose_fairret_strength(census: Census, criterion: str, limit: float) -> float:
    return max(FAIRRET_STRENGTHS, key=lambda strength: _best_fairret_epoch(census, criterion, limit, strength).merit)


def fairret_mlp(census: Census, criterion: str, limit: float, strength: float) -> Decide:
    network = _best_fairret_epoch(census, criterion, limit, strength).network
    return lambda people: _positive(network, people)


def sensei(census: Census) -> Decide:
    """The settings of examples/adult-income-prediction in IBM/inFairness, but with sex known and not an input."""
    torch.manual_seed(census.seed)
    schema, rows = census.schema, census.train_and_val
    used = np.ones(schema.width, dtype=bool)
    for absent_from_example in ("education", "native-country", "race"):
        used[schema.span(absent_from_example)] = False
    x, y = torch.from_numpy(rows.x[:, used]), torch.from_numpy(rows.y)
    protected = np.stack([rows.sex, rows.x[:, schema.position("race", "White")]], axis=1)

    input_distance, output_distance = LogisticRegSensitiveSubspace(), SquaredEuclideanDistance()
    input_distance.fit(x, data_SensitiveAttrs=torch.from_numpy(protected))
    output_distance.fit(num_dims=2)
    network = build(x.shape[1], 2, Shape(hidden=(100, 100), activation=nn.ReLU))
    auditor = {"auditor_nsteps": 2 if census.quick else 100, "auditor_lr": 1e-3}
    method = SenSeI(network, input_distance, output_distance, functional.cross_entropy, rho=5.0, eps=0.1, **auditor)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    for _ in range(1 if census.quick else 10):
        for batch in torch.randperm(len(x)).split(64):
            _step(optimizer, method(x[batch], y[batch]).loss)
    return lambda people: network(torch.from_numpy(people.x[:, used])).argmax(1).numpy()
