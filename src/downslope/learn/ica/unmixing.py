"""Maximum-likelihood ICA: minimise mean Σᵢ -log pᵢ(wᵢ·x) - log |det W|.

Fixed-point steps on a sample (Hyvärinen, 1999) find the sources roughly. Each then gets a density
of its own, and L-BFGS with a block Hessian (Ablin, Cardoso and Gramfort, 2018) finishes on all
rows. The sources are not forced to be uncorrelated, which would cap their accuracy.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.arrays import Floats
from downslope.data.pool import serial_blas
from downslope.learn.design.matrix import Matrix, Tile
from downslope.learn.ica.densities import Densities
from downslope.learn.ica.sphere import Sphere
from downslope.solve.newton import Inverse, newton_steps

_LEAST_BEND = 0.02
_SHARP = 2.0  # The Fisher information of Laplace's density is 2.
_ROUGH_STEPS = 25
_MOST_SAMPLE_CELLS = 1 << 23


@dataclass(frozen=True)
class Unmixing:
    weights: Floats  # Sources x channels.
    steps: int = 0
    converged: bool = True


@dataclass(frozen=True)
class _Rows:
    count: int
    squares: Floats  # The mean of zzᵀ over the whitened rows.
    cone_sums: Callable[[Densities, Floats], tuple[Floats, Floats]]


def by_likelihood(
    matrix: Matrix, sphere: Sphere, seed: int, most_steps: int = 500, tolerance: float = 0.01
) -> Unmixing:
    """It stops when the gain left is `tolerance` of what sampling error alone would give."""
    with serial_blas():
        sample, turn = _rough(matrix, sphere, seed)
        on_sample = _Rows(
            sample.shape[1],
            np.dot(sample, sample.T).astype(np.float64) / sample.shape[1],
            lambda densities, turn: densities.cone_sums(_turned(turn, sample)),
        )

        def all_sums(densities: Densities, turn: Floats) -> tuple[Floats, Floats]:
            weights = turn @ sphere.whitener
            return matrix.sum(lambda tile: densities.cone_sums(sphere.apply(weights, tile)))

        # Sparse sources look sharper as they come apart, so their densities are chosen again.
        densities, merit = Densities.fitted(_turned(turn, sample)), np.full(len(turn), _SHARP)
        while ((densities.merit > 1.2 * merit) & (densities.cone > 0)).any():
            turn = _polished(on_sample, densities, sample, turn, most_steps, 0.1).weights
            turn /= np.linalg.norm(turn, axis=1, keepdims=True)
            merit = np.maximum(merit, densities.merit)
            densities = Densities.fitted(_turned(turn, sample))
        on_all = _Rows(matrix.rows, np.eye(len(turn)), all_sums)
        rows = on_sample if on_sample.count == on_all.count else on_all
        found = _polished(rows, densities, sample, turn, most_steps, tolerance)
    return replace(found, weights=sphere.tidied(found.weights @ sphere.whitener))


def by_svd(matrix: Matrix, sphere: Sphere) -> tuple[Floats, Floats]:
    """The singular vectors of the mean of ‖z‖²zzᵀ (Cardoso, 1989), and each one's kurtosis."""

    def fourth_moments(tile: Tile) -> Floats:
        white = sphere.apply(sphere.whitener, tile).astype(np.float64)
        return np.dot(white * np.square(white).sum(axis=0), white.T)

    _, values, turn = np.linalg.svd(matrix.sum(fourth_moments) / matrix.rows)
    return sphere.tidied(turn @ sphere.whitener), values - sphere.rank - 2


def sources_in_sample(
    matrix: Matrix, sphere: Sphere, weights: Floats, rows: int, seed: int
) -> Floats:
    """Sources x about `rows` rows, in their order."""
    sample = matrix.on(matrix.sample(rows, seed))
    return np.hstack(list(sample.map(partial(sphere.apply, weights))))


