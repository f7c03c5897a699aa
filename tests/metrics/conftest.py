from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax


@pytest.fixture
def people():
    """Draw rows from an imperfect model whose errors differ by group. Scores are rounded, so many tie."""

    def draw(rows=600, num_groups=3, num_classes=2):
        rng = np.random.default_rng(0)
        groups, labels = rng.integers(num_groups, size=rows), rng.integers(num_classes, size=rows)
        logits = rng.normal(size=(rows, num_classes)) + (labels[:, None] == np.arange(num_classes))
        logits[:, 1] += 0.4 * groups - 0.3
        scores = softmax(logits.round(1), axis=1)
        return SimpleNamespace(
            predictions=scores.argmax(1),
            labels=labels,
            groups=groups,
            scores=scores[:, 1] if num_classes == 2 else scores,
        )

    return draw
