"""Reading a run's rows outside Lightning's own loops."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from lightning_fair.batch import Batch
from lightning_fair.datamodules import BaseTabularDataModule
from lightning_fair.errors import InputError
from lightning_fair.namespace import pl
from lightning_fair.training.ranks import Padding, from_all_ranks

#: Enough rows to estimate a direction or a mean far more closely than anything here needs.
SAMPLE_ROWS = 50_000
#: The most input values that a sample holds, which is 200 MB.
SAMPLE_CELLS = 50_000_000


def tabular_data(trainer: pl.Trainer | None) -> BaseTabularDataModule | None:
    datamodule = getattr(trainer, "datamodule", None)
    return datamodule if isinstance(datamodule, BaseTabularDataModule) else None


def each_loader(loaders: Any) -> list[Any]:
    """Lightning takes a loader, or a list or a dict of them."""
    given = list(loaders.values()) if isinstance(loaders, Mapping) else loaders
    if not isinstance(given, list | tuple):
        return [] if loaders is None else [loaders]
    # A plain list of batches is a loader too.
    return [loaders] if given and isinstance(given[0], list | tuple | Mapping | Batch) else list(given)


def _given_loader(loop: Any) -> Any:
    # Lightning offers no public way to a loader before its loop has started.
    source = loop._data_source
    return next(iter(each_loader(source.dataloader())), None) if source.is_defined() else None


def validation_loader(trainer: pl.Trainer) -> Any:
    """The first one that `fit` was given, whether or not the Trainer has run it."""
    return _given_loader(trainer.fit_loop.epoch_loop.val_loop)


def _first_rows(trainer: pl.Trainer, rows: int) -> Any:
    loops = {"validate": trainer.validate_loop, "test": trainer.test_loop, "predict": trainer.predict_loop}
    loader = _given_loader(loops.get(trainer.state.fn or "", trainer.fit_loop))
    if isinstance(loader, list):
        return loader[0]
    if not isinstance(loader, DataLoader):
        raise InputError("Sizing a network or learning a region needs a DataLoader. Pass an nn.Module as network.")
    # A loader of our own, so that the user's sampler and generator are not advanced.
    size = None if loader.batch_sampler is None else rows
    return next(iter(DataLoader(loader.dataset, size, collate_fn=loader.collate_fn, generator=torch.Generator())))


def inputs_and_groups(batch: Any) -> tuple[Tensor, Tensor | None]:
    """From a batch that need have no labels."""
    if isinstance(batch, Mapping):
        return batch["x"], batch.get("group")
    x, _, group, *_ = (batch, None, None) if isinstance(batch, Tensor) else (*batch, None, None)
    return x, group  # type: ignore[return-value]


def row_length(trainer: pl.Trainer) -> int:
    return math.prod(inputs_and_groups(_first_rows(trainer, 1))[0].shape[1:])


def training_sample(trainer: pl.Trainer) -> Batch:
    """Some of the rows that the running stage reads, training rows where there are any. All ranks get the same."""
    data = tabular_data(trainer)
    rows = max(1, min(SAMPLE_ROWS, SAMPLE_CELLS // (data.schema.width if data else row_length(trainer))))
    return Batch.of(data.training_sample(rows) if data else _first_rows(trainer, rows))


def own_batches(trainer: pl.Trainer, loaders: Iterable[Any]) -> Iterator[Batch]:
    """This rank's rows, so that each row comes once over all ranks."""
    for loader in loaders:
        padding, is_shared_out = Padding(loader), isinstance(getattr(loader, "sampler", None), DistributedSampler)
        # A DataLoader draws a seed on every pass, which would change the training that follows.
        with torch.random.fork_rng(devices=[]):
            batches = iter(loader) if is_shared_out else islice(loader, trainer.global_rank, None, trainer.world_size)
            yield from filter(None, (padding.trim(Batch.of(batch)) for batch in batches))


def expected_rows(trainer: pl.Trainer, loaders: Iterable[Any]) -> int:
    """About how many rows all ranks have together, or 0 if the loaders do not say."""
    samplers = (getattr(loader, "sampler", None) for loader in loaders)
    sized = [sampler for sampler in samplers if isinstance(sampler, Sized)]
    return sum(len(one) * (trainer.world_size if isinstance(one, DistributedSampler) else 1) for one in sized)


def gathered(trainer: pl.Trainer, loaders: Iterable[Any], most_rows: int) -> Batch | None:
    """All ranks' rows on the CPU, or if they are too many, rows evenly spread over them. All ranks get the same."""
    kept: list[Batch] = []
    stride, seen, held = 1, 0, 0
    for batch in own_batches(trainer, loaders):
        kept.append(batch.take(torch.arange(len(batch.y))[-seen % stride :: stride]).to("cpu"))
        seen, held = seen + len(batch.y), held + len(kept[-1].y)
        if held * trainer.world_size > min(most_rows, SAMPLE_CELLS // batch.x[0].numel()):
            kept, stride = [Batch.joined(kept).take(torch.arange(0, held, 2))], 2 * stride
            held = len(kept[0].y)
    parts = [part for own in from_all_ranks(trainer, kept) for part in own]
    return Batch.joined(parts) if parts else None