def _rough(matrix: Matrix, sphere: Sphere, seed: int) -> tuple[Floats, Floats]:
    """A whitened sample, and a rotation at which the fixed-point steps settle on some of it."""
    count = sphere.rank
    turn = _orthogonal(np.random.default_rng(seed % 2**64).normal(size=(count, count)))
    few = 3000 + 120 * count
    rows = max(few, min(matrix.rows // 20, 25_000))
    rows = rows if rows < matrix.rows / 2 else matrix.rows
    sample = sources_in_sample(matrix, sphere, sphere.whitener, rows, seed)
    turn, settled = _fixed_point(sample[:, :: max(rows // few, 1)].copy(), turn)
    if not settled and rows >= 2 * few:
        turn, settled = _fixed_point(sample, turn)
    while not settled and rows < matrix.rows and 4 * sample.size <= _MOST_SAMPLE_CELLS:
        rows = 4 * rows if 4 * rows < matrix.rows / 2 else matrix.rows
        sample = sources_in_sample(matrix, sphere, sphere.whitener, rows, seed)
        turn, settled = _fixed_point(sample, turn)
    return sample, turn


def _fixed_point(sample: Floats, turn: Floats) -> tuple[Floats, bool]:
    squares = np.dot(sample, sample.T) / sample.shape[1]  # A sample is only nearly white.
    for _ in range(_ROUGH_STEPS):
        squashed = np.tanh(_turned(turn, sample))
        slopes = sample.shape[1] - np.vecdot(squashed, squashed)
        moved = np.dot(squashed, sample.T) - slopes[:, None] * (turn @ squares)
        turn, before = _orthogonal(moved), turn
        if np.abs(np.vecdot(turn, before)).min() > 1 - 1e-3:
            return turn, True
    return turn, False


def _turned(turn: Floats, sample: Floats) -> Floats:
    return np.asarray(np.dot(turn.astype(np.float32), sample))


def _orthogonal(square: Floats) -> Floats:
    left, _, right = np.linalg.svd(square)
    return np.asarray(left @ right)


def _polished(
    rows: _Rows,
    densities: Densities,
    sample: Floats,
    turn: Floats,
    most_steps: int,
    tolerance: float,
) -> Unmixing:
    def evaluate(turn: Floats) -> tuple[float, Floats]:
        cones, products = rows.cone_sums(densities, turn)
        bowls = densities.bowl[:, None] * (turn @ rows.squares @ turn.T)
        value = densities.cone @ cones / rows.count + bowls.trace() / 2 - np.linalg.slogdet(turn)[1]
        relative = densities.cone[:, None] * products / rows.count + bowls - np.eye(len(turn))
        return float(value), np.linalg.solve(turn, relative.T).T

    def curvature(turn: Floats) -> Inverse:
        bends = densities.bends(_turned(turn, sample), np.vecdot(turn @ rows.squares, turn))
        return lambda gradient: _by_pairs(bends, gradient @ turn.T) @ turn

    enough = max(tolerance * turn.size / (2 * rows.count), 1e-9)
    noise = 3e-7 * float(np.abs(densities.cone) @ np.sqrt(1 + densities.corner))  # Of float32.
    steps = newton_steps(evaluate, turn, curvature, patience=3, noise=noise)
    for count, step in enumerate(steps, 1):
        if step.gain_left < enough or count >= most_steps:
            return Unmixing(step.point + step.direction, count, step.gain_left < enough)
    return Unmixing(step.point, count, step.gain < 100 * enough)


def _by_pairs(bends: Floats, gradient: Floats) -> Floats:
    """For independent sources the Hessian is a block [[bᵢⱼ, 1], [1, bⱼᵢ]] for each pair."""
    least = (bends + bends.T - np.hypot(bends - bends.T, 2)) / 2
    lifted = bends + np.maximum(_LEAST_BEND - least, 0)
    step = (lifted.T * gradient - gradient.T) / (lifted * lifted.T - 1)
    np.fill_diagonal(step, gradient.diagonal() / (1 + np.maximum(bends.diagonal(), 0)))
    return np.asarray(step)
