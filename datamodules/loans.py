"""A datamodule of your own: simulated loans, tested on the latest year instead of on random rows.

Run it from the repository's root with `python -m lightning_fair fit --config datamodules/loans.yaml`.
"""

from typing import Any

import numpy as np
import pandas as pd

from lightning_fair.datamodules import BaseTabularDataModule, Tables


def simulate_loans(rows: int) -> pd.DataFrame:
    """Stands in for your own source, such as `pd.read_sql`."""
    rng = np.random.default_rng(0)
    sex = rng.choice(["Female", "Male"], rows)
    income = rng.lognormal(np.where(sex == "Male", 10.7, 10.5), 0.4)
    debt = rng.lognormal(9.5, 0.6, rows)
    repaid = 3 * np.log(income / debt) - 2 + rng.logistic(size=rows) > 0
    return pd.DataFrame(
        {
            "year": rng.integers(2020, 2025, rows),
            "sex": sex,
            "age": rng.integers(18, 80, rows),
            "income": income.round(2),
            "debt": debt.round(2),
            "purpose": rng.choice(["car", "home", "study"], rows),
            "outcome": np.where(repaid, "repaid", "defaulted"),
        }
    )


class LoanDataModule(BaseTabularDataModule):
    """Loans, grouped by sex and by age under or from 40.

    Args:
        rows: How many loans to simulate.
        test_year: Loans from this year on are the test rows.
    """

    def __init__(self, rows: int = 4000, test_year: int = 2024, **kwargs: Any) -> None:
        super().__init__(
            label="outcome",
            positive="repaid",
            favourable="repaid",
            sensitive=["sex", "age"],
            cuts={"age": [40]},
            exclude=["year"],
            **kwargs,
        )
        self.rows, self.test_year = rows, test_year

    def load_tables(self) -> Tables:
        loans = simulate_loans(self.rows)
        recent = loans["year"] >= self.test_year
        return Tables(loans[~recent], test=loans[recent])
