"""Generated tables of job applicants, of any size."""

import numpy as np
import pandas as pd
from scipy.special import expit

#: How `audit` is told to read the table that `with_decisions` gives.
AUDIT_OPTIONS = ("--label=hired", "--sensitive=sex", "--prediction=decision", "--score=chance")


def applicants(rows: int, seed: int = 0) -> pd.DataFrame:
    """Mixed columns, with a label `hired` that can be learnt and that differs by `sex`."""
    rng = np.random.default_rng(seed)
    male, skill = rng.random(rows) < 0.6, rng.normal(size=rows)
    return pd.DataFrame(
        {
            "id": seed * rows + np.arange(rows),
            "hired": np.where(rng.random(rows) < expit(2 * skill + male - 1), "yes", "no"),
            "sex": np.where(male, "Male", "Female"),
            "age": rng.integers(18, 80, rows),
            "income": rng.lognormal(10 + 0.3 * male + 0.5 * skill, 1).round(2),
            "town": rng.choice([f"Town {number}" for number in range(200)], rows),
            "job": rng.choice(["clerk", "driver", "nurse", "teacher", "none"], rows),
            "hours": rng.integers(0, 60, rows),
            # Gaps in the last column are a reader's slow case, as they could be rows that were cut short.
            "test": np.where(rng.random(rows) < 0.05, np.nan, expit(skill).round(4)),
        }
    )


def with_decisions(people: pd.DataFrame) -> pd.DataFrame:
    """Add some other model's `chance` and `decision`, to audit."""
    chance = people["test"].fillna(0.5)
    return people.assign(chance=chance, decision=np.where(chance > 0.5, "yes", "no"))


def data_settings(path: str) -> dict[str, object]:
    """The `data` section of a config that trains on such a table, with or without decisions."""
    features = ["age", "income", "town", "job", "hours", "test"]
    arguments = {"path": path, "label": "hired", "sensitive": "sex", "features": features}
    return {"class_path": "TabularDataModule", "init_args": arguments}
