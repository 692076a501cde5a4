"""The error of a regression on rows that it did not see, and the rows that drive it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.jobs.fitting.drawn import Drawn
from downslope.learn.design.matrix import Matrix, Tile
from downslope.models.metrics import Errors
from downslope.notes import Note, figure, rows_named

_WORST = 20
_FAR = 8  # Times the error of the other rows.
_TELLING_SHARE = 0.05


@dataclass(frozen=True)
class _Worst:
    squares: Floats
    rows: Indices

    def __add__(self, other: _Worst) -> _Worst:
        squares, rows = np.r_[self.squares, other.squares], np.r_[self.rows, other.rows]
        return _Worst(squares[top := _largest(squares)], rows[top])


def _largest(squares: Floats) -> Indices:
    places = np.arange(min(len(squares), 100 * _WORST))
    if len(places) < len(squares):  # A first cut that is cheaper than a partition.
        places = np.flatnonzero(squares >= np.sort(squares[places])[-_WORST])
    return places[np.argsort(-squares[places], kind="stable")[:_WORST]]


def validate(
    matrix: Matrix, predict: Callable[[Tile], Floats], fold_means: Floats, log: bool, target: str
) -> tuple[dict[str, Any], list[Note], Drawn]:
    """`predict` gives held-out predictions in the user's units; `fold_means` are the baseline's."""

    def measure(tile: Tile) -> tuple[Errors, _Worst, list[Drawn]]:
        block, predicted = tile.block, predict(tile)
        assert block.rows is not None and block.folds is not None
        actual = np.exp(block.targets[:, 0]) if log else block.targets[:, 0]
        baseline = fold_means.take(block.folds)
        errors = Errors.of(actual, predicted, baseline, fold_means.mean(), block.weights)
        with np.errstate(over="ignore"):
            squares = tile.weighted((actual - predicted) ** 2)
        top = _largest(squares)
        return errors, _Worst(squares[top], block.rows[top]), Drawn.of(matrix, tile, predicted, top)

    errors, worst, drawn = matrix.sum(measure)
    scores = errors.scores()
    exact = scores["rmse"] <= 1e-7 * scores["baseline"]["rmse"]
    notes = [] if exact else _outliers(errors, worst, matrix.rows, target)
    return scores, notes, Drawn.joined(drawn, worst.rows)


def _outliers(errors: Errors, worst: _Worst, rows: int, target: str) -> list[Note]:
    """Rows far from the rest and a telling part of the whole, or a smaller part but farther."""
    for count in range(min(len(worst.rows), rows // 10), 0, -1):
        rest = max(errors.squares - float(worst.squares[:count].sum()), 0.0)
        least = worst.squares[count - 1]
        far = _FAR if least > _TELLING_SHARE * errors.squares else 3 * _FAR
        if least > max(far**2 * rest / (rows - count), 0.4 * _TELLING_SHARE * errors.squares):
            named = rows_named(np.sort(worst.rows[:count]))
            without = math.sqrt(rest / errors.weight * rows / (rows - count))
            message = (
                f"Check {named}: {1 - rest / errors.squares:.0%} of the held-out squared error is "
                f"there. The RMSE of the other rows is {figure(without)}."
            )
            return [Note("outliers", [target], message)]
    return []
