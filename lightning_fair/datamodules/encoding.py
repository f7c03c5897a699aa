"""From a population to the datasets of its splits, held in memory or written to scratch files."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from lightning_fair.datamodules.loaders import Shard
from lightning_fair.datamodules.population import People, Population
from lightning_fair.datamodules.rows import DiskRows, MemoryRows, Rows, record_type
from lightning_fair.datamodules.splits import SPLITS, TRAIN
from lightning_fair.schema import Schema
from lightning_fair.tables.limits import MAX_INPUT_CELLS, STREAM_ADVICE, require_within


def to_records(people: People, population: Population, schema: Schema) -> NDArray:
    weighted = population.roles.weight is not None
    records = np.empty(len(people.labels), dtype=record_type(schema, weighted))
    records["codes"] = schema.compact(people.frame)
    records["label"], records["group"] = people.labels, people.groups
    if weighted:
        mean = population.training_mass.sum() / population.count(TRAIN)
        records["weight"] = population.row_weights(people) / mean
    return records


def _shard_records(population: Population, schema: Schema, shard: Shard) -> Iterator[tuple[int, NDArray]]:
    seen = [0] * len(SPLITS)
    for people in population.people():
        # Every process checks every row. A bad cell in one process's share would leave the others waiting.
        records = to_records(people, population, schema)
        for split in range(len(SPLITS)):
            rows = np.flatnonzero(people.splits == split)
            yield split, records[rows[(shard.rank - seen[split]) % shard.processes :: shard.processes]]
            seen[split] += len(rows)


def encode_splits(population: Population, schema: Schema, shard: Shard) -> list[Rows]:
    """This process's rows of each split, in the order of the table."""
    if not population.streamed:
        cells = sum(map(population.count, range(len(SPLITS)))) * schema.width
        require_within(cells, MAX_INPUT_CELLS, "input values in this table", STREAM_ADVICE)
        parts: list[list[NDArray]] = [[] for _ in SPLITS]
        for split, records in _shard_records(population, schema, shard):
            parts[split].append(records)
        return [MemoryRows(np.concatenate(part), schema) for part in parts]

    try:
        with ExitStack() as on_failure:
            # Files with no name, so that not even a kill leaves people's rows behind.
            files = [on_failure.enter_context(tempfile.TemporaryFile()) for _ in SPLITS]
            for split, records in _shard_records(population, schema, shard):
                files[split].write(records.tobytes())
                files[split].flush()
            on_failure.pop_all()
    except OSError as error:
        advice = "Set TMPDIR to a folder with 4 free bytes per cell of the table"
        raise OSError(error.errno, f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. {advice}") from error
    return [DiskRows(file, schema, population.roles.weight is not None) for file in files]
