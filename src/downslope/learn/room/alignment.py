"""Putting the sources in the same order at every frequency.

Two things give a source away: it is loud at the same moments in neighbouring frequencies (Sawada,
Araki and Makino, 2011), and it comes from one direction. A held bass note has only the second.
"""

from functools import cache
from itertools import permutations

import numpy as np
from scipy.ndimage import uniform_filter1d

from downslope.arrays import Floats, Indices

_WIDTHS = (513, 129, 129)  # In frequency bins, which are about 3 Hz apart.
_DIRECTION_WEIGHT = 0.3
_FINER_DELAYS = 8


def aligned(powers: Floats, mixing: Floats) -> Indices:
    """For each frequency, which of its outputs is the first source, the second, and so on.

    `powers` is frequencies x outputs x frames, with a mean of 1, and is overwritten.
    """
    energies = np.square(np.abs(mixing)).sum(axis=1) + 1e-200
    shares, directions = energies / energies.sum(axis=1, keepdims=True), _unit(mixing, axis=1)
    powers *= shares[:, :, None].astype(np.float32)
    powers /= powers.sum(axis=1, keepdims=True) + 1e-3
    powers -= powers.mean(axis=2, keepdims=True)
    activity = _unit(powers, axis=2)
    order, bins = _by_merging(activity), np.arange(len(powers))[:, None]
    trust = np.sqrt(shares * shares.shape[1])  # A faint output's direction is mostly error.
    for width in _WIDTHS:
        ordered = activity[bins, order]
        around = _unit(running_mean(ordered, width) - ordered / width, axis=2)
        steering = _steering(np.take_along_axis(directions, order[:, None], axis=2))
        misses = 1 - np.square(np.abs(directions.conj().swapaxes(1, 2) @ steering))
        # Misses are judged by their usual size nearby, which depends on the room and the pitch.
        usual = (misses[bins, order, np.arange(order.shape[1])] * trust[bins, order]).mean(axis=1)
        usual = np.exp(running_mean(np.log(usual + 1e-6), 33))
        doubts = trust[:, :, None] * np.log(misses + usual[:, None, None])
        order = _best_orders(activity @ around.swapaxes(1, 2) - _DIRECTION_WEIGHT * doubts)
    return order


def directness(mixing: Floats) -> Floats:
    """At (i, j), 1 if source i reaches the microphones by j's delays alone, and 0 by chance."""
    directions, chance = _unit(mixing, axis=1), 1 / mixing.shape[1]
    fits = np.square(np.abs(directions.conj().swapaxes(1, 2) @ _steering(directions)))
    sizes = np.linalg.norm(mixing, axis=(1, 2)) ** 0.5  # So that empty bands do not count.
    return np.asarray((np.tensordot(sizes, fits, 1) / sizes.sum() - chance) / (1 - chance))


def running_mean(values: Floats, width: int) -> Floats:
    """Along the first axis."""
    if width == 1:
        return values
    return np.asarray(uniform_filter1d(values, width, axis=0))


def _by_merging(activity: Floats) -> Indices:
    """Match neighbouring frequencies, then neighbouring pairs of them, and so on up."""
    count, sources, _ = activity.shape
    order, size = np.tile(np.arange(sources), (count, 1)), 1
    while len(activity) > 1:
        lower, upper = activity[::2].copy(), activity[1::2]
        matched = _best_orders(upper @ lower[: len(upper)].swapaxes(1, 2))
        lower[: len(upper)] += np.take_along_axis(upper, matched[:, :, None], axis=1)
        moved = np.flatnonzero(np.arange(count) // size % 2)
        order[moved] = np.take_along_axis(order[moved], matched[moved // (2 * size)], axis=1)
        activity, size = lower, 2 * size
    return order


def _steering(directions: Floats) -> Floats:
    """The nearest directions that one delay and one gain for each microphone would give."""
    length = 2 * (len(directions) - 1) * _FINER_DELAYS
    phases = _unit((directions * directions[:, :1].conj())[..., None], axis=3)[..., 0]
    echoes = np.fft.irfft(phases.astype(np.complex64), length, axis=0)
    delays = np.abs(echoes).argmax(axis=0)[None]
    gains = np.sign(np.take_along_axis(echoes, delays, axis=0)) * np.linalg.norm(directions, axis=0)
    turns = np.arange(len(directions))[:, None, None] * delays / length
    return _unit(gains * np.exp(-2j * np.pi * turns), axis=1)


def _best_orders(scores: Floats) -> Indices:
    """`scores` is frequencies x outputs x sources."""
    orders, chosen = _orders(scores.shape[1])
    return np.asarray(orders[(scores.reshape(len(scores), -1) @ chosen).argmax(axis=1)])


@cache
def _orders(count: int) -> tuple[Indices, Floats]:
    orders = np.array(list(permutations(range(count))))
    return orders, np.eye(count, dtype=np.float32)[orders].swapaxes(1, 2).reshape(len(orders), -1).T


def _unit(vectors: Floats, axis: int) -> Floats:
    along = np.moveaxis(vectors, axis, -1)
    lengths = np.sqrt(np.vecdot(along, along).real)
    return np.asarray(vectors / np.expand_dims(np.where(lengths > 0, lengths, 1), axis))
