"""Choosing a method for a recording, and learning its filters."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Floats
from downslope.audio.filters import taps_of
from downslope.audio.frames import drawn_frames, frame_length, middles_of, spectra_of
from downslope.errors import InputError
from downslope.jobs.separation import instant
from downslope.jobs.separation.channels import Channels
from downslope.jobs.separation.recording import Recording
from downslope.learn.ica.sphere import Sphere, matrix_of
from downslope.learn.room.delays import DELAYED, delayed_share
from downslope.learn.room.demixing import demix, whiten_in_place
from downslope.notes import Note, counted
from downslope.tables import limits

_SHORTEST_ROOM_SECONDS = 0.5
_SHORTEST_SOUND = 400  # Samples.


@dataclass(frozen=True)
class Found:
    method: str
    taps: Floats  # Lags x sources x channels.
    notes: list[Note]


def of_sensors(
    given: Recording, channels: Channels, sources: int | None, method: str, seed: int
) -> tuple[Found, str]:
    apart = instant.unmixed(channels.matrix, channels.sphere, sources, method, seed)
    hint = " (for sound, give its rate)" * (given.names[0] == "channel 1" and given.rate is None)
    found = _instant(apart, apart.weights, channels, method)
    return found, f"sensors are taken to respond without delay{hint}"


def of_sound(
    given: Recording, channels: Channels, sources: int | None, method: str, seed: int
) -> tuple[Found, str]:
    if given.rate is None:
        raise InputError("--method room needs to know the samples per second. Give --rate.")
    if channels.matrix.rows < _SHORTEST_SOUND:
        raise InputError(f"The recording has only {counted(given.length, 'sample')}, too few.")
    length = frame_length(channels.matrix.rows, given.rate)
    whitener = channels.sphere.whitener / channels.matrix.design.scale
    centred = given.blocks.transform(lambda block: block - channels.means.astype(block.dtype))
    frames = drawn_frames(centred, length, given.length, whitener)
    spectra = spectra_of(frames[channels.distinct])
    delayed = delayed_share(spectra)
    if method == "room" or (method == "auto" and delayed >= DELAYED):
        if given.length < _SHORTEST_ROOM_SECONDS * given.rate:
            raise InputError("A recording from a room must last half a second, and better ten.")
        del frames
        reason = f"sounds reach the microphones at different times ({delayed:.0%} of frequencies)"
        return _in_room(spectra, channels, sources), reason
    matrix = matrix_of(middles_of(frames))
    apart = instant.unmixed(matrix, Sphere.of(matrix), sources, method, seed)
    weights = apart.weights / matrix.design.scale
    if method != "svd" and len(weights) > 1:
        sharper = instant.unmixed_spectra(spectra_of(frames), len(weights), seed)
        if sharper is not None and sharper.clarity > 1.2 * apart.clarity:
            apart, weights = sharper, sharper.weights
    found = _instant(apart, weights * channels.matrix.design.scale, channels, method)
    if delayed >= DELAYED:
        message = f"The channels have delays or echoes, which {method} cannot undo. Use room."
        found.notes.append(Note("delays", [], message))
    return found, "every sound reaches all channels at the same instant"


def _instant(apart: instant.Instant, weights: Floats, channels: Channels, method: str) -> Found:
    """Each source as it is in the channel where it is strongest."""
    sphere, scale = channels.sphere, channels.matrix.design.scale
    if len(weights) < 2:
        raise channels.alike()
    unit = sphere.tidied(weights)
    gaussian = apart.gaussian[np.abs(unit @ sphere.mixing(weights)).argmax(axis=1)]
    strongest = np.flatnonzero(sphere.live)[np.abs(sphere.loadings(unit)).round(4).argmax(axis=0)]
    gains = (sphere.mixing(unit) * scale[:, None])[strongest, range(len(unit))]
    taps = (gains[:, None] * unit / scale)[None]
    return Found(
        "svd" if method == "svd" else "ica", taps, [*instant.on_gaussians(gaussian), *apart.notes]
    )


def _in_room(spectra: Floats, channels: Channels, sources: int | None) -> Found:
    if (sources or 0) > limits.ROOM_SOURCES or spectra.shape[1] > limits.ROOM_MICROPHONES:
        raise InputError(
            f"The limits in a room are {limits.ROOM_SOURCES} sources and "
            f"{limits.ROOM_MICROPHONES} microphones."
        )
    count, notes = sources or min(spectra.shape[1], limits.ROOM_SOURCES), []
    colour = whiten_in_place(spectra)
    found = demix(spectra, colour, count)
    if sources is None and (echoes := found.echoes()):
        if count > 2:
            found = demix(spectra, colour, max(count - echoes, 2))
        if count - echoes < 2:
            message = "Only one source stands out: source2 may be just its echoes and noise."
            notes.append(Note("one_source", ["source2"], message))
    weights = np.zeros((*found.weights.shape[:2], len(channels.means)), complex)
    weights[:, :, channels.distinct] = found.as_heard
    return Found("room", taps_of(weights), notes)
