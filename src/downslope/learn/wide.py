"""More terms than rows: a penalised fit lies in the span of the rows, so solve it there."""

from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import Floats
from downslope.learn.design import DOUBLE_ROUNDING, Design
from downslope.learn.matrix import Matrix, Tile

_WIDE = 200


@dataclass(frozen=True)
class Reduced:
    """A problem with the same penalised fits as the original, and no more terms than rows."""

    matrix: Matrix
    spreads: Floats
    directions: Floats | None = None

    def restore(self, coefficients: Floats) -> Floats:
        """Coefficients over the original slots. The slots are on the first axis."""
        if self.directions is None:
            return coefficients
        return np.tensordot(self.directions, coefficients, 1)


def is_wide(matrix: Matrix) -> bool:
    return len(matrix.design.terms) > max(matrix.rows, _WIDE)


def reduced(matrix: Matrix, spreads: Floats) -> Reduced:
    if not is_wide(matrix):
        return Reduced(matrix, spreads)
    design, block = matrix.design, matrix.sample(matrix.rows, 0)
    terms = design.terms[design.terms > 0]
    rows = np.vstack(list(matrix.on(block).map(Tile.explicit)))[:, terms] / spreads[terms]
    values, vectors = np.linalg.eigh(rows @ rows.T)
    real = values > 1e-13 * values.max()
    lengths, vectors = np.sqrt(values[real]), vectors[:, real]
    count = len(lengths)
    directions = np.zeros((design.size, 1 + count))
    directions[0, 0] = 1
    directions[terms, 1:] = rows.T @ (vectors / lengths) / spreads[terms, None]
    slots = np.arange(not design.intercept, 1 + count)
    narrow = Design(np.zeros(count), np.ones(count), np.full(count, DOUBLE_ROUNDING), slots)
    block = replace(block, numbers=vectors * lengths, codes=None)
    return Reduced(
        Matrix(narrow, block.split(), len(block)), np.r_[0.0, np.ones(count)], directions
    )
