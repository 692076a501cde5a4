"""Unmixing each frequency: minimise Σ log v + |wᴴx|² / v - 2 log |det W| over frames and sources.

The variance v of a source in a frame is its own power there, at first, and then its mean power
over neighbouring frequencies, once `alignment` has put the sources in the same order in all.
Nothing is random, so there is no seed to be lucky with.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from downslope.arrays import Floats
from downslope.data.pool import parallel_map
from downslope.data.progress import tracked
from downslope.learn.room.alignment import aligned, directness, running_mean

_BAND_CELLS = 1 << 17
_QUIET = 3e-3  # No variance is below this share of the mean.
_NEIGHBOURS = 5


@dataclass(frozen=True)
class Demixing:
    """Arrays have frequencies on their first axis. The loudest source is first."""

    weights: Floats  # Sources x microphones, giving sources of unit power.
    mixing: Floats  # Microphones x sources.

    @property
    def loudness(self) -> Floats:
        return np.asarray(np.square(np.abs(self.mixing)).sum(axis=(0, 1)))

    @property
    def as_heard(self) -> Floats:
        """Weights that give each source as the first microphone heard it."""
        return self.mixing[:, 0, :, None] * self.weights

    def echoes(self) -> int:
        """How many outputs are only echoes: quiet, and from no direction of their own."""
        fits, below = directness(self.mixing), 10 * np.log10(self.loudness[0] / self.loudness)
        needed = 0.45 + np.minimum(below, 20) / 60  # The quieter, the more direct it must be.
        own, borrowed = fits.diagonal(), np.tril(fits, -1).max(axis=1)
        return int(
            ((own < needed * own.max()) & (below > 3) | (borrowed > 0.85 * own) & (below > 4)).sum()
        )


def whiten_in_place(spectra: Floats) -> Floats:
    """Strongest direction first, at each frequency. Gives the matrices that undo it."""

    def of_band(band: slice) -> Floats:
        wide = spectra[band].astype(complex)
        powers, axes = np.linalg.eigh(wide @ _adjoint(wide) / spectra.shape[2])
        lengths = np.sqrt(np.maximum(powers, 1e-8 * powers[:, -1:]) + 1e-60)[:, None, ::-1]
        spectra[band] = _adjoint(axes[:, :, ::-1] / lengths) @ wide
        return np.asarray(axes[:, :, ::-1] * lengths)

    return np.concatenate(list(parallel_map(of_band, _bands(spectra))))


def demix(spectra: Floats, colour: Floats, sources: int) -> Demixing:
    """`spectra` is frequencies x microphones x frames, from which `colour` has been taken out."""
    microphones, bands = spectra.shape[1], _bands(spectra)

    def alone(band: slice) -> Floats:
        """In the strongest directions only, so that a weak echo is not taken for a source."""
        weights = np.tile(np.eye(sources, dtype=complex), (len(spectra[band]), 1, 1))
        weights = _improved(weights, spectra[band, :sources], 6, 1)
        return np.pad(weights, [(0, 0), (0, 0), (0, microphones - sources)])

    def together(band: slice) -> Floats:
        return _improved(weights[band], spectra[band], 2, _NEIGHBOURS)

    for improve in (alone, together):
        weights = np.concatenate(list(tracked(parallel_map(improve, bands), len(bands))))
        weights /= np.linalg.norm(weights, axis=2, keepdims=True)
        mixing = colour @ _pseudo_inverse(weights)
        order = aligned(_powers(weights, spectra), mixing)
        weights = np.take_along_axis(weights, order[:, :, None], axis=1)
    found = Demixing(weights @ np.linalg.inv(colour), colour @ _pseudo_inverse(weights))
    order = np.argsort(-found.loudness, kind="stable")
    return Demixing(found.weights[:, order], found.mixing[:, :, order])


def _bands(spectra: Floats) -> list[slice]:
    step = max(_BAND_CELLS // spectra[0].size, 64)
    return [slice(start, start + step) for start in range(0, len(spectra), step)]


def _improved(weights: Floats, spectra: Floats, steps: int, neighbours: int) -> Floats:
    frequencies, microphones, frames = spectra.shape
    turned, weights = np.ascontiguousarray(_adjoint(spectra)), weights.copy()
    for _ in range(steps):
        powers = _powers(weights / np.linalg.norm(weights, axis=2, keepdims=True), spectra)
        weighted = spectra[:, None] * (1 / (running_mean(powers, neighbours) + _QUIET))[:, :, None]
        sums = weighted.reshape(frequencies, -1, frames) @ turned
        sums = sums.reshape(frequencies, -1, microphones, microphones).astype(complex)
        inverses = np.linalg.inv(sums / frames + 1e-4 * np.eye(microphones))
        for pair in combinations(range(weights.shape[1]), 2):
            weights[:, pair] = _best_pair(
                inverses[:, pair], _pseudo_inverse(weights)[:, None, :, pair]
            )
    return weights


def _best_pair(inverses: Floats, mixing: Floats) -> Floats:
    """Two sources' weights at once, from a 2 x 2 generalised eigenproblem (Ono, 2018)."""
    spans = inverses @ mixing
    squares = _adjoint(mixing) @ spans
    (a, b), (c, d) = np.linalg.solve(squares[:, 1], squares[:, 0]).transpose(1, 2, 0)
    # The sign that adds, rather than cancels, gives both eigenvectors without a special case.
    sign = np.where((a - d).real < 0, -1, 1)
    lead = (a - d) / 2 + sign * (np.sqrt((a - d) ** 2 / 4 + b * c).real + 1e-12)
    near_first, near_second = np.stack([lead, c], axis=1), np.stack([-b, lead], axis=1)
    vectors = np.stack([near_first, near_second], axis=1)
    vectors = np.where(sign[:, None, None] > 0, vectors, vectors[:, ::-1])
    rows = (spans @ vectors[..., None])[..., 0].conj()
    return np.asarray(rows / np.linalg.norm(rows, axis=2, keepdims=True))


def _powers(weights: Floats, spectra: Floats) -> Floats:
    return np.square(np.abs(weights.astype(np.complex64) @ spectra))


def _pseudo_inverse(weights: Floats) -> Floats:
    ridge = 1e-12 * np.eye(weights.shape[1])
    return _adjoint(np.linalg.solve(weights @ _adjoint(weights) + ridge, weights))


def _adjoint(matrices: Floats) -> Floats:
    return np.asarray(matrices.conj().swapaxes(-1, -2))
