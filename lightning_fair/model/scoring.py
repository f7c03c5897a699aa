"""From raw rows to the columns that `predict` adds."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from lightning_fair.errors import InputError, listed, require_between, require_choice
from lightning_fair.model.reasons import Reasons
from lightning_fair.model.references import reference_for
from lightning_fair.model.stages import in_stages
from lightning_fair.schema import NO_GROUP, CategoricalColumn, Schema, normalise
from lightning_fair.schema.unlike import count_strays, unlike_cells, unlike_columns
from lightning_fair.tables.cells import DECIMAL_MARK
from lightning_fair.tables.tidy import drop_empty

if TYPE_CHECKING:
    from lightning_fair.model.model import Model

#: The added column that names a row's cells which are unlike training.
MARKS = "unlike_training"
#: The network sees this many rows at a time, as its layers are far wider than the table.
_CHUNK_ROWS = 4096


def require_free_names(added: Iterable[str], taken: Iterable[object]) -> None:
    """Names that differ only in case clash too, as an audit could not tell them apart."""
    wanted = set(map(normalise, added))
    if clashes := [name for name in taken if normalise(name) in wanted]:
        raise InputError(
            f"There is already a column {listed(clashes)}. Set `prefix` to name the new ones otherwise: "
            "--prefix model_ gives model_score and model_prediction."
        )


@dataclass(frozen=True)
class Findings:
    """What is unusual in some rows. Those of a table's parts add up, so that it is judged as a whole."""

    rows: int = 0
    #: As `count_strays` gives them.
    strays: Any = 0
    #: How many rows each remark for the user applies to.
    remarks: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(self.rows + other.rows, self.strays + other.strays, self.remarks + other.remarks)


class Scorer:
    """Scores the parts of one table, and then judges it. The arguments are those of `lightning_fair.predict`."""

    def __init__(
        self,
        model: "Model",
        prefix: str = "",
        reasons: int = 0,
        favourable: object = None,
        allow_unlike: bool = False,
        decimal: str | None = None,
    ) -> None:
        require_between("reasons", reasons, 0)
        require_choice("decimal mark", decimal, (None, ".", ","))
        self.schema = model.require_schema()
        self._prefix, self._allow_unlike, self._decimal, self._reason_count = prefix, allow_unlike, decimal, reasons
        self._stages, self._reasons = in_stages(model, self.schema), None
        label = self.schema.label.favouring(favourable)
        if reasons:
            if label.favourable_id is None:
                raise InputError(
                    f"Reasons explain unfavourable decisions, and this model does not know which value of "
                    f"{label.name!r} people want. Set `favourable` to one of {listed(label.classes)}, as in "
                    "--favourable VALUE."
                )
            reference = reference_for(model, self.schema, label.favourable_id)
            self._reasons = Reasons(self._stages, reference, label.favourable_id)

    def score(self, part: pd.DataFrame, has_spacer_rows: bool = False) -> tuple[pd.DataFrame, Findings]:
        """The part with the new columns. Its index must not repeat. Spacer rows, which are empty, are not scored."""
        people = (drop_empty(part) if has_spacer_rows else part).copy(deep=False)
        if mark := self._decimal or people.attrs.get(DECIMAL_MARK) or self.schema.decimal:
            people.attrs = people.attrs | {DECIMAL_MARK: mark}
        added, findings = self.new_columns(people)
        added = added.add_prefix(self._prefix)
        require_free_names(added.columns, part.columns)
        if spacers := len(part) - len(people):
            findings.remarks["Empty rows, which are kept but not scored"] = spacers
            # Nullable types, since NumPy's would turn a prediction of 1 into 1.0 beside a gap.
            kinds = {name: {"i": "Int64", "b": "boolean"}.get(kind.kind, kind) for name, kind in added.dtypes.items()}
            added = added.astype(kinds).reindex(part.index)
        return pd.concat([part, added], axis=1), findings

    def judge(self, findings: Findings) -> None:
        """Stop if most of a column is unlike training, and otherwise warn of single rows."""
        unlike = unlike_columns(self.schema, findings.strays, findings.rows)
        lines = [f"Column {name!r} is unlike the training rows: {what}." for name, what in unlike.items()]
        if lines and not self._allow_unlike:
            advice = (
                "Check the units and the codes for gaps, or set `allow_unlike` (--allow_unlike) to score it as it is."
            )
            raise InputError("\n".join([*lines, advice]))
        for line in [*lines, *(f"{remark}: {rows:,}." for remark, rows in findings.remarks.items() if rows)]:
            warnings.warn(line, stacklevel=3)

    def new_columns(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Findings]:
        """On the index of `rows`, and without the prefix."""
        schema, stages = self.schema, self._stages
        # Whole columns at once, so that all of a column's cells settle which mark it uses for decimals.
        codes, needs_groups = schema.compact(rows), stages.rest.rule.needs_groups
        groups = _groups(schema, rows) if needs_groups else np.full(len(rows), NO_GROUP)
        parts = []
        for chunk in (slice(start, start + _CHUNK_ROWS) for start in range(0, max(len(rows), 1), _CHUNK_ROWS)):
            sums = stages.sums(codes[chunk])
            parts.append(stages.rest.decide(sums, torch.from_numpy(groups[chunk]).to(sums.device)))
        class_ids = torch.cat([part.prediction for part in parts]).cpu().numpy()

        added = _by_class("score", [part.score for part in parts], class_ids, schema.label.classes)
        added = {"score": added["score"], "prediction": _typed(schema.label.classes).take(class_ids)} | added
        if stages.rest.calibration:
            added |= _by_class("probability", [part.probability for part in parts], class_ids, schema.label.classes)
        unlike = unlike_cells(schema, codes)
        added[MARKS] = _named(unlike, [column.name for column in schema.features])
        if self._reasons:
            refused = np.flatnonzero(class_ids != self._reasons.class_id)
            effects = self._reasons.effects(codes[refused], groups[refused])
            worded = self._reasons.worded(rows, refused, effects, self._reason_count)
            added |= {f"reason_{place}": texts for place, texts in enumerate(worded, 1)}

        remarks = {
            f"Rows with a cell unlike the training rows, which {self._prefix}{MARKS} names": unlike.any(axis=1).sum(),
            "Rows with no usable value in any input column, which are scored all the same": _unusable(schema, codes),
            "Rows with no group, which take the shared threshold": needs_groups and (groups == NO_GROUP).sum(),
        }
        findings = Findings(len(rows), count_strays(schema, codes), Counter({k: int(n) for k, n in remarks.items()}))
        return pd.DataFrame(added, index=rows.index), findings


