"""Refusing a validation or test table that holds the rows, or the people, of the main one."""

import numpy as np

from lightning_fair.datamodules.chunks import first_rows
from lightning_fair.datamodules.population import Population
from lightning_fair.datamodules.splits import SPLITS, TRAIN
from lightning_fair.schema import Schema, normalise
from lightning_fair.schema.identity import count_people, identifiers
from lightning_fair.schema.repeats import KeyCounts, beyond_chance, by_column
from lightning_fair.schema.values import one_stop

#: The last bits of a number depend on the format that it was saved in.
_NOISY_BITS = 6


def _count_rows(population: Population, schema: Schema, split: int) -> KeyCounts:
    """Rows as the model sees them, whatever a file's format and other columns. Each is marked by its person."""
    kinds = KeyCounts(population.remembered)
    for chunk in population.labelled(split):
        codes = schema.compact(chunk.frame).T.view(np.uint32).astype(np.int64)
        rounded = (codes + 2 ** (_NOISY_BITS - 1)) >> _NOISY_BITS
        persons = population.identity.keys(chunk.frame) if population.identity else chunk.frame.index.to_numpy()
        kinds.add(by_column([*rounded, chunk.labels, chunk.groups]).sum(0), persons.astype(np.int64))
    return kinds


def _mostly_in(rows: KeyCounts, others: KeyCounts) -> bool:
    """A new row is as likely to equal one of `others` as each of those is to equal another person's."""
    comparable = rows.keys <= others.bound
    shared = others.find(rows.keys[comparable]) >= 0
    counts, chance = rows.rows[comparable], others.rows[others.low != others.high].sum() / others.rows.sum()
    # Equal rows are found or missed together, so each kind of row is one trial.
    return beyond_chance(counts[shared].sum() / max(counts.sum(), 1) * len(counts), len(counts), chance)


def _shared_rows(population: Population, schema: Schema, main: KeyCounts, split: int) -> str | None:
    held = _count_rows(population, schema, split)
    same = np.array_equal(main.keys, held.keys) and np.array_equal(main.rows, held.rows)
    if same or _mostly_in(held, main) or _mostly_in(main, held):
        return f"{held.rows[main.find(held.keys) >= 0].sum() / held.rows.sum():.0%} of its rows"
    return None


def _shared_people(population: Population, split: int) -> str | None:
    named = population.roles.person is not None
    if named and population.identity:
        candidates = [population.identity]
    else:
        theirs = set(map(normalise, first_rows(population.labelled(split)).columns))
        ours = identifiers(first_rows(population.labelled(TRAIN)))
        candidates = [identity for identity in ours if normalise(identity.columns[0]) in theirs]
    main = count_people(population.parts(TRAIN), candidates, population.remembered)
    for identity, held in count_people(population.parts(split), candidates, population.remembered).items():
        at = main[identity].find(held.keys)
        shared = at >= 0
        if shared.any() if named else main[identity].are_same(held.low[shared] == main[identity].low[at[shared]]):
            return f"{shared.mean():.0%} of its people, by {identity},"
    return None


def refuse_overlap(population: Population, schema: Schema) -> None:
    if not (population.by_person and population.given):
        return
    main, problems = _count_rows(population, schema, TRAIN), []
    for split in sorted(population.given):
        if shared := _shared_rows(population, schema, main, split) or _shared_people(population, split):
            problems.append(
                f"The {SPLITS[split]} table would flatter the model: {shared} are also in the training table. Give "
                f"--data.{SPLITS[split]}_path other people, or set --data.{SPLITS[split]}_path=null to hold rows out "
                "of the training table. If each row really is a new case, set --data.person=false."
            )
    if problems:
        raise one_stop(problems)
