"""Prediction error as mergeable sums, the same for held-out folds and for new files."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Floats


@dataclass(frozen=True)
class Errors:
    """Weighted sums of 1, then e, e² and |e| for the model, its baseline and a fixed centre."""

    sums: Floats

    @staticmethod
    def of(
        actual: Floats, predicted: Floats, baseline: Any, centre: float, weights: Floats | None
    ) -> Errors:
        errors = np.empty((3, len(actual)))
        guesses: list[Any] = [predicted, baseline, centre]
        for row, guess in zip(errors, guesses, strict=True):
            np.subtract(actual, guess, out=row)
        weights = np.ones(len(actual)) if weights is None else weights
        with np.errstate(over="ignore"):
            parts = [np.dot(part, weights) for part in (errors, errors**2, np.abs(errors))]
        return Errors(np.r_[weights.sum(), np.column_stack(parts).ravel()])

    def __add__(self, other: Errors) -> Errors:
        return Errors(self.sums + other.sums)

    @property
    def weight(self) -> float:
        return float(self.sums[0])

    @property
    def squares(self) -> float:
        return float(self.sums[2])

    def scores(self) -> dict[str, Any]:
        model, baseline, (offset, square, _) = (self.sums[1:].reshape(3, 3) / self.weight).tolist()
        variance = square - offset**2

        def figures(means: list[float]) -> dict[str, float | None]:
            r2 = 1 - means[1] / variance if variance > 1e-14 * square else None
            return {"rmse": math.sqrt(means[1]), "mae": means[2], "r2": r2}

        return {**figures(model), "baseline": figures(baseline)}