def _by_class(name: str, parts: list[Any], class_ids: NDArray, classes: Sequence[str]) -> dict[str, Any]:
    """The positive class's figure. Of more than two classes, the predicted one's, and then each one's."""
    values = torch.cat(parts).cpu().numpy()
    if values.ndim == 1:
        return {name: values}
    each = {f"{name}_{one}": column for one, column in zip(classes, values.T, strict=True)}
    return {name: values[np.arange(len(values)), class_ids]} | each


def _named(unlike: NDArray[np.bool_], names: Sequence[str]) -> pd.Index:
    marked, found = np.flatnonzero(unlike.any(axis=1)), np.zeros(len(unlike), np.intp)
    packed = np.ascontiguousarray(np.packbits(unlike[marked], axis=1))
    _, first, kinds = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    found[marked] = kinds + 1
    texts = [", ".join(compress(names, row)) for row in unlike[marked[first]]]
    return pd.Index(["", *texts], dtype=str).take(found)


def _unusable(schema: Schema, codes: NDArray[np.float32]) -> int:
    unusable = np.ones(len(codes), dtype=bool)
    for column, cells in zip(schema.features, codes.T, strict=True):
        if isinstance(column, CategoricalColumn):
            unusable &= (cells < 0) | (cells == len(column.categories))
        else:
            unusable &= np.isnan(cells)
    return int(unusable.sum())


def _typed(classes: Sequence[str]) -> pd.Index:
    """The schema spells classes as text, and "1" would compare unequal to a label of 1."""
    if all(re.fullmatch("0|-?[1-9][0-9]{0,14}", name) for name in classes):
        return pd.Index([int(name) for name in classes])
    if set(classes) == {"False", "True"}:
        return pd.Index([name == "True" for name in classes])
    return pd.Index(classes)


def _groups(schema: Schema, rows: pd.DataFrame) -> NDArray[np.int64]:
    present = set(map(normalise, rows.columns))
    if absent := [name for name in schema.grouping.columns if normalise(name) not in present]:
        raise InputError(f"This model has a threshold per group, so it needs the column {listed(absent)}. Add it.")
    try:
        return schema.grouping.encode(rows)
    except InputError as error:
        raise InputError(
            f"{error} This model has a threshold per group, so write each group as training did. An empty cell "
            "takes the shared threshold."
        ) from error
