"""Separating a mix without delays, and judging what comes out."""

from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import Floats, Mask
from downslope.learn.design.matrix import Matrix
from downslope.learn.ica.densities import Densities, look_gaussian
from downslope.learn.ica.sphere import Sphere, matrix_of
from downslope.learn.ica.unmixing import Unmixing, by_likelihood, by_svd, sources_in_sample
from downslope.notes import Note, listing

_JUDGED_CELLS = 1 << 21
# Below these shares of the strongest source's variance, an output is taken for noise.
_FAINT_PEAKED, _FAINT_FLAT, _FAINT_GAUSSIAN = 1e-6, 1e-4, 0.01


@dataclass(frozen=True)
class Instant:
    weights: Floats  # Sources x channels.
    gaussian: Mask
    clarity: float  # How far from Gaussian the second most Gaussian source is.
    notes: list[Note]


def unmixed(matrix: Matrix, sphere: Sphere, count: int | None, method: str, seed: int) -> Instant:
    """Without a `count`, outputs that are only the channels' noise are left out."""
    sphere, notes = sphere.leading(count or sphere.rank), []
    if method == "svd":
        weights, kurtoses = by_svd(matrix, sphere)
        found = Unmixing(weights)
        if (-np.diff(kurtoses) < 0.15 * np.abs(kurtoses[1:] + 3)).any():
            message = "Some sources are alike in kurtosis, so svd may leave them mixed. Use ica."
            notes.append(Note("similar_sources", [], message))
    else:
        found = by_likelihood(matrix, sphere, seed)
    sample = sources_in_sample(matrix, sphere, found.weights, _JUDGED_CELLS // sphere.rank, seed)
    sample /= sample.std(axis=1, keepdims=True) + 1e-30
    gaussian = look_gaussian(sample)
    strengths = np.square(sphere.loadings(found.weights)).sum(axis=0)
    densities = Densities.fitted(sample[:, :: max(sample.shape[1] // 50_000, 1)])
    faint = np.where(densities.cone > 0, _FAINT_PEAKED, _FAINT_FLAT) * strengths.max()
    faint[gaussian] = max(
        _FAINT_GAUSSIAN * strengths.max(initial=0, where=~gaussian), _FAINT_PEAKED
    )
    real = strengths > faint
    if count is None and not real.all():
        return unmixed(matrix, sphere, int(real.sum()), method, seed)
    if not found.converged and gaussian.sum() < 2:
        message = f"Not converged after {found.steps} steps, so the sources may still be mixed."
        notes.append(Note("not_converged", [], message))
    merits = np.sort(densities.merit)
    return Instant(found.weights, gaussian, float(merits[min(1, len(merits) - 1)]), notes)


def unmixed_spectra(spectra: Floats, count: int, seed: int) -> Instant | None:
    """A Fourier transform keeps the mix as it is, and makes voices and music far more peaked."""
    loudness = np.sqrt(np.square(np.abs(spectra)).mean(axis=(1, 2), dtype=np.float64))
    # Half-way to a flat spectrum, so that the bass does not decide everything.
    gains = ((loudness + 1e-3 * loudness.mean()) ** -0.5).astype(np.float32)
    by_channel = np.ascontiguousarray((spectra * gains[:, None, None])[2:].swapaxes(0, 1))
    matrix = matrix_of(by_channel.view(np.float32).reshape(len(by_channel), -1).T)
    sphere = Sphere.of(matrix)
    if sphere.rank < count:
        return None
    found = unmixed(matrix, sphere, count, "ica", seed)
    return replace(found, weights=found.weights / matrix.design.scale)


def on_gaussians(gaussian: Mask) -> list[Note]:
    if gaussian.sum() < 2:
        return []
    names = [f"source{number + 1}" for number in np.flatnonzero(gaussian)]
    which = "The sources" if gaussian.all() else listing(names)
    message = (
        f"{which} look Gaussian, and Gaussian sources cannot be told apart: these are still mixes."
    )
    return [Note("gaussian", names, message)]
