"""What a model's decisions rest on, measured on a sample of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_fair.batch import Batch
from lightning_fair.decisions.proxies import Proxies
from lightning_fair.model import Model
from lightning_fair.networks.logits import probabilities
from lightning_fair.networks.members import member_count, member_logits
from lightning_fair.networks.modes import in_eval_mode
from lightning_fair.schema import Schema

#: The rows that are scored again over all columns together.
SHUFFLED_ROWS = 20_000
MOST_COLUMNS = 15


def _leading(schema: Schema, sizes: Sequence[float]) -> list[dict[str, Any]]:
    shares = np.array(sizes) / (sum(sizes) or 1)
    leading = np.argsort(-shares, kind="stable")[:MOST_COLUMNS]
    return [{"column": schema.features[index].name, "share": shares[index]} for index in leading if shares[index]]


def _spans(schema: Schema) -> list[slice]:
    ends = np.cumsum([column.width for column in schema.features]).tolist()
    return [slice(end - column.width, end) for column, end in zip(schema.features, ends, strict=True)]


def importance(model: Model, sample: Batch) -> list[dict[str, Any]] | None:
    """Each column's share of how far scores move when columns are shuffled one at a time (Breiman, 2001)."""
    if (schema := model.schema) is None:
        return None
    order = torch.randperm(len(sample.y), generator=torch.Generator().manual_seed(0))
    rows = sample.take(order[: max(16, SHUFFLED_ROWS // len(schema.features))])
    clean, sizes = model.decide(rows.x.clone(), rows.group).score, []
    for span in _spans(schema):
        shuffled = rows.x.clone()
        shuffled[:, span] = rows.x[:, span].roll(1, 0)
        sizes.append(float((model.decide(shuffled, rows.group).score - clean).abs().sum()))
    return _leading(schema, sizes)


def revealing_columns(proxies: Proxies | None, schema: Schema | None, sample: Batch) -> list[dict[str, Any]]:
    """Each column's share of the spread in the proxies' logits, which are sums over the columns."""
    if proxies is None or schema is None:
        return []
    features = proxies.embedding(sample.x.to(proxies.weight))
    sources = torch.cat([torch.arange(schema.width).to(proxies.embedding.sources), proxies.embedding.sources])
    weight = proxies.weight.mean(0)
    owns = ((sources >= span.start) & (sources < span.stop) for span in _spans(schema))
    return _leading(schema, [float((features[:, own] @ weight[:, own].T).std(0, correction=0).sum()) for own in owns])


@torch.no_grad()
def uncertainty(model: Model, sample: Batch, group_names: Sequence[str]) -> dict[str, dict[str, float]] | None:
    """By group, in nats: the members' mean entropy, and what their disagreement adds (Depeweg et al., 2018)."""
    if member_count(model.network) == 1:
        return None
    with in_eval_mode(model.network):
        logits = member_logits(model.network, sample.x).float()
    calibrated = (model.calibration or probabilities)(logits.flatten(0, 1))
    chances = (calibrated if calibrated.ndim == 2 else torch.stack([1 - calibrated, calibrated], 1)).unflatten(
        0, logits.shape[:2]
    )
    noise, total = _entropy(chances).mean(1), _entropy(chances.mean(1))
    return {
        name: {"noise": float(noise[own].mean()), "lack_of_data": max(float((total - noise)[own].mean()), 0.0)}
        for index, name in enumerate(group_names)
        if (own := sample.group == index).any()
    }


def _entropy(chances: Tensor) -> Tensor:
    return torch.special.entr(chances).sum(-1)
