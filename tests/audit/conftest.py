import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture
def decisions():
    """A model's output on 900 people, whom it selects more often if they are men."""
    rng = np.random.default_rng(0)
    sex, income = rng.choice(["Female", "Male"], 900), rng.normal(size=900).round(2)
    score = expit(2 * income + (sex == "Male") - 0.5).round(4)
    return pd.DataFrame(
        {
            "sex": sex,
            "age": rng.integers(18, 80, 900),
            "income": income,
            "hired": np.where(rng.random(900) < score, "yes", "no"),
            "score": score,
            "predicted": np.where(score >= 0.5, "yes", "no"),
        }
    )
