"""Objects as plain `{class_path, init_args}` data, and the way back, which imports only code that the user trusts."""

from lightning_fair.specs.descriptions import (
    NOT_STORED,
    Describable,
    build,
    class_path,
    constructor_arguments,
    describe,
    is_stored,
)
from lightning_fair.specs.imports import import_class

__all__ = [
    "NOT_STORED",
    "Describable",
    "build",
    "class_path",
    "constructor_arguments",
    "describe",
    "import_class",
    "is_stored",
]
