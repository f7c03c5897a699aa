"""The schema's rule for a number with a unit, brackets or thousands marks, as ONNX nodes."""

import re
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from lightning_fair.export.graph import Graph
from lightning_fair.export.spelling import any_of
from lightning_fair.schema.numbers import is_currency, unit_parts
from lightning_fair.schema.values import MAYBE_MISSING, MISSING
from lightning_fair.tables.cells import NUMBER_PATTERNS

#: A cell may hold this many of each mark between its thousands.
_MOST_MARKS = 8
_NARROW_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
#: What a program writes. A longer number could overflow, on which a cast aborts the whole run.
_PLAIN = r"[+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:[eE][+-]?[0-9]{1,2})?"


def _text(value: str) -> np.ndarray:
    return np.array(value, dtype=object)


def _join(graph: Graph, pieces: str, count: int, glue: str = "") -> str:
    """The first few pieces of each row, as one string."""
    joined = graph.add("Gather", pieces, 0, axis=1)
    for index in range(1, count):
        joined = graph.add("StringConcat", joined, _text(glue)) if glue else joined
        joined = graph.add("StringConcat", joined, graph.add("Gather", pieces, index, axis=1))
    return joined


def _split(graph: Graph, cells: str, tail: str, **delimiter: str) -> str:
    """The tail gives every row enough pieces."""
    pieces = graph.add("StringSplit", graph.add("StringConcat", cells, _text(tail)), **delimiter)
    graph.nodes[-1].output.append(f"{pieces}_counts")
    return pieces


def _remove(graph: Graph, cells: str, text: str, most: int = 1, glue: str = "") -> str:
    """ONNX cannot replace text, but it can split at it and join the pieces."""
    return _join(graph, _split(graph, cells, text * most, delimiter=text), most + 1, glue)


def _unit_pattern(unit: str) -> str:
    """A stored unit has lost its spaces, its plural and its full stop."""
    word = unit[-1:].isalpha()
    return " ?".join(map(re.escape, unit)) + "s?" * (word and len(unit) > 1) + r"\.?" * word


def _cell_pattern(unit: str, decimal: str) -> str:
    digits = NUMBER_PATTERNS[decimal]
    forms = [digits, f"{digits} *{_unit_pattern(unit)}"]
    money, rest = unit_parts(unit)
    if money:
        forms.append(f"[+-]?{_unit_pattern(money)} ?{digits} *{_unit_pattern(rest)}")
        forms.append(rf"{re.escape(money)} *\({digits}\)")
    body = "|".join(forms)
    return rf"(?i) *(?:{body}|\( ?(?:{body}) ?\)) *"


def _without_unit(graph: Graph, cells: str, unit: str) -> str:
    """Letter by letter, so that any mix of upper and lower case goes."""
    letters = unit + "s" * unit[-1].isalpha()
    dotted = [f"{letter}." for letter in letters[-2:] if letter.isalpha()]
    for text in dict.fromkeys([*dotted, *letters]):
        for spelled in dict.fromkeys([text, text.upper()]):
            cells = _remove(graph, cells, spelled, letters.count(text) or 1)
    return cells


def read_numbers(graph: Graph, strings: str, unit: str, decimal: str, missing: Sequence[str]) -> str:
    """Each string's number: NaN for a gap, and infinity, which gets no decision, for what `predict` refuses."""
    distinct, rows = graph.distinct(strings)
    # Splitting no strings gives no pieces to join.
    original = cells = graph.add("Concat", distinct, np.array([""], dtype=object), axis=0)

    def matches(values: str, pattern: str) -> str:
        return graph.add("RegexFullMatch", values, pattern=pattern)

    if is_currency(unit):
        cells = graph.add("Where", matches(cells, f"(?i) *{re.escape(unit)} *- *"), _text("0"), cells)
    for space in _NARROW_SPACES:
        cells = _remove(graph, cells, space, _MOST_MARKS)
    cells = graph.add(
        "Where", matches(cells, ".*\N{MINUS SIGN}.*"), _remove(graph, cells, "\N{MINUS SIGN}", glue="-"), cells
    )
    # Removing the signs and letters of these would turn them into other numbers.
    misleading = matches(cells, r".*(?:[0-9.,][eE][+-]?[0-9]|[-+(].*[-+]).*")
    well_formed = graph.add("And", matches(cells, _cell_pattern(unit, decimal or ".")), graph.add("Not", misleading))
    sign = graph.add("Where", matches(cells, ".*[-(].*"), -1.0, 1.0)

    cells = _without_unit(graph, cells, unit) if unit else cells
    cells = _join(graph, _split(graph, cells, " '" * _MOST_MARKS), _MOST_MARKS)
    for mark in ("'", "." if decimal == "," else ","):
        cells = _remove(graph, cells, mark, _MOST_MARKS)
    for mark in "()+-":
        cells = _remove(graph, cells, mark)
    cells = _remove(graph, cells, ",", glue=".") if decimal == "," else cells

    readable = graph.add("And", well_formed, matches(cells, _PLAIN))
    numbers = graph.add("Cast", graph.add("Where", readable, cells, _text("INF")), to=TensorProto.DOUBLE)
    numbers = graph.add("Mul", numbers, sign)
    # Under a decimal comma, a point marks thousands.
    plain = matches(original, _PLAIN if decimal != "," else "[+-]?[0-9]{1,40}(?:[eE][+-]?[0-9]{1,2})?")
    as_written = graph.add("Cast", graph.add("Where", plain, original, _text("0")), to=TensorProto.DOUBLE)
    numbers = graph.add("Where", plain, as_written, numbers)
    gaps = matches(original, any_of(sorted(MISSING | MAYBE_MISSING), missing))
    return graph.add("Gather", graph.add("Where", gaps, np.nan, numbers), rows)
