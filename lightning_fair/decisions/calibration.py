"""Turning logits into probabilities that come true as often as they say."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lightning_fair.networks.logits import probabilities

# The logits as they stand count for about this many rows, which keeps a fit on a handful of rows finite.
PRIOR_ROWS = 1.0
# A network that ranks no better than chance still keeps its order.
LEAST_SCALE = 1e-3


@dataclass(frozen=True)
class Calibration:
    """`scale * logits + shifts`: Platt's (1999) scaling for one logit, and the same with a shift for each of more."""

    scale: float
    shifts: tuple[float, ...]

    def __call__(self, logits: Tensor) -> Tensor:
        return probabilities(logits * self.scale + logits.new_tensor(self.shifts))

    def of_each_class(self, logits: NDArray) -> NDArray:
        """`[N, C]` from logits `[N, outputs]`."""
        found = self(torch.from_numpy(logits).squeeze(1)).numpy()
        return np.stack([1 - found, found], axis=1) if found.ndim == 1 else found

    @classmethod
    def fit(cls, logits: NDArray, y: NDArray, weight: NDArray) -> "Calibration":
        """From held-out logits `[N, outputs]`."""
        from scipy.optimize import minimize

        outputs = logits.shape[1]
        truth = y[:, None] if outputs == 1 else np.eye(outputs, dtype=logits.dtype)[y]
        start = np.append(1.0, np.zeros(outputs))

        def loss_and_slope(settings: NDArray) -> tuple[float, NDArray]:
            stated = cls(settings[0], tuple(settings[1:])).of_each_class(logits.astype(np.float64))
            errors = (stated[:, -outputs:] - truth) * weight[:, None]
            loss = (
                -weight @ np.log(stated[np.arange(len(y)), y] + 1e-300)
                + PRIOR_ROWS * ((settings - start) ** 2).sum() / 2
            )
            slope = np.append((errors * logits).sum(), errors.sum(0)) + PRIOR_ROWS * (settings - start)
            return loss / len(y), slope / len(y)

        bounds = [(LEAST_SCALE, None)] + [(None, None)] * outputs
        scale, *shifts = minimize(loss_and_slope, start, jac=True, bounds=bounds, tol=1e-7).x.tolist()
        return cls(scale, tuple(shifts))
