"""`downslope.separate`."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Unpack

import numpy as np

from downslope.arrays import Floats
from downslope.audio.filters import Filters, taps_of
from downslope.audio.frames import drawn_frames, frame_length, likeness, middles_of, spectra_of
from downslope.data.pool import thread_limit
from downslope.data.progress import stage
from downslope.errors import InputError, one_of
from downslope.jobs.options import ColumnList, column_list, whole_number
from downslope.jobs.separation import instant
from downslope.jobs.separation.channels import Channels, examine
from downslope.jobs.separation.recording import Recording, open_recording
from downslope.learn.ica.sphere import Sphere
from downslope.learn.room.delays import DELAYED, delayed_share
from downslope.learn.room.demixing import demix, whiten_in_place
from downslope.models.separation import Separation
from downslope.notes import Note, counted
from downslope.tables import limits
from downslope.tables.options import Reading, ReadingOptions

_HIGHEST_PEAK = 0.98
_SHORTEST_ROOM_SECONDS = 0.5
_EXPLAINED = {"gaussian", "one_source", "delays"}
_SHORTEST_SOUND = 400  # Samples.


@dataclass(frozen=True)
class _Found:
    method: str
    taps: Floats  # Lags x sources x channels.
    notes: list[Note]


def separate(
    recording: Any,
    rate: float | None = None,
    *,
    sources: int | None = None,
    method: Literal["auto", "svd", "ica", "room"] = "auto",
    using: ColumnList = None,
    ignore: ColumnList = None,
    seed: int = 0,
    threads: int | None = None,
    **reading: Unpack[ReadingOptions],
) -> Separation:
    """Separate what several microphones or sensors recorded at once.

    Args:
        recording: One sound file, or one for each microphone; a table; or an array of
            samples x channels.
        rate: Samples per second. An array is taken for sound only if it has one.
        sources: How many there are. By default they are counted.
        method: "ica" and "svd" undo an instant mix, and "room" one with delays and echoes.
        using: A table's channels. By default, its numbers other than a clock.
        ignore: Columns of a table to leave out.
    """
    one_of("method", method, ["auto", "svd", "ica", "room"])
    whole_number("sources", sources, 2)
    chosen = None if using is None else column_list(using)
    with thread_limit(threads):
        with stage("Reading"):
            given = open_recording(recording, rate, chosen, column_list(ignore), Reading(**reading))
        with stage("Listening" if given.sound else "Separating"):
            channels = examine(given, sources)
            if given.sound or method == "room":
                found, reason = _of_sound(given, channels, sources, method, seed)
            else:
                apart = instant.unmixed(channels.matrix, channels.sphere, sources, method, seed)
                found = _instant(apart, apart.weights, channels, method)
                reason = "sensors are taken to respond without delay"
                reason += " (for sound, give its rate)" * (given.keys is None and rate is None)
        with stage("Setting the loudness"):
            result = _result(given, channels, found, reason if method == "auto" else "asked for")
            return replace(result, notes=[*_on_leaks(result), *result.notes])


def _of_sound(
    given: Recording, channels: Channels, sources: int | None, method: str, seed: int
) -> tuple[_Found, str]:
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
    matrix = instant.matrix_of(middles_of(frames))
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


def _instant(apart: instant.Instant, weights: Floats, channels: Channels, method: str) -> _Found:
    """Each source as it is in the channel where it is strongest."""
    sphere, scale = channels.sphere, channels.matrix.design.scale
    if len(weights) < 2:
        raise channels.alike()
    unit = sphere.tidied(weights)
    gaussian = apart.gaussian[np.abs(unit @ sphere.mixing(weights)).argmax(axis=1)]
    strongest = np.flatnonzero(sphere.live)[np.abs(sphere.loadings(unit)).round(4).argmax(axis=0)]
    gains = (sphere.mixing(unit) * scale[:, None])[strongest, range(len(unit))]
    taps = (gains[:, None] * unit / scale)[None]
    return _Found(
        "svd" if method == "svd" else "ica", taps, [*instant.on_gaussians(gaussian), *apart.notes]
    )


def _in_room(spectra: Floats, channels: Channels, sources: int | None) -> _Found:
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
    return _Found("room", taps_of(weights), notes)


def _result(given: Recording, channels: Channels, found: _Found, reason: str) -> Separation:
    filters, notes = Filters(found.taps, channels.means), [*found.notes]
    count, liveliest = found.taps.shape[1], 0
    if given.sound:
        peaks, levels, sizes = zip(*map(_measured, filters.apply(given.blocks)), strict=True)
        liveliest = int(np.cumsum([0, *sizes])[np.argmax(levels)])
        filters = replace(filters, taps=filters.taps * min(_HIGHEST_PEAK / max(*peaks, 1e-30), 1))
    if count < channels.sphere.live.sum() and not channels.counted:
        message = (
            f"{counted(int(channels.sphere.live.sum()), 'channel')} hold {count} sources; the rest "
            "is repeats, echoes or faint noise. If there are more, give --sources."
        )
        notes.append(Note("fewer_sources", [], message))
    return Separation(
        method=found.method,
        reason=reason,
        notes=[*notes, *channels.notes, *given.notes],
        rate=given.rate,
        length=given.length,
        channels=given.names,
        sound=given.sound,
        filters=filters,
        blocks=given.blocks,
        sizes=channels.sizes,
        liveliest=liveliest,
        fine=given.fine,
        keys=given.keys,
        inputs=given.paths,
    )


def _on_leaks(result: Separation) -> list[Note]:
    if not (result.sound and result.rate) or any(note.code in _EXPLAINED for note in result.notes):
        return []
    alike = np.triu(likeness(result.excerpt()[2], result.rate), 1)
    if alike.max() < (0.17 if result.method == "room" else 0.12):
        return []
    pair = [result.names[at] for at in divmod(int(alike.argmax()), len(alike))]
    message = (
        f"{pair[0]} and {pair[1]} still share some sound. There may be more sources than "
        "microphones, or much noise or echo. Separating needs a microphone for each source."
    )
    return [Note("still_mixed", pair, message)]


def _measured(piece: Floats) -> tuple[float, float, int]:
    """The peak, the energy of the quietest source, and the length."""
    own = piece.T
    peak = max(np.fmax.reduce(own, axis=None), -np.fmin.reduce(own, axis=None))
    return float(np.nan_to_num(peak)), float(np.nan_to_num(np.vecdot(own, own).min())), len(piece)
