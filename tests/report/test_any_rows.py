"""Whatever the rows, the record is strict JSON that agrees with itself, and both displays show it."""

import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lightning_fair.audit import Tally, summarise
from lightning_fair.metrics import Limit
from lightning_fair.metrics.counts import CRITERIA
from lightning_fair.report import charts, print_summary
from lightning_fair.report.audit_page import audit_page
from lightning_fair.schema import Grouping, Label

GROUPING = Grouping(("sex", "band"), ("1 & a", "1 & b", "2 & a", "2 & b"))
LIMITS = st.builds(
    lambda criterion, bound, over, within: Limit(criterion, **bound, over=over, within=within),
    st.sampled_from(list(CRITERIA)),
    st.sampled_from([{"gap": 0}, {"gap": 0.3}, {"gap": 1}, {"ratio": 0}, {"ratio": 0.5}, {"ratio": 1}]),
    st.sampled_from([None, "sex"]),
    st.sampled_from([None, "team"]),
)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 999),
    rows=st.sampled_from([1, 3, 12, 80, 3000]),
    num_classes=st.integers(2, 3),
    labelled=st.sampled_from([0, 0.5, 1]),
    limits=st.lists(LIMITS, max_size=2),
    flags=st.tuples(*[st.booleans()] * 4),
)
def test_any_rows_are_judged_and_shown(monkeypatch, seed, rows, num_classes, labelled, limits, flags):
    monkeypatch.setattr(charts, "chart", lambda *_: "")
    rng, (binned, chosen, weighted, one_uncovered) = np.random.default_rng(seed), flags
    scores = rng.dirichlet(rng.choice([0.05, 1], num_classes), rows).round(rng.integers(4))
    labels = np.where(rng.random(rows) < labelled, rng.integers(num_classes, size=rows), -1)
    weights = np.append(1, rng.choice([0, 1e-3, 0.7, 1e4], rows - 1)) if weighted else None
    tally = Tally(Label("grade", tuple("xyz"[:num_classes]), favourable="x"), GROUPING, binned, levels=("p", "q"))
    groups, levels = rng.integers(-1, rng.integers(1, 5), size=rows), rng.integers(2, size=rows)
    tally.add(scores.argmax(1), labels, groups, scores, weights=weights, levels=levels)
    record = summarise(tally, limits=limits, chosen=chosen, uncovered=["1 & a", "2"] * one_uncovered)

    assert json.loads(json.dumps(record, allow_nan=False)) == record
    for figure in [*record["verdict"]["limits"], *record["gaps"].values(), record["impact_ratio"]]:
        assert figure["value"] is None or -1e-9 <= figure["low"] - 1e-9 <= figure["value"] <= figure["high"] + 1e-9
    for limit in record["verdict"]["limits"]:
        if limit["met"]:
            assert limit["high"] <= limit["limit"] if limit["kind"] == "gap" else limit["low"] >= limit["limit"]
    assert record["verdict"]["text"][:20] in audit_page(record)
    print_summary(record)
