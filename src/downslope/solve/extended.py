"""Arrays with about 28 significant digits, each number held as the sum of two float64.

Sums and products follow Dekker (1971). Matrix products follow Ozaki, Ogita, Oishi and Rump
(2012): cut the factors into slices so short that BLAS multiplies them without rounding.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from downslope.arrays import Floats


@dataclass(slots=True)
class Extended:
    """`high` is the value rounded to float64, and `low` is what the rounding lost."""

    high: Floats
    low: Floats

    __array_ufunc__ = None  # NumPy must not treat these as scalars and broadcast over them.

    @staticmethod
    def of(value: Extended | ArrayLike) -> Extended:
        if isinstance(value, Extended):
            return value
        high = np.asarray(value, dtype=np.float64)
        return Extended(high, np.zeros(high.shape))

    @staticmethod
    def stack(parts: list[Extended]) -> Extended:
        """Join along the first axis, as `np.vstack` does."""
        return Extended(np.vstack([p.high for p in parts]), np.vstack([p.low for p in parts]))

    @property
    def T(self) -> Extended:  # noqa: N802
        return Extended(self.high.T, self.low.T)

    def __getitem__(self, index: Any) -> Extended:
        return Extended(self.high[index], self.low[index])

    def __setitem__(self, index: Any, value: Extended) -> None:
        self.high[index], self.low[index] = value.high, value.low

    def __add__(self, other: Extended | ArrayLike) -> Extended:
        other = Extended.of(other)
        high, lost = _two_sum(self.high, other.high)
        return Extended(*_two_sum(high, lost + self.low + other.low))

    def __sub__(self, other: Extended | ArrayLike) -> Extended:
        other = Extended.of(other)
        return self + Extended(-other.high, -other.low)

    def __mul__(self, other: Extended | ArrayLike) -> Extended:
        other = Extended.of(other)
        high = self.high * other.high
        (a, b), (c, d) = _halves(self.high), _halves(other.high)
        lost = ((a * c - high) + a * d + b * c) + b * d
        return Extended(*_two_sum(high, lost + self.high * other.low + self.low * other.high))

    def __matmul__(self, other: Extended | ArrayLike) -> Extended:
        other = Extended.of(other)
        a1, a2, a3 = self.slices()
        b1, b2, b3 = (part.T for part in other.T.slices())
        return Extended.total(
            a1 @ b1, a1 @ b2 + a2 @ b1, a1 @ b3 + a2 @ (b2 + b3) + a3 @ other.high
        )

    def scaled(self, power_of_two: Floats) -> Extended:
        return Extended(self.high * power_of_two, self.low * power_of_two)

    def slices(self) -> tuple[Floats, Floats, Floats]:
        """Three arrays that sum to this one. Sums of products of the first two are exact."""
        bits = (53 - self.high.shape[-1].bit_length()) // 2
        largest = np.abs(self.high).max(axis=-1, keepdims=True, initial=0.0)
        # Adding and removing a far larger number rounds to a grid shared by the whole row.
        shift = np.ldexp(0.75, np.frexp(largest)[1] + 53 - bits)
        first = (self.high + shift) - shift
        rest = self.high - first
        shift = shift * 2.0**-bits
        second = (rest + shift) - shift
        return first, second, (rest - second) + self.low

    @staticmethod
    def total(first: Floats, second: Floats, third: Floats) -> Extended:
        """Add up results that were computed slice by slice."""
        high, lost = _two_sum(first, second)
        return Extended(*_two_sum(high, lost + third))


def power_of_two(sizes: Floats) -> Floats:
    """The power of two just above each size (1 for zero): dividing by it never rounds."""
    return np.ldexp(1.0, np.frexp(sizes)[1])


def _two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    total = a + b
    part_of_b = total - a
    return total, (a - (total - part_of_b)) + (b - part_of_b)


def _halves(a: Floats) -> tuple[Floats, Floats]:
    lifted = a * (2.0**27 + 1)
    upper = lifted - (lifted - a)
    return upper, a - upper
