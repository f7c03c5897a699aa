"""Writing ONNX nodes as nested calls."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

#: The first opset with RegexFullMatch.
OPSET = 20
#: Starts the name of every inner value, so that none can clash with a column's name.
INNER = "lightning_fair/"


class Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: Any, name: str | None = None, **attributes: Any) -> str:
        """Add a node, and return its output's name. A string names a value; anything else becomes a constant."""
        name = name or f"{INNER}{operator}_{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        name = f"{INNER}constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def as_column(self, values: str) -> str:
        return self.add("Unsqueeze", values, [1])

    def first_true(self, matches: str) -> str:
        """For each row of a `[rows, n]` table, the index of its first true cell, or n if it has none."""
        table = self.add("Cast", matches, to=TensorProto.INT32)
        return self.add("ArgMax", self.add("Pad", table, [0, 0, 0, 1], np.int32(1)), axis=1, keepdims=0)

    def distinct(self, values: str) -> tuple[str, str]:
        """The distinct values, and the index of each row among them."""
        distinct = self.add("Unique", values, sorted=0)
        self.nodes[-1].output.extend([f"{distinct}_first", f"{distinct}_rows"])
        return distinct, f"{distinct}_rows"

    def first_match(self, strings: str, patterns: Sequence[str]) -> str:
        """For each string, the index of the first pattern that it matches, or the number of patterns."""
        distinct, rows = self.distinct(strings)
        cells = self.as_column(distinct)
        matches = [self.add("RegexFullMatch", cells, pattern=pattern) for pattern in patterns]
        return self.add("Gather", self.first_true(self.add("Concat", *matches, axis=1)), rows)
