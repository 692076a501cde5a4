"""Lloyd's steps: give each row to its nearest centre, then move each centre to its rows' mean."""

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.data.dataset import Data
from downslope.learn.kmeans import kernels
from downslope.learn.kmeans.lanes import WIDTH
from downslope.learn.kmeans.points import Points, as_panels, rows_of


class Lloyd:
    """Keeps bounds on each row's distances from step to step, so late steps cost little."""

    def __init__(self, data: Data[Points], centres: Floats) -> None:
        self.data, self.steps = data, 0
        self._order = _by_neighbourhood(centres, np.arange(len(centres)))
        self._centres = centres[self._order].astype(np.float64)
        self._drift = np.zeros(-(-len(centres) // WIDTH))
        self._sums = np.zeros((len(centres), centres.shape[1] + 1))
        self.sizes = [len(load()) for load in data.loaders]
        self._bounds = [
            (
                np.full(n, -1, np.int32),
                np.full(n, np.inf, np.float32),
                np.zeros((n, len(self._drift)), np.float32),
            )
            for n in self.sizes
        ]
        self._assign(np.zeros(len(centres)))

    @property
    def centres(self) -> Floats:
        return self._centres[np.argsort(self._order)]

    @property
    def labels(self) -> Indices:
        return self._order.astype(np.int32).take(np.concatenate([own[0] for own in self._bounds]))

    def squares(self) -> Floats:
        """Each row's weight times its squared distance to its centre."""
        centres = self._centres.astype(np.float32)

        def of_block(pair: tuple[tuple[Indices, Floats, Floats], Points]) -> Floats:
            return kernels.own_squares(pair[1].values, centres, pair[0][0]) * pair[1].weights

        return np.concatenate(list(self.data.paired(self._bounds).map(of_block)))

    def run(
        self, steps: int, shift: float = 0.0, gain: float = 0.0, stretch: float = 1.0
    ) -> "Lloyd":
        """Stop early when no row changes, the centres' squared moves sum to at most `shift`, or a
        step lowers the inertia by at most `gain`.

        With `stretch` over 1, centres go past the means, which takes fewer steps to settle.
        """
        for step in range(steps):
            moves = self._means() - self._centres
            squares = np.vecdot(moves, moves)
            last = (
                squares.sum() <= shift or squares @ self._sums[:, -1] <= gain or step == steps - 1
            )
            factor = 1.0 if last or step < 2 else stretch
            self._centres, self.steps = self._centres + factor * moves, self.steps + 1
            changed = self._assign(factor * np.sqrt(squares))
            if (last or (not changed and factor == 1)) and not self._refillable():
                break
            stretch = stretch if changed else 1.0
        for _ in range(len(self._centres)):  # The last step may have emptied a cluster.
            if not self._refillable():
                break
            moves = np.where(self._empty()[:, None], self._means() - self._centres, 0)
            self._centres = self._centres + moves
            self._assign(np.linalg.norm(moves, axis=1))
        return self

    def _empty(self) -> Indices:
        return self._sums[:, -1] <= 1e-13 * self._sums[:, -1].sum()

    def _refillable(self) -> bool:
        return bool(self._empty().any() and self.squares().any())

    def _means(self) -> Floats:
        """An empty cluster takes the row that is farthest from its centre."""
        empty = self._empty()
        means = np.divide(
            self._sums[:, :-1], self._sums[:, -1:], self._centres.copy(), where=~empty[:, None]
        )
        if empty.any():
            squares = self.squares()
            farthest = np.sort(np.argsort(-squares, kind="stable")[: empty.sum()])
            farthest = farthest[squares[farthest] > 0]
            means[np.flatnonzero(empty)[: len(farthest)]] = rows_of(
                self.data, self.sizes, farthest
            ).values
        return means

    def _assign(self, moved: Floats) -> int:
        self._drift += np.maximum.reduceat(moved, np.arange(0, len(moved), WIDTH))
        centres, panels = self._centres.astype(np.float32), as_panels(self._centres)
        # The drift is rounded up, or one long move would leave bounds too coarse to be safe.
        self._drift *= 1 + 3e-7
        given = (centres, panels, moved.astype(np.float32), self._drift.astype(np.float32))

        def of_block(pair: tuple[tuple[Indices, Floats, Floats], Points]) -> tuple[int, Floats]:
            bounds, points = pair
            sums = np.zeros(self._sums.shape)
            return kernels.assign(
                points.values, points.weights, *given, *bounds, sums, kernels.scratch()
            ), sums

        changed, sums = self.data.paired(self._bounds).summarise(of_block)
        self._sums += sums
        return changed


def _by_neighbourhood(centres: Floats, places: Indices) -> Indices:
    """An order in which each panel's centres are close together, so that its bound is tight."""
    if len(places) <= WIDTH:
        return places
    own = centres[places] - centres[places].mean(axis=0)
    places = places[np.argsort(own @ own[np.vecdot(own, own).argmax()], kind="stable")]
    half = -(-len(places) // (2 * WIDTH)) * WIDTH
    return np.concatenate(
        [_by_neighbourhood(centres, part) for part in (places[:half], places[half:])]
    )
