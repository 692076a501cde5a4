"""Prediction intervals from held-out errors, for fits that have no formula for them.

Each error is divided by the usual size of errors near its prediction, and the quantiles of the
result give the interval: normalised conformal prediction (Papadopoulos and others, 2008).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Floats

_QUANTILES = 401
_ROWS_PER_KNOT = 150


@dataclass(frozen=True)
class Bands:
    knots: list[float]
    sizes: list[float]
    quantiles: list[float]  # Evenly spaced from 0 to 1.
    rows: int

    @staticmethod
    def of(predicted: Floats, errors: Floats) -> Bands:
        groups = np.array_split(
            np.argsort(predicted), np.clip(len(errors) // _ROWS_PER_KNOT, 1, 10)
        )
        knots = [float(np.median(predicted[rows])) for rows in groups]
        sizes = np.array([np.quantile(np.abs(errors[rows]), 0.8) for rows in groups])
        sizes = np.maximum(sizes, 0.01 * sizes.max() or 1.0)
        scaled = errors / np.interp(predicted, knots, sizes)
        quantiles = np.quantile(scaled, np.linspace(0, 1, _QUANTILES))
        return Bands(knots, sizes.tolist(), quantiles.tolist(), len(errors))

    def around(self, predicted: Floats, coverage: float) -> tuple[Floats, Floats]:
        # The kth of n errors has k / (n + 1) of new ones below it, so few rows widen the band.
        tail = ((1 - coverage) / 2 * (self.rows + 1) - 1) / max(self.rows - 1, 1)
        low, high = np.interp([tail, 1 - tail], np.linspace(0, 1, _QUANTILES), self.quantiles)
        size = np.interp(predicted, self.knots, self.sizes)
        return predicted + min(low, 0) * size, predicted + max(high, 0) * size
