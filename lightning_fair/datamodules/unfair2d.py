"""Unfair2D: synthetic hiring data in which one group's two scores are shifted down and the other's up."""

import math
from typing import Any, Literal

import numpy as np
import pandas as pd

from lightning_fair.datamodules.base import BaseTabularDataModule
from lightning_fair.errors import InputError, require_between, require_choice


class Unfair2DDataModule(BaseTabularDataModule):
    """Points in the unit square, hired where x1 + x2 >= 1, whose scores are then shifted by group.

    >>> Unfair2DDataModule(train_rows=40).training_counts.tolist()
    [[10, 10], [10, 10], [0, 0]]

    Args:
        train_rows: Points to train on.
        val_rows: Points to validate on.
        test_rows: Points to test on.
        alpha: The size of the shift. Group A moves by -alpha * direction, and group B by +alpha * direction.
        direction: The direction of the shift.
        shift: Move only A's positives and B's negatives, across the true boundary, or move everyone.
        b_shares: Group B's share of the negative class and of the positive class.
        batch_size: Rows per training step in each process.
    """

    def __init__(
        self,
        train_rows: int = 200,
        val_rows: int = 300,
        test_rows: int = 100,
        *,
        alpha: float = 0.1,
        direction: tuple[float, float] = (1.0, 1.0),
        shift: Literal["crossing", "everyone"] = "crossing",
        b_shares: tuple[float, float] = (0.5, 0.5),
        batch_size: int | None = 5,
        **kwargs: Any,
    ) -> None:
        require_between("train_rows", train_rows, 4)
        require_between("val_rows", val_rows, 0)
        require_between("test_rows", test_rows, 0)
        require_between("alpha", alpha, 0)
        require_choice("shift", shift, ("crossing", "everyone"))
        if len(direction) != 2 or len(b_shares) != 2 or not all(map(math.isfinite, direction)):
            raise InputError("direction and b_shares must each be two finite numbers.")
        for share in b_shares:
            require_between("Each of b_shares", share, 0, 1)
        rows = train_rows + val_rows + test_rows
        super().__init__(
            label="hired",
            sensitive="group",
            positive=1,
            favourable=1,
            categorical=None,
            cuts=None,
            weight=None,
            standardise=False,
            val_share=val_rows / rows,
            test_share=test_rows / rows,
            batch_size=batch_size,
            **kwargs,
        )
        self.rows, self.alpha, self.direction, self.shift, self.b_shares = (
            rows,
            alpha,
            direction,
            shift,
            b_shares,
        )

    def load_tables(self) -> pd.DataFrame:
        rng = np.random.default_rng([self.seed, 4])
        class_rows = (self.rows // 2, self.rows - self.rows // 2)
        hired = np.repeat([False, True], class_rows)
        in_b = np.concatenate(
            [np.arange(rows) < round(share * rows) for rows, share in zip(class_rows, self.b_shares, strict=True)]
        )
        points = rng.random((self.rows, 2))
        # Reflecting through the centre swaps the two halves of the square, so each class stays uniform.
        points = np.where(((points.sum(1) >= 1) == hired)[:, None], points, 1 - points)
        moves = (in_b != hired) | (self.shift == "everyone")
        points += np.outer(np.where(in_b, self.alpha, -self.alpha) * moves, self.direction)
        columns = {"x1": points[:, 0], "x2": points[:, 1], "hired": hired.astype(int)}
        return pd.DataFrame(columns | {"group": np.where(in_b, "B", "A")}).iloc[rng.permutation(self.rows)]
