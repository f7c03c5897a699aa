"""Reading another model's decisions and scores from the columns of a table."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.errors import InputError, listed
from lightning_fair.metrics.scores import are_probabilities
from lightning_fair.schema import NO_LABEL, Label, normalise, value_key
from lightning_fair.schema.numbers import as_numbers, parse_numbers
from lightning_fair.schema.values import TRUTH, Values, cell_error, is_number
from lightning_fair.tables.cells import find_column

_SCORE_ADVICE = "If the column holds scores, name it as `score` instead, with a `threshold` unless that is 0.5."


def refuse_scores(series: pd.Series, classes: Sequence[str]) -> None:
    numbers = parse_numbers(series).values
    fractions = numbers > np.floor(numbers)
    if fractions.any() and value_key(numbers[fractions.argmax()]) not in map(value_key, classes):
        raise cell_error(series, fractions, f"looks like a score, not a class. {_SCORE_ADVICE}")


def _own_spelling(series: pd.Series, predicted_positive: object) -> Label:
    """The two classes as a column of predictions spells them. It may hold only one of them."""
    spelled = Values.of(series).real()
    others = [text for key, text in spelled.items() if key != value_key(predicted_positive)]
    if len(others) > 1:
        raise InputError(
            f"Column {series.name!r} must hold {predicted_positive!r} and one other value, "
            f"but it holds {listed(spelled.values())}."
        )
    return Label(str(series.name), (others[0] if others else "negative", str(predicted_positive)))


def predicted_ids(series: pd.Series, label: Label, predicted_positive: object = None) -> NDArray:
    """Class ids of a column of predictions, which may be spelled differently from the labels."""
    refuse_scores(series, label.classes)
    # A numeric label may be cut into bands, but predictions hold the bands' names.
    label = replace(label, cuts=())
    two_classes = len(label.classes) == 2
    if predicted_positive is not None:
        if not two_classes:
            raise InputError(f"`predicted_positive` is for two classes, and there are {len(label.classes)}.")
        return _own_spelling(series, predicted_positive).encode(series)
    try:
        return label.encode(series)
    except InputError as error:
        found, known = Values.of(series).real().keys(), set(map(value_key, label.classes))
        if found <= known:
            raise
        # A 1 may mean "the positive class" or "the second class in sorted order", as scikit-learn codes them.
        # Only where those are the same class is there no doubt.
        coded = found <= TRUTH.keys() and found.isdisjoint(known) and not any(map(is_number, known))
        if two_classes and coded and label.classes[0] < label.classes[1]:
            return Label(label.name, ("-1" if "-1" in found else "0", "1")).encode(series)
        if two_classes and len(found) <= 2:
            advice = f"Set `predicted_positive` to the prediction that means {label.classes[1]!r}."
        else:
            advice = f"{_SCORE_ADVICE} If it is a class that no label has, list every class in `classes`."
        raise InputError(f"{error} {advice}") from error


def score_columns(names: Sequence[str], label: Label, classes: Sequence[object] | None) -> list[str]:
    """The score columns by class id, or the one column that scores the positive class."""
    if not names or (len(names), len(label.classes)) == (1, 2) or tuple(names) == label.classes:
        return list(names)
    if len(names) != len(label.classes):
        raise InputError(f"`score` needs one column for each of {listed(label.classes)}, not {len(names)}.")
    if classes and len(classes) == len(names):
        by_id = {label.class_id(value): name for value, name in zip(classes, names, strict=True)}
        return [by_id[index] for index in range(len(names))]
    endings = [rf"(^|[\W_]){re.escape(normalise(name))}\W*$" for name in label.classes]
    matches = [name for ending in endings for name in names if re.search(ending, normalise(name))]
    if sorted(matches) != sorted(names):
        raise InputError(
            f"The names {listed(names)} do not show which class each column scores. "
            "List the classes in the same order in `classes`."
        )
    return matches


def read_scores(frame: pd.DataFrame, columns: Sequence[str]) -> NDArray:
    """`[N]` from one column, and `[N, C]` from several."""
    scores = np.empty((len(frame), len(columns)))
    for index, name in enumerate(columns):
        series = find_column(frame, name)
        scores[:, index] = as_numbers(series, "A score is a number, such as a probability.")
        if (missing := np.isnan(scores[:, index])).any():
            raise cell_error(series, missing, "gives no score. Fill it in or remove its row.")
    return scores[:, 0] if len(columns) == 1 else scores


def check_decisions(prediction: str | None, scores: Sequence[str], threshold: float | None) -> None:
    if prediction is None and not scores:
        raise InputError("Name a `prediction` column, a `score` column, or both.")
    if threshold is not None and (prediction is not None or len(scores) > 1):
        raise InputError("`threshold` is for a single `score` column with no `prediction`. Leave one out.")
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"`threshold` must be a finite number, not {threshold}.")


@dataclass(frozen=True)
class Answers:
    """The columns that hold a model's answers and the true ones."""

    label: Label
    #: The column of true labels.
    truth: str | None
    prediction: str | None
    scores: Sequence[str]
    threshold: float | None
    predicted_positive: object
    #: The median, where one column of scores decides and is not a probability.
    median: float | None = None

    def with_median(self, sample: pd.DataFrame) -> "Answers":
        """With no labels and no threshold, points are judged as hiring audits do: by who is above the median."""
        if self.truth or self.prediction or self.threshold is not None or len(self.scores) > 1:
            return self
        scores = read_scores(sample, self.scores)
        return self if are_probabilities(scores) else replace(self, median=float(np.median(scores)))

    def rule(self) -> str:
        if self.prediction:
            return f"The decisions are those of the column {self.prediction}."
        if len(self.scores) > 1:
            return "The class with the highest score is predicted."
        lowest = f"at least {0.5 if self.threshold is None else self.threshold:.10g}"
        height = lowest if self.median is None else f"above its median, {self.median:.10g}"
        return f"A row is predicted {self.label.classes[1]!r} if its {self.scores[0]} is {height}."

    def ids(self, frame: pd.DataFrame, column: str) -> NDArray:
        return predicted_ids(find_column(frame, column), self.label, self.predicted_positive)

    def read(self, frame: pd.DataFrame) -> tuple[NDArray, NDArray, NDArray | None]:
        """Each row's prediction, label and scores."""
        scores, labels = read_scores(frame, self.scores), np.full(len(frame), NO_LABEL)
        predictions = self.ids(frame, self.prediction) if self.prediction else self._decided(scores)
        if self.truth:
            labels = self.label.encode(find_column(frame, self.truth), allow_missing=True)
        return predictions, labels, scores if self.scores else None

    def _decided(self, scores: NDArray) -> NDArray:
        if scores.ndim == 2:
            return scores.argmax(1)
        if self.median is not None:
            return scores > self.median
        if self.threshold is None and not are_probabilities(scores):
            raise InputError("The scores are not probabilities. Set `threshold` to the lowest score that is selected.")
        return scores >= (0.5 if self.threshold is None else self.threshold)
