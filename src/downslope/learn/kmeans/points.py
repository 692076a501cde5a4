"""Rows as the kernels want them: float32, contiguous, and near the origin."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.data.dataset import Data
from downslope.learn.kmeans import kernels
from downslope.learn.kmeans.lanes import WIDTH

_BLOCK_WORK = 1 << 22  # Cells times panels: less is not worth a thread.


@dataclass(frozen=True)
class Points:
    values: Floats
    weights: Floats

    def __post_init__(self) -> None:
        # Numba compiles again for each mix of writable and read-only arrays, so all are read-only.
        for name, array in vars(self).items():
            view = array.view()
            view.flags.writeable = False
            object.__setattr__(self, name, view)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: slice | Indices) -> Points:
        return Points(self.values[rows], self.weights[rows])

    @staticmethod
    def join(parts: list[Points]) -> Points:
        return Points(
            *(
                np.concatenate(own)
                for own in zip(*((p.values, p.weights) for p in parts), strict=True)
            )
        )

    def variation(self) -> float:
        """The inertia about a single centre."""
        apart = self.values - self.weights @ self.values / self.weights.sum()
        return float(np.vecdot(apart, apart) @ self.weights)

    def split(self, k: int) -> Data[Points]:
        work = len(self) * (self.values.shape[1] + 16) * -(-k // WIDTH)
        count = 1 if work < _BLOCK_WORK // 8 else 2 if work < 4 * _BLOCK_WORK else 8
        edges = np.linspace(0, len(self), count + 1).astype(int)
        return Data.of(self.take(slice(*pair)) for pair in pairwise(edges))


@dataclass(frozen=True)
class Farthest:
    """The `count` rows with the largest squares, in their own order."""

    points: Points
    squares: Floats
    count: int

    @staticmethod
    def of(points: Points, squares: Floats, count: int) -> Farthest:
        least = np.partition(squares, -count)[-count] if count < len(squares) else 0
        rows = np.flatnonzero(squares >= least)
        rows = np.sort(rows[np.argsort(-squares[rows], kind="stable")[:count]])
        return Farthest(points.take(rows), squares[rows], count)

    def __add__(self, other: Farthest) -> Farthest:
        both = Points.join([self.points, other.points])
        return Farthest.of(both, np.concatenate([self.squares, other.squares]), self.count)


def as_panels(centres: Floats) -> Floats:
    """Spare lanes are infinitely far away."""
    padded = np.full((-(-len(centres) // WIDTH) * WIDTH, centres.shape[1]), np.inf, np.float32)
    padded[: len(centres)] = centres
    return np.ascontiguousarray(padded.reshape(-1, WIDTH, centres.shape[1]).swapaxes(1, 2))


def nearest(data: Data[Points], centres: Floats) -> tuple[Indices, Floats, Floats]:
    """Each row's centre, and its squared distances to that one and to the next nearest."""
    panels = as_panels(centres)
    parts = data.map(lambda points: kernels.two_nearest(points.values, panels))
    labels, first, second = map(np.concatenate, zip(*parts, strict=True))
    return labels, first, second
