"""Ridge regression: minimise Σ w (y - xᵀβ)² + penalty · Σ (spreadⱼ βⱼ)².

`spread` is a number term's standard deviation, 1 for an indicator and 0 for the intercept.
One eigendecomposition of the moments answers every penalty.
"""

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.learn.design.layout import Design
from downslope.learn.design.matrix import Matrix, Tile
from downslope.learn.linear.absorbed import LevelSums, absorb
from downslope.learn.linear.least_squares import Sums, summed


def term_spreads(matrix: Matrix) -> Floats:
    """Each slot's scale in the penalty, by one light pass."""

    def powers(tile: Tile) -> tuple[float, Floats, Floats]:
        weights = tile.weighted(np.ones(len(tile.block)))
        return weights.sum(), weights @ tile.dense, weights @ (tile.dense * tile.dense)

    return _spreads(matrix.design, *matrix.sum(powers))


def spreads_in(gram: Floats, design: Design) -> Floats:
    """The same, from moments that are already at hand."""
    dense = slice(1, 1 + design.dense_width)
    return _spreads(design, gram[0, 0], gram[0, dense], gram.diagonal()[dense])


def _spreads(design: Design, weight: float, sums: Floats, squares: Floats) -> Floats:
    variances = squares / weight - (sums / weight) ** 2 * design.intercept
    dense = np.sqrt(np.where(variances > 1e-14 * squares / weight, variances, 1.0))
    dense[list(design.flags)] = 1
    levels = [
        np.full(factor.size, 1.0 if factor.number is None else dense[factor.number])
        for factor in design.factors
    ]
    return np.concatenate([[0.0], dense, *levels])


def ridge_sums(matrix: Matrix, target_centre: Floats) -> Sums | LevelSums:
    """By fold."""
    if matrix.design.crowded is None:
        return summed(matrix, target_centre, by_fold=True)
    return LevelSums.of(matrix, target_centre)


def effective_terms(sums: Sums | LevelSums, spreads: Floats, penalty: float) -> float:
    if isinstance(sums, LevelSums):
        return absorb(sums, penalty, spreads).effective_terms(spreads)
    values = np.linalg.eigvalsh(_standardised(sums, spreads)[1])
    values = values[values > 1e-14 * values.max(initial=0.0)]
    return sums.design.intercept + float((values / (values + penalty)).sum())


def ridge_path(sums: Sums | LevelSums, spreads: Floats, penalties: Floats) -> Floats:
    """Coefficients, as slots x targets x penalties."""
    if isinstance(sums, LevelSums):
        return np.stack([absorb(sums, own, spreads).coefficients.high for own in penalties], axis=2)
    design, (terms, left, right, means) = sums.design, _standardised(sums, spreads)
    # For one penalty a plain solve is far quicker, and safe if that is well above rounding.
    if len(penalties) == 1 and penalties[0] > 1e-8 * left.trace():
        found = np.linalg.solve(left + penalties[0] * np.eye(len(left)), right)[:, :, None]
    else:
        values, vectors = np.linalg.eigh(left)
        # Rounding is relative to the products as they were before centring.
        weight = sum(part.weight for part in sums.parts)
        offsets = weight * np.square(means[terms] / spreads[terms]).sum()
        real = values > 1e-14 * (values.max(initial=0.0) + offsets)
        values, vectors = values[real, None], vectors[:, real]
        shrunk = (vectors.T @ right)[:, :, None] / (values + penalties)[:, None]
        found = np.tensordot(vectors, shrunk, 1)
    coefficients = np.zeros((design.size, *found.shape[1:]))
    coefficients[terms] = found / spreads[terms, None, None]
    explained = np.tensordot(means[terms], coefficients[terms], 1)
    coefficients[0] = (sums.target_centre + means[design.size :])[:, None] - explained
    return coefficients


def _standardised(sums: Sums, spreads: Floats) -> tuple[Indices, Floats, Floats, Floats]:
    """The penalised terms, their centred products with all and with the targets, and means."""
    design, gram = sums.design, sums.gram().high
    terms = design.terms[design.terms > 0]
    means = gram[0] / (gram[0, 0] or 1) * design.intercept
    centred = (gram[terms] - np.outer(means[terms], gram[0])) / spreads[terms, None]
    return terms, centred[:, terms] / spreads[terms], centred[:, design.size :], means
