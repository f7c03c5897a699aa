"""How the columns of a table become a network's inputs, labels and groups, as plain data."""

from lightning_fair.schema.features import CategoricalColumn, FeatureColumn, NumericColumn
from lightning_fair.schema.grouping import NO_GROUP, Grouping
from lightning_fair.schema.label import NO_LABEL, Label
from lightning_fair.schema.naming import index_of
from lightning_fair.schema.table import Schema
from lightning_fair.schema.values import value_key
from lightning_fair.tables.cells import normalise

__all__ = [
    "NO_GROUP",
    "NO_LABEL",
    "CategoricalColumn",
    "FeatureColumn",
    "Grouping",
    "Label",
    "NumericColumn",
    "Schema",
    "index_of",
    "normalise",
    "value_key",
]
