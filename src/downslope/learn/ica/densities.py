"""One family of densities that covers peaked and flat sources, and a test for Gaussian ones."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Floats, Mask

_CORNERS = np.array([6.0, 0.5, 0.03, 0.001], np.float32)
_BATCHES = 32


@dataclass(frozen=True)
class Densities:
    """For each source, -log p(y) = cone · √(y² + corner) + bowl · y² / 2.

    A positive `cone` with a small `corner` is Laplace's density; a negative one is flat-topped.
    """

    cone: Floats
    corner: Floats
    bowl: Floats
    merit: Floats  # About the source's Fisher information: 1 if it is Gaussian, else more.

    @staticmethod
    def fitted(sources: Floats) -> "Densities":
        """To rows of unit variance, by least squares on the score (Pham and Garat, 1997)."""
        # A sharp corner is judged by the few values inside it, so it needs many rows.
        corners = _CORNERS[: 2 + np.searchsorted([1000, 20_000], sources.shape[1])]
        squares = np.square(sources)
        variance, fits = squares.mean(axis=1, dtype=np.float64), []
        for corner in corners:
            inverse = 1 / (squares + corner)
            root = np.sqrt(inverse)
            along, own, slope = (
                np.vecdot(a, b).astype(np.float64) / squares.shape[1]
                for a, b in ((squares, root), (squares, inverse), (inverse, root))
            )
            slope *= corner
            # The floor keeps a source with only two values from getting infinitely steep walls.
            cone = (slope * variance - along) / np.maximum(own * variance - along**2, 1e-3 * own)
            cone = np.minimum(cone, 1 / along)  # Past this the density would not be integrable.
            bowl = (1 - cone * along) / variance
            merit = 2 * (bowl + cone * slope) - bowl - cone * (bowl * along + cone * own)
            fits.append((merit, cone, bowl))
        merits, cones, bowls = np.swapaxes(fits, 0, 1)
        best = (merits.argmax(axis=0), np.arange(len(sources)))
        return Densities(cones[best], corners[best[0]], bowls[best], merits[best])

    def cone_sums(self, sources: Floats) -> tuple[Floats, Floats]:
        """Σ √(y² + corner) for each source, and the sum of its derivative times every source."""
        roots = np.square(sources)
        roots += self.corner[:, None]
        np.sqrt(roots, out=roots)
        sums = roots.sum(axis=1).astype(np.float64)
        return sums, np.dot(np.divide(sources, roots, out=roots), sources.T).astype(np.float64)

    def bends(self, sources: Floats, variances: Floats) -> Floats:
        """At (i, j), the mean of the ith density's second derivative times yⱼ².

        `variances` are over all rows, and take most of a sample's error out of the result.
        """
        squares = np.square(sources)
        inverse = 1 / (squares + self.corner[:, None])
        inverse *= np.sqrt(inverse)
        of_cone = np.dot(inverse, squares.T) / sources.shape[1] * (variances / squares.mean(axis=1))
        return (self.cone * self.corner)[:, None] * of_cone + np.outer(self.bowl, variances)


def peakedness(sources: Floats) -> Floats:
    """For rows of unit variance, values whose mean is 0 if Gaussian, above if peaked."""
    squares = np.square(sources)
    return np.exp(squares / -2) + (squares - 5) / 32**0.5


def look_gaussian(sources: Floats) -> Mask:
    values, (count, rows) = peakedness(sources), sources.shape
    # Neighbouring samples are alike, so the spread between stretches may be the truer error.
    stretches = np.array_split(values, min(_BATCHES, rows), axis=1)
    between = np.std([part.mean(axis=1) for part in stretches], axis=0) / len(stretches) ** 0.5
    error = np.maximum(0.122 / rows**0.5, np.minimum(between, 0.003))
    # The search picks the least Gaussian of many directions, hence the allowance for their number.
    return np.asarray(np.abs(values.mean(axis=1)) < (2.5 + count**0.5) * error)
