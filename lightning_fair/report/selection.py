"""Which of many groups and classes a reader is shown."""

from lightning_fair.audit.stored import Record

PAGE_GROUPS, PAGE_CLASSES = 30, 6


def shown_groups(record: Record, most: int) -> list[str]:
    """Those that set a limit's figure, the impact ratio or a gap, and then the largest. In the record's order."""
    groups = record["groups"]
    figures = [*record["verdict"]["limits"], record["impact_ratio"] or {}, *record["gaps"].values()]
    ends = [figure.get(end) for figure in figures for end in ("lowest", "highest")]
    largest = sorted(groups, key=lambda name: -groups[name]["rows"])
    # Tiny groups set most gaps by chance, so they may not crowd out the large ones.
    order = [name for name in dict.fromkeys(ends) if name in groups][: most // 2] + largest
    chosen = set(list(dict.fromkeys(order))[:most])
    return [name for name in groups if name in chosen]


def shown_classes(record: Record, most: int) -> list[str]:
    """Of more than two classes: the favourable one, those that set a gap, and then the commonest."""
    stored = next(iter(record["groups"].values())).get("classes", {})
    commonest = sorted(stored, key=lambda name: -record["classes"][name]["predictions"])
    order = [record["favourable"], *(gap["class"] for gap in record["gaps"].values()), *commonest]
    chosen = [name for name in dict.fromkeys(order) if name in stored][:most]
    return [name for name in stored if name in chosen]


def worst_first(impact: Record) -> list[str]:
    """An impact table's groups, by how surely their ratio is low."""
    return sorted(impact["groups"], key=lambda name: impact["groups"][name]["high"] or float("inf"))
