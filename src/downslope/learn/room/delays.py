"""Whether sounds reach the microphones at different times."""

import numpy as np

from downslope.arrays import Floats

_BINS = 400
_CHANNELS = 6
DELAYED = 0.15  # From this share of frequencies up, a recording is from a room.


def delayed_share(spectra: Floats) -> float:
    """The share of frequencies, by loudness, at which some pair of channels is out of phase.

    In an instant mix, however noisy, the imaginary part of a cross-spectrum averages to zero.
    """
    spectra = spectra[1 : -1 : max(len(spectra) // _BINS, 1), :_CHANNELS].astype(complex)
    frames = spectra.shape[2]
    powers, axes = np.linalg.eigh((spectra @ spectra.conj().swapaxes(1, 2)).real)
    floor = 1e-7 * powers[:, -1:] + 1e-200
    white = (axes / np.sqrt(np.maximum(powers, floor))[:, None]).swapaxes(1, 2) @ spectra
    white /= np.sqrt(np.square(np.abs(white)).sum(axis=1, keepdims=True) + 0.01 / frames)
    first, second = np.triu_indices(spectra.shape[1], 1)
    leads = (white[:, first] * white[:, second].conj()).imag
    surprise = (np.square(leads.sum(axis=2)) / (np.square(leads).sum(axis=2) + 1e-200)).max(axis=1)
    loudness = np.maximum(powers[:, -1], 0) ** 0.25
    return float(loudness @ (surprise > min(12, frames / 3)) / (loudness.sum() + 1e-200))
