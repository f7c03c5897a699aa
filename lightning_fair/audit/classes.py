"""The classes of a model whose true labels are not known, from its answers alone."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lightning_fair.audit.decisions import read_scores, refuse_scores
from lightning_fair.errors import InputError
from lightning_fair.schema import Label, value_key
from lightning_fair.schema.targets import fit_label
from lightning_fair.schema.values import TRUTH, Values
from lightning_fair.tables.cells import find_column


def of_scores(scores: Sequence[str], positive: object, favourable: object) -> Label:
    """Several columns name their own classes. One column scores class 1, unless `positive` names it."""
    if len(scores) > 1:
        return Label("the highest score", tuple(scores))
    if positive is not None and not TRUTH.get(value_key(positive)):
        return Label(scores[0], (f"not {positive}", str(positive)))
    if favourable is not None and value_key(favourable) not in TRUTH:
        raise InputError(
            f"With only a score, `favourable` is 1 if a high score is good and 0 if it is bad. "
            f"If a high score means {favourable!r}, also set `positive` to that."
        )
    return Label(scores[0], ("0", "1"))


def of_predictions(
    series: pd.Series, sample: pd.DataFrame, scores: Sequence[str], positive: object, favourable: object
) -> Label:
    """Of two classes with no obvious order, the positive one is that of the higher scores, or else the favourable."""
    refuse_scores(series, ())
    spelled = Values.of(series).real()
    if len(spelled) == 1:
        # A model that gives everyone one answer must still be audited, and called collapsed.
        ((key, text),) = spelled.items()
        named = (str(each) for each in (positive, favourable) if each is not None and value_key(each) != key)
        other = str(int(not TRUTH[key])) if key in TRUTH else next(named, f"not {text}")
        series = pd.Series([other, text], name=series.name)
    elif len(spelled) > 2 or positive is not None:
        return fit_label(series, positive)
    values = list(Values.of(series).real().values())
    if positive is None and len(values) == 2 and {TRUTH.get(value_key(each)) for each in values} != {False, True}:
        positive = values[1] if favourable is None else favourable
        if len(scores) == 1 and len(spelled) == 2:
            ids = Label(str(series.name), tuple(values)).encode(find_column(sample, series.name))
            means = np.bincount(ids, read_scores(sample, scores), 2) / np.bincount(ids, minlength=2).clip(1)
            positive = values[means.argmax()]
    return fit_label(series, positive)
