"""A design over plain arrays, for callers that have numbers and nothing else."""

from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.data.block import Block
from downslope.learn.design.layout import DOUBLE_ROUNDING, SINGLE_ROUNDING, Design
from downslope.learn.design.matrix import Matrix
from downslope.solve.extended import Extended, power_of_two

_GLANCE = 48


def array_matrix(block: Block, intercept: bool) -> Matrix:
    """Centre and scale from a glance at the rows: rough values protect digits as well as exact."""
    numbers, count = block.numbers, block.numbers.shape[1]
    centre, scale = np.zeros(count), np.ones(count)
    single = numbers.dtype == np.float32
    if isinstance(numbers, np.ndarray):
        glance = _glance(numbers)
        with np.errstate(all="ignore"):
            low, high = glance.min(axis=0), glance.max(axis=0)
            centre = rough_centre(glance) * intercept
            size = np.maximum(high - centre, centre - low)
        limit = 1e10 if single else 1e100
        if ((size > limit) | ((size < 1 / limit) & (size > 0))).any():
            scale = power_of_two(size)
    rounding = np.full(count, SINGLE_ROUNDING if single else DOUBLE_ROUNDING)
    design = Design(centre, scale, rounding, np.arange(not intercept, 1 + count))
    return Matrix(design, block.split(), len(block), np.float32 if single else np.float64)


def rough_centre(values: Floats) -> Floats:
    """Near each column's mean, and exactly a value that the column's own type can hold."""
    glance = _glance(values)
    with np.errstate(all="ignore"):
        low, high = glance.min(axis=0), glance.max(axis=0)
        # Columns that all straddle or touch zero lose little, and can then be used in place.
        if (np.maximum(low, -high) <= 0.15 * (high - low)).all():
            return np.zeros(len(low))
        mean = glance[0] + (glance - glance[0]).mean(axis=0)  # Exact for a constant column.
    return np.asarray(mean, dtype=np.float64)


def in_own_units(design: Design, coefficients: Extended, exact: bool) -> tuple[Floats, Floats]:
    """The intercepts and the slopes of the columns as they were given."""
    slopes = coefficients[1:].scaled(1 / design.scale[:, None])
    if not exact:
        return coefficients.high[0] - design.centre @ slopes.high, slopes.high
    shift = Extended.of(np.ones((1, len(design.centre)))) @ (slopes * design.centre[:, None])
    return (coefficients[0] - shift[0]).high, slopes.high


def _glance(values: Any) -> Any:
    return values[:: max(len(values) // _GLANCE, 1)]
