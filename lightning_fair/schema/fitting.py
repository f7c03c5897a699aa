"""Deciding how each column is read: as numbers, as categories, or not at all."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.errors import InputError, listed
from lightning_fair.schema.features import TOO_LARGE, CategoricalColumn, FeatureColumn, NumericColumn
from lightning_fair.schema.figures import count_holders
from lightning_fair.schema.identifiers import FEW_VALUES, HOLDS_DATES, ROWS_PER_PERSON, Cells
from lightning_fair.schema.naming import as_words, emptied
from lightning_fair.schema.numbers import folded, is_currency, parse_numbers, require_numbers, split_units
from lightning_fair.schema.restating import Parts
from lightning_fair.schema.scaling import Standardise, fit_scale
from lightning_fair.schema.values import MAYBE_MISSING, Values, cell_error, column_finder, is_number, one_stop
from lightning_fair.tables.cells import DECIMAL_MARK, INDEX, normalise

#: A column keeps its commonest categories up to this many.
MAX_CATEGORIES = 256
#: A value that fewer people have teaches little, and would put them in the checkpoint.
MIN_CATEGORY_PEOPLE = 5
#: Squares of larger numbers overflow in the standard deviation.
_LARGEST_NUMBER = 1e140
#: A numeric column with more different words than this is not mended by calling them gaps.
_MOST_WORDS = 5
#: What pandas and Dask call a column that has no name.
_NO_NAME = re.compile(r"|unnamed: [0-9]+|__index_level_[0-9]+__|__null_dask_index__")
#: An accountant's 12.50-, or a spreadsheet's error. Each shows that the column is meant to be numeric. A grade of 2-
#: or an age band of 65- does not.
_SPOILT_NUMBER = r"[0-9][0-9., ]{2,}-|#[a-z/0]+[!?]"


class FittedFeatures(NamedTuple):
    columns: tuple[FeatureColumn, ...]
    #: Why each of the other columns is no input, by name.
    left_out: dict[str, str]


class _Unusable(Exception):
    """The column cannot be an input, for the reason given."""


class _Restates(_Unusable):
    def __init__(self, sensitive: str) -> None:
        super().__init__(f"restates {sensitive!r}; name it in `features` to keep it")


def _holds_codes(cells: Cells, texts: pd.Series) -> bool:
    """Whether leading zeros mark codes, such as postcodes, and not a few padded numbers."""
    padded = texts.str.fullmatch("0[0-9]+").to_numpy(dtype=bool)
    if not padded.any() or cells.named_as_code() or cells.named_as_amount():
        return bool(padded.any()) and cells.named_as_code()
    widths = texts.str.len().to_numpy()
    shorter = texts.str.fullmatch("[0-9]+").to_numpy(dtype=bool) & (widths < widths[padded].min())
    usual = cells.counts[padded].sum() >= min(max(MIN_CATEGORY_PEOPLE, 0.01 * cells.filled), cells.filled / 4)
    return bool(usual and not shorter.any())


def _holds_numbers(cells: Cells, missing: Collection[str]) -> bool:
    """Whether a column of text is meant to hold numbers, even if some cells are spoilt."""
    # Most columns of words are settled here, at a small part of the cost.
    if not any(re.match(r"\W*(\w{0,3}\W+|[a-zA-Z]{2,3})?\d", cell) for cell in cells.examples):
        return False
    texts, counts = folded(pd.Series(cells.distinct)), cells.counts
    parsed = parse_numbers(texts, missing=missing)
    numbers, words = ~np.isnan(parsed.values) | parsed.ambiguous, parsed.not_numbers
    if not words.any():
        return bool(numbers.any()) and not _holds_codes(cells, texts)
    units = split_units(texts)[1]
    bare, money = numbers & (units == ""), np.isin(units, ["%", *filter(is_currency, set(units))])
    spoilt = money | texts.str.fullmatch(_SPOILT_NUMBER).to_numpy(dtype=bool)
    if len(texts) <= FEW_VALUES and not (bare.any() and spoilt.any()):
        answers = not bare.any() or counts[words].min() >= max(2, 0.01 * cells.filled)
        if answers:
            return False
    # Single letters that differ, as in seats 12A and 14C, are no units.
    found = set(units) - {""}
    numbers = bare | spoilt | np.isin(units, [unit for unit in found if len(unit) > 1 or len(found) == 1])
    words = (words | (units != "")) & ~numbers
    return bool(counts[numbers].sum() > counts[words].sum() or numbers.sum() > max(words.sum(), FEW_VALUES))


@dataclass
class _Reader:
    """Fits one column after another, each with its codes for the training rows."""

    standardise: Standardise
    missing: tuple[str, ...]
    people: NDArray | None
    #: The words that were found among numbers.
    stray_words: dict[str, str] = field(default_factory=dict)

    def _gaps(self, categories: Sequence[str], has_gaps: bool) -> tuple[str, ...]:
        # A text file's NA among numbers is a gap to pandas in training, and must stay one where it is read as text.
        among_numbers = has_gaps and all(map(is_number, categories))
        return (*self.missing, *(sorted(MAYBE_MISSING) if among_numbers else ()))

    def categories(self, name: str, series: pd.Series, cells: Cells, chosen: bool) -> tuple[FeatureColumn, NDArray]:
        distinct, filled = len(cells.distinct), cells.filled
        mostly_different = distinct > max(filled / 2, min(FEW_VALUES, filled - 1))
        if not chosen and (mostly_different or distinct > max(filled / ROWS_PER_PERSON, MAX_CATEGORIES)):
            raise _Unusable("looks like an identifier or free text: its values seldom repeat")
        values = Values.of(emptied(series, self.missing))
        counts, gaps = values.counts(), values.codes < 0
        if gaps.all():
            raise _Unusable("is empty")
        holders = counts if self.people is None else count_holders(values.codes[~gaps], self.people[~gaps])
        # A table of a few dozen rows would keep no category at all.
        least = min(MIN_CATEGORY_PEOPLE, max(len(series) // 20, 2))
        commonest = np.argsort(-holders, kind="stable")[:MAX_CATEGORIES]
        kept = np.sort(commonest[holders[commonest] >= least])
        if not kept.size:
            raise _Unusable(f"has no value that {least} people in the training rows share")
        if not chosen and len(counts) + gaps.any() == 1:
            raise _Unusable("is constant")
        offsets = np.full(len(counts) + 1, -1, dtype=np.float32)
        offsets[kept], offsets[-1] = np.arange(len(kept)), len(kept)
        codes = offsets[values.codes]
        column = CategoricalColumn(
            name,
            tuple(values.spellings[index] for index in kept),
            bool(gaps.any()),
            missing=self._gaps([values.keys[index] for index in kept], bool(gaps.any())),
            decimal=series.attrs.get(DECIMAL_MARK, ""),
            missing_share=round(float(gaps.mean()), 3),
            other_share=round(float((codes < 0).mean()), 3),
        )
        return column, codes

    def numbers(self, name: str, series: pd.Series, standardise: Standardise) -> tuple[NumericColumn, NDArray]:
        """The column, and its numbers as they stand."""
        parsed = parse_numbers(series, missing=self.missing)
        if parsed.not_numbers.any() and len(words := pd.unique(series[parsed.not_numbers].map(str))) <= _MOST_WORDS:
            self.stray_words |= {normalise(word): word.strip() for word in words if not re.match(r"[^#]*[0-9]", word)}
        numbers = require_numbers(series, parsed, advice="")
        if (huge := np.abs(numbers) > _LARGEST_NUMBER).any():
            raise cell_error(series, huge, TOO_LARGE)
        if np.isnan(numbers).all():
            raise _Unusable("is empty")
        column = fit_scale(name, numbers, standardise, self.people)
        # The caller may have emptied the cells that held the user's words, which leaves a column of text with gaps.
        is_text = parsed.is_text or bool(self.missing and column.marks_missing and series.dtype.kind == "O")
        return replace(column, unit=parsed.unit, decimal=parsed.decimal, missing=self.missing, is_text=is_text), numbers

    def column(self, name: str, series: pd.Series, chosen: bool) -> tuple[FeatureColumn, NDArray]:
        cells = Cells(name, series)
        if not cells.filled:
            raise _Unusable("is empty")
        is_numeric = series.dtype.kind in "iuf"
        if series.dtype.kind in "mM" or (not (chosen and is_numeric) and cells.hold_dates()):
            raise _Unusable(HOLDS_DATES)
        if not chosen and cells.identify():
            raise _Unusable("looks like an identifier")
        declared = isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.categories.dtype.kind in "iuf"
        # A `department_id` with a few values is a set of codes, whose size means nothing.
        coded = declared or (not chosen and cells.named_as_key())
        if coded or not (is_numeric or _holds_numbers(cells, self.missing)):
            return self.categories(name, series, cells, chosen)

        column, numbers = self.numbers(name, series, self.standardise)
        present = numbers[~np.isnan(numbers)]
        if not chosen and not np.ptp(present) and not column.marks_missing:
            raise _Unusable("is constant")
        if min((present == 0).sum(), (present == 1).sum()) >= 2 and np.isin(present, (0, 1)).all() and not column.unit:
            # As a category, a flag is safe from perturbation: nobody is 0.9 of a home owner.
            gaps = self._gaps((), column.marks_missing)
            flag = CategoricalColumn(name, ("0", "1"), column.marks_missing, missing=gaps, decimal=column.decimal)
            return replace(flag, missing_share=column.missing_share, other_share=0.0), np.nan_to_num(numbers, nan=2)
        if not chosen and cells.hold_day_numbers(present):
            raise _Unusable(HOLDS_DATES)
        if not chosen and not column.unit and cells.count_rows(present):
            raise _Unusable("looks like an identifier: serial numbers")
        return column, numbers


def _without_restating(parts: Parts, sensitive: Mapping[str, NDArray]) -> FeatureColumn:
    for name, groups in sensitive.items():
        if parts.restate_group(groups):
            raise _Restates(name)
    for name, groups in sensitive.items():
        parts = parts.merge_values(groups)
        if isinstance(parts.column, CategoricalColumn) and parts.column.merged and parts.column.width == 1:
            raise _Restates(name)
    return parts.column


def _option(name: str, values: Collection[str]) -> str:
    """A list as it is typed in a shell."""
    plain = all(re.fullmatch(r"[\w.-]+", value) for value in values)
    items = f"[{','.join(values)}]" if plain else json.dumps([*values], ensure_ascii=False)
    return f"{name}={items}" if plain else f"{name}='{items}'"


def fit_features(
    frame: pd.DataFrame,
    names: Sequence[str] | None = None,
    *,
    exclude: Collection[str] = (),
    categorical: Collection[str] = (),
    include: Collection[str] = (),
    standardise: Standardise = True,
    base_score: str | None = None,
    missing: Collection[str] = (),
    people: NDArray | None = None,
    labels: NDArray | None = None,
    sensitive: Mapping[str, NDArray] | None = None,
    keep: Collection[str] = (),
    flag: str = "--data.",
) -> FittedFeatures:
    """Decide how to read each input column, from training rows. All the columns' problems make one error.

    Args:
        frame: The training rows.
        names: The input columns, in order. By default, every column that looks usable.
        exclude: Columns that are no inputs, such as the label.
        categorical: Columns whose values are categories even if they look like numbers.
        include: Columns to use whatever they look like or restate, as those in `names` are.
        standardise: Scale numbers robustly, or with "plain" to mean 0 and standard deviation 1.
        base_score: A column of another model's scores, which becomes an input as it stands.
        missing: The user's own words for a gap.
        people: A whole number from 0 for each row's person, if a person can have several rows.
        labels: Each row's class id, to refuse a column that restates it.
        sensitive: By sensitive column, each row's value or band as an id, or -1. What restates one is no input.
        keep: Columns to use as they are even if they restate something.
        flag: What an option starts with, for messages.

    >>> rows = pd.DataFrame({"id": range(40), "rent": ["$900", "$1,250"] * 20, "home": ["flat", "house"] * 20})
    >>> columns, left_out = fit_features(rows)
    >>> [type(column).__name__ for column in columns], left_out
    (['NumericColumn', 'CategoricalColumn'], {'id': 'looks like an identifier'})
    """
    score = [] if base_score is None else [base_score]
    scores, forced = set(map(normalise, score)), set(map(normalise, categorical))
    excluded, named = set(map(normalise, exclude)) - scores, set(map(normalise, [*(names or ()), *include, *score]))
    chosen, kept = named | forced, named | set(map(normalise, keep))
    indexes = set(map(normalise, frame.attrs.get(INDEX, ())))
    candidates: dict[str, str] = {}
    for name in map(str, [*(frame.columns if names is None else names), *score]):
        candidates.setdefault(normalise(name), name)
    find, reader = column_finder(frame), _Reader(standardise, as_words(missing), people)

    def fit(key: str, name: str) -> FeatureColumn:
        if key not in chosen and (key in indexes or _NO_NAME.fullmatch(key)):
            raise _Unusable("is a stored index" if key in indexes else "has no name, so it is probably a row number")
        series = find(name)
        if key in scores:
            return reader.numbers(name, series, standardise=False)[0]
        if key in forced:
            column, codes = reader.categories(name, series, Cells(name, series), chosen=True)
        else:
            column, codes = reader.column(name, series, key in chosen)
        if key in kept or (labels is None and not sensitive):
            return column
        parts = Parts(column, codes)
        column = _without_restating(parts, sensitive or {})
        if labels is not None and parts.restate_label(labels):
            leaks.append(name)
        return column

    columns, left_out = [], {}
    problems: list[str] = []
    leaks: list[str] = []
    spoilt = []
    for key, name in candidates.items():
        try:
            if key not in excluded:
                columns.append(fit(key, name))
        except _Unusable as reason:
            if key in chosen and not isinstance(reason, _Restates):
                problems.append(f"Column {name!r} cannot be an input: it {reason}.")
            left_out[name] = str(reason)
        except InputError as error:
            problems.append(str(error))
            spoilt.append(name)

    if reader.stray_words:
        words = [*reader.missing, *reader.stray_words.values()]
        problems.append(f"To read such cells as gaps, give {_option(f'{flag}missing', words)}.")
    if spoilt and names is None:
        problems.append("Correct or empty the cells, or list their columns in `categorical` or `exclude`.")
    problems += [f"Column {name!r} restates the label, so a model would only copy it." for name in leaks]
    if leaks:
        option = _option(f"{flag}exclude", leaks)
        problems.append(f"Leave it out with {option}, or name it in {flag}features if it is known before the label.")
    if problems:
        raise one_stop(problems)
    if not columns:
        reasons = listed(f"{name} {reason}" for name, reason in left_out.items())
        raise InputError(f"No column is left to learn from. {reasons}".strip())
    return FittedFeatures(tuple(columns), left_out)
