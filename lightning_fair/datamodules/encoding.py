"""From a population to a store of its encoded rows, held in memory or written to a scratch file."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lightning_fair.datamodules.chunks import Chunk
from lightning_fair.datamodules.loaders import Shard
from lightning_fair.datamodules.population import Population
from lightning_fair.datamodules.rows import DiskStore, MemoryStore
from lightning_fair.datamodules.splits import SPLITS, TRAIN
from lightning_fair.schema import Schema
from lightning_fair.schema.levels import Levels
from lightning_fair.schema.values import cell_error
from lightning_fair.tables.cells import find_column
from lightning_fair.tables.sizes import MAX_INPUT_CELLS, STREAM_ADVICE, require_within


class Encoded(NamedTuple):
    """One process's rows: training, then validation, then test rows, each in the order of the table."""

    store: MemoryStore | DiskStore
    spans: list[range]


def to_records(chunk: Chunk, population: Population, schema: Schema, levels: Levels | None = None) -> NDArray:
    """Rows as they are stored. Categories are codes here, which keeps wide one-hot tables small."""
    if schema.base_score is not None:
        scores = find_column(chunk.frame, schema.base_score)
        if (gaps := np.isnan(schema.column(schema.base_score).codes(scores))).any():
            raise cell_error(scores, gaps, "is no score. `base_score` needs a number in each row.")
    fields: dict[str, tuple[str, NDArray]] = {
        "x": ("f4", schema.compact(chunk.frame)),
        "y": ("i2", chunk.labels),
        "group": ("i2", chunk.groups),
        "ticket": ("i4", chunk.tickets),
    }
    if population.roles.weight is not None:
        mean = population.training_mass.sum() / population.count(TRAIN)
        fields["weight"] = "f4", population.roles.weights(chunk.frame) / mean
    if population.roles.teacher:
        fields["teacher"] = "f4", population.roles.probabilities(chunk, schema.label)
    if chunk.repeats is not None:
        fields["repeats"] = "f4", chunk.repeats
    if levels:
        fields["level"] = "i2", levels.encode(chunk.frame)
    records = np.empty(len(chunk.labels), [(name, kind, part.shape[1:]) for name, (kind, part) in fields.items()])
    for name, (_, part) in fields.items():
        records[name] = part
    return records


def encode_splits(population: Population, schema: Schema, levels: Levels | None, shard: Shard) -> Encoded:
    splits = range(len(SPLITS))
    owned = (len(range(shard.rank, population.count(split), shard.processes)) for split in splits)
    spans = [range(*ends) for ends in pairwise(accumulate(owned, initial=0))]

    def placed() -> Iterator[tuple[int, NDArray]]:
        """This process's records, each run of them with its place in the store."""
        seen, places = [0] * len(SPLITS), [span.start for span in spans]
        for chunk in population.chunks():
            # Every process checks every row. A bad cell in one process's share would leave the others waiting.
            records = to_records(chunk, population, schema, levels)
            for split in splits:
                rows = np.flatnonzero(chunk.splits == split)
                ours = rows[(shard.rank - seen[split]) % shard.processes :: shard.processes]
                yield places[split], records[ours]
                seen[split] += len(rows)
                places[split] += len(ours)

    if not population.streamed:
        cells = sum(map(population.count, splits)) * schema.width
        require_within(cells, MAX_INPUT_CELLS, "input values in this table", STREAM_ADVICE)
        in_order = [records for _, records in sorted(placed(), key=lambda pair: pair[0])]
        return Encoded(MemoryStore(np.concatenate(in_order), schema), spans)

    with ExitStack() as on_failure:
        try:
            # A file with no name, so that not even a kill leaves people's rows behind.
            file = on_failure.enter_context(tempfile.TemporaryFile())
            for place, records in placed():
                file.seek(place * records.itemsize)
                file.write(records.tobytes())
            file.flush()
        except OSError as error:
            advice = "Set TMPDIR to a folder with 4 free bytes per cell of the table"
            message = f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. {advice}"
            raise OSError(error.errno, message) from error
        on_failure.pop_all()
    return Encoded(DiskStore(file, spans[-1].stop, records.dtype, schema), spans)
