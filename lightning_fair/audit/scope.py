"""The limits that an audit's options ask for, and the groups that they are over."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from lightning_fair.audit.judging import as_limits
from lightning_fair.audit.names import index_of_group
from lightning_fair.errors import InputError, listed
from lightning_fair.metrics.limits import Limit
from lightning_fair.schema import NO_GROUP, Grouping

Bounds = float | Mapping[str, float] | None


def bare_criteria(labelled: bool) -> tuple[str, ...]:
    """What a `max_gap` that names no criterion bounds. Equal opportunity is a part of separation."""
    return ("independence", "separation", "sufficiency") if labelled else ("independence",)


def asked_limits(
    max_gap: Bounds, min_ratio: Bounds, over: list[str], within: str | None, labelled: bool
) -> list[Limit]:
    if max_gap is not None and not isinstance(max_gap, Mapping):
        max_gap = dict.fromkeys(bare_criteria(labelled), max_gap)
    if min_ratio is not None and not isinstance(min_ratio, Mapping):
        min_ratio = {"independence": min_ratio}
    limits = as_limits(max_gap, "--min_ratio") + [Limit(name, ratio=r) for name, r in (min_ratio or {}).items()]
    if not labelled and (needy := [limit.criterion for limit in limits if limit.criterion != "independence"]):
        raise InputError(f"A limit on {needy[0]} needs true labels. Name their column with `label`.")
    if over and not limits:
        raise InputError("`over` says which columns a limit is for. Set one with `max_gap` or `min_ratio`.")
    scopes: list[str | None] = [*over] or [None]
    return [replace(limit, over=column, within=within) for limit in limits for column in scopes]


def by_attribute(grouping: Grouping, kinds: pd.DataFrame) -> list[Grouping]:
    """Each sensitive column by itself, if some rows have a value in one of them and lack another."""
    if len(grouping.columns) == 1 or NO_GROUP not in grouping.encode(kinds):
        return []
    groupings = []
    for column in grouping.columns:
        values = grouping.values(kinds, column)
        present = {key for key, count in zip(values.keys, values.counts(), strict=True) if count}
        names = tuple(name for key, name in values.real().items() if key in present)
        groupings.append(replace(grouping, columns=(column,), names=names, members=tuple((name,) for name in names)))
    return groupings


def uncovered_names(names: Sequence[object], groupings: Sequence[Grouping]) -> list[str]:
    """Groups, or values of one sensitive column, as the table spells them."""
    known = [(each.names, each.columns) for each in groupings]
    columns = zip(groupings[0].columns, zip(*groupings[0].members, strict=True), strict=True)
    known += [(values, (column,)) for column, values in columns]
    found = []
    for name in names:
        spellings = [own[at] for own, columns in known if (at := index_of_group(name, own, columns)) is not None]
        if not spellings:
            raise InputError(f"`uncovered` names {name!r}, but the groups are {listed(groupings[0].names)}.")
        # A value of one column takes its intersections with it.
        groups = zip(groupings[0].names, groupings[0].members, strict=True)
        found += [spellings[0], *(group for group, values in groups if spellings[0] in values)]
    return list(dict.fromkeys(found))
