"""Deciding how each column is read: as numbers, as categories, or not at all."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.errors import InputError, listed
from lightning_fair.schema import CategoricalColumn, FeatureColumn, NumericColumn, normalise
from lightning_fair.schema.numbers import as_numbers, parse_numbers
from lightning_fair.schema.scaling import Standardise, fit_scale
from lightning_fair.schema.values import Values, cell_error
from lightning_fair.tables.cells import factorize, find_column

#: A column keeps its commonest categories up to this many.
MAX_CATEGORIES = 256
#: A value that only one training row has teaches nothing, and would put that person in the checkpoint.
MIN_CATEGORY_ROWS = 2
#: Up to this many values, a column such as 0, 1, 2, 3+ is a set of answers rather than spoilt numbers.
_FEW_VALUES = 20
#: Hundreds of values that each have fewer rows than this are people who appear more than once.
_ROWS_PER_PERSON = 10
#: Squares of larger numbers overflow in the standard deviation.
_LARGEST_NUMBER = 1e140

_IDENTIFIER_NAME = re.compile(
    r"(?:^|[\W_])(?i:id|ids|uuid|guid|ssn|phone|identifier)$|^(?i:id)[\W_]|[a-z](?:ID|Id)$"
    r"|^(?i:index|idx|row|key|#|no\.?|nr\.?|(?:first|last|full|sur|user)?[\W_]?name|e-?mail|address)$"
    r"|^(?i:(?:row|case|account|customer|client|employee|patient|record|serial|phone)[\W_]?(?:number|num|no))$"
)
_NO_NAME = re.compile(r"(?:unnamed: [0-9]+)?")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_DAYS = [
    r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}",
    # The month may be a word of any language here, as the numbers around it leave little doubt.
    r"[0-9]{1,2}(?:[-/. ]|\. )(?:[0-9]{1,2}|[A-Za-zÀ-ž]{3,9})(?:[-/. ]|[.,] )[0-9]{2,4}",
    rf"[0-9]{{1,2}}{_MONTH}[0-9]{{2,4}}",
    rf"{_MONTH} [0-9]{{1,2}}(?:st|nd|rd|th)?,? [0-9]{{4}}",
]
#: A day, with or without a weekday before it and a time after it.
_DATE = rf"(?:[A-Za-z]{{3,10}}, )?(?:{'|'.join(_DAYS)})(?:(?:[T :]|, )[0-9]{{1,2}}:.*)?"
#: A number with a unit, an accountant's negative such as (12.50) or 12.50-, or a spreadsheet's error. Each shows
#: that the column is meant to be numeric. A grade of 2- or an age band of 65- does not.
_SPOILT_NUMBER = (
    r"-?[$€£¥] ?-?[0-9][0-9., ]*|-?[0-9][0-9., ]*[%$€£¥]|\([$€£¥]?[0-9][0-9., ]*\)|[0-9][0-9., ]{2,}-|#[A-Z/0]+[!?]"
)
_HOLDS_DATES = "holds dates; to use them, give a number such as an age in days"
_NUMBER_ADVICE = "Correct the cell or empty it, or list the column in `categorical` or `exclude`."


class FittedFeatures(NamedTuple):
    columns: tuple[FeatureColumn, ...]
    #: Why each of the other columns is no input, by name.
    left_out: dict[str, str]


class _Unusable(Exception):
    """The column cannot be an input, for the reason given."""


def _fit_categories(name: str, series: pd.Series, chosen: bool) -> CategoricalColumn:
    distinct, filled = len(factorize(series)[1]), int(series.count())
    mostly_different = distinct > max(filled / 2, min(_FEW_VALUES, filled - 1))
    if not chosen and (mostly_different or distinct > max(filled / _ROWS_PER_PERSON, MAX_CATEGORIES)):
        raise _Unusable("looks like an identifier or free text: its values seldom repeat")
    values = Values.of(series)
    counts = values.counts()
    commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    kept = np.sort(commonest[counts[commonest] >= MIN_CATEGORY_ROWS])
    has_missing = bool((values.codes < 0).any())
    if not kept.size:
        raise _Unusable("has no value that occurs twice in the training rows")
    if not chosen and len(counts) + has_missing == 1:
        raise _Unusable("is constant")
    return CategoricalColumn(name, tuple(values.spellings[index] for index in kept), has_missing)


def _fit_numbers(name: str, series: pd.Series, numbers: NDArray, standardise: Standardise) -> NumericColumn:
    if (huge := np.abs(numbers) > _LARGEST_NUMBER).any():
        raise cell_error(series, huge, "is too large to compute with. Correct the cell or empty it.")
    return fit_scale(name, numbers, standardise)


def _counts_rows(whole_numbers: NDArray) -> bool:
    """Whether distinct whole numbers are serial numbers, going by their values alone."""
    # Measurements packed so closely would repeat about this many times, as birthdays do.
    expected_repeats = len(whole_numbers) ** 2 / (2 * (np.ptp(whole_numbers) + 1))
    return bool(expected_repeats > 10)


def _holds_numbers(series: pd.Series) -> bool:
    """Whether a column of text is meant to hold numbers, even if some cells are spoilt."""
    codes, distinct = factorize(series)
    counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
    cells = pd.Series(distinct.astype("string")).str.strip()
    if counts[cells.str.fullmatch(_DATE).to_numpy(dtype=bool)].sum() > counts.sum() / 2:
        raise _Unusable(_HOLDS_DATES)
    parsed = parse_numbers(cells)
    numbers, words = ~np.isnan(parsed.values) | parsed.ambiguous, parsed.not_numbers
    if not words.any():
        # Leading zeros mark codes, such as postcodes.
        return bool(numbers.any()) and not cells.str.fullmatch("0[0-9]+").any()
    spoilt = cells.str.fullmatch(_SPOILT_NUMBER).to_numpy(dtype=bool)
    if len(cells) <= _FEW_VALUES and not (numbers.any() and spoilt.any()):
        answers = not numbers.any() or counts[words].min() >= max(MIN_CATEGORY_ROWS, 0.01 * counts.sum())
        if answers:
            return False
    numbers, words = numbers | spoilt, words & ~spoilt
    return bool(counts[numbers].sum() > counts[words].sum() or numbers.sum() > max(words.sum(), _FEW_VALUES))


def _fit_column(name: str, series: pd.Series, chosen: bool, standardise: Standardise) -> FeatureColumn:
    if not series.count():
        raise _Unusable("is empty")
    if series.dtype.kind in "mM":
        raise _Unusable(_HOLDS_DATES)
    named_as_identifier = not chosen and bool(_IDENTIFIER_NAME.search(name))
    if named_as_identifier and len(factorize(series)[1]) > min(series.count() / 2, _FEW_VALUES):
        raise _Unusable("looks like an identifier")
    declared = isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.categories.dtype.kind in "iuf"
    # A `department_id` with a few values is a set of codes, whose size means nothing.
    if named_as_identifier or declared or not (series.dtype.kind in "iuf" or _holds_numbers(series)):
        return _fit_categories(name, series, chosen)

    numbers = as_numbers(series, _NUMBER_ADVICE)
    present = numbers[~np.isnan(numbers)]
    distinct = pd.unique(present)
    if not chosen and len(distinct) == 1 and len(present) == len(numbers):
        raise _Unusable("is constant")
    if set(distinct[:3]) == {0, 1} and min(present.sum(), (1 - present).sum()) >= MIN_CATEGORY_ROWS:
        # As a category, a flag is safe from perturbation: nobody is 0.9 of a home owner.
        return CategoricalColumn(name, ("0", "1"), len(present) < len(numbers))
    column = _fit_numbers(name, series, numbers, standardise)
    if not chosen and len(distinct) == len(present) and not (present % 1).any() and _counts_rows(present):
        raise _Unusable("looks like an identifier: whole numbers that never repeat")
    return column


def fit_features(
    frame: pd.DataFrame,
    names: Sequence[str] | None = None,
    *,
    exclude: Collection[str] = (),
    categorical: Collection[str] = (),
    include: Collection[str] = (),
    standardise: Standardise = True,
    base_score: str | None = None,
) -> FittedFeatures:
    """Decide how to read each input column, from training rows.

    Args:
        frame: The training rows.
        names: The input columns, in order. By default, every column that looks usable.
        exclude: Columns that are no inputs, such as the label.
        categorical: Columns whose values are categories even if they look like numbers.
        include: Columns to use even if they look like identifiers, as those in `names` are.
        standardise: Scale numbers robustly, or with "plain" to mean 0 and standard deviation 1.
        base_score: A column of another model's scores, which becomes an input as it stands.
    """
    excluded, forced = set(map(normalise, exclude)), set(map(normalise, categorical))
    chosen = set(map(normalise, [*(names or ()), *include, *categorical]))
    candidates: dict[str, str] = {}
    for name in map(str, [*(frame.columns if names is None else names), *filter(None, [base_score])]):
        candidates.setdefault(normalise(name), name)
    columns: list[FeatureColumn] = []
    left_out = {}
    for key, name in candidates.items():
        if base_score and key == normalise(base_score):
            series = find_column(frame, name)
            columns.append(_fit_numbers(name, series, as_numbers(series), standardise=False))
            continue
        if key in excluded:
            continue
        try:
            if key not in chosen and _NO_NAME.fullmatch(key):
                raise _Unusable("has no name, so it is probably a row number")
            series = find_column(frame, name)
            if key in forced:
                columns.append(_fit_categories(name, series, chosen=True))
            else:
                columns.append(_fit_column(name, series, key in chosen, standardise))
        except _Unusable as reason:
            if key in chosen:
                raise InputError(f"Column {name!r} cannot be an input: it {reason}.") from None
            left_out[name] = str(reason)
    if not columns:
        reasons = listed(f"{name} {reason}" for name, reason in left_out.items())
        raise InputError(f"No column is left to learn from. {reasons}".strip())
    return FittedFeatures(tuple(columns), left_out)
