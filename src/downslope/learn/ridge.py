"""Ridge regression: minimise Σ w (y - xᵀβ)² + penalty · Σ (spreadⱼ βⱼ)².

`spread` is a number term's standard deviation, 1 for an indicator and 0 for the intercept.
One eigendecomposition of the moments answers every penalty.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from downslope.arrays import Floats
from downslope.data.chance import FOLDS
from downslope.learn.design import Design
from downslope.learn.linear import Sums
from downslope.learn.matrix import Matrix, Tile

# Penalties to try, per unit of total weight, strongest first so that ties go to the simpler fit.
_STRENGTHS = np.logspace(3, -8, 45)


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


@dataclass(frozen=True)
class RidgeFit:
    penalty: float
    coefficients: Floats
    fold_coefficients: Floats  # Slots x folds; each chose its own penalty if none was given.
    freedom: float  # The effective number of terms.


def ridge(sums: Sums, spreads: Floats, penalty: float | None) -> RidgeFit:
    """Fit at `penalty`, or at the one that cross-validation prefers if it is None."""
    grams = [part.gram(sums.design).high for part in sums.parts]
    penalties = (
        penalty_grid(sum(g[0, 0] for g in grams)) if penalty is None else np.array([penalty])
    )

    def path(*left_out: int) -> tuple[Floats, Floats]:
        return ridge_path(sums.without(*left_out), spreads, penalties)

    def errors(coefficients: Floats, fold: int) -> Floats:
        residual = np.vstack([coefficients, -np.ones(len(penalties))])
        residual[0] -= sums.target_centre
        return np.asarray((residual * (grams[fold] @ residual)).sum(axis=0))

    paths = [path(fold)[0] for fold in range(FOLDS)]
    best = int(np.argmin(sum(errors(paths[fold], fold) for fold in range(FOLDS))))
    # A fold that helped to choose the penalty would flatter it, so each chooses without itself.
    inner = np.zeros((FOLDS, len(penalties)))
    for first, second in combinations(range(FOLDS), 2) if penalty is None else ():
        coefficients = path(first, second)[0]
        inner[first] += errors(coefficients, second)
        inner[second] += errors(coefficients, first)
    folds = np.column_stack([paths[fold][:, inner[fold].argmin()] for fold in range(FOLDS)])
    coefficients, freedom = path()
    return RidgeFit(float(penalties[best]), coefficients[:, best], folds, float(freedom[best]))


def penalty_grid(weight: float) -> Floats:
    return weight * _STRENGTHS


def ridge_path(sums: Sums, spreads: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """Coefficients (slots x penalties, or x targets) and the effective number of terms."""
    design, gram = sums.design, sums.gram().high
    terms, targets = design.terms[design.terms > 0], slice(design.size, None)
    means = gram[0] / (gram[0, 0] or 1) * design.intercept
    centred = gram[terms] - np.outer(means[terms], gram[0])
    scale = spreads[terms, None]
    values, vectors = np.linalg.eigh(centred[:, terms] / scale / scale.T)
    real = values > 1e-14 * values.max(initial=0.0)
    values, vectors = values[real, None], vectors[:, real] / scale
    slopes = vectors @ (vectors.T @ centred[:, targets] / (values + penalties))
    coefficients = np.zeros((design.size, slopes.shape[1]))
    coefficients[terms] = slopes
    coefficients[0] = sums.target_centre + means[targets] - means[terms] @ slopes
    return coefficients, design.intercept + (values / (values + penalties)).sum(axis=0)
