"""Tracks as WAV files."""

import errno
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import soundfile

from downslope.arrays import Floats
from downslope.files import PathLike, together, written


def write_tracks(
    pieces: Iterable[Floats],
    paths: Sequence[Path],
    rate: int,
    length: int,
    fine: bool,
    inputs: Sequence[PathLike],
) -> None:
    """One mono file for each column, with 24 bits if `fine` and otherwise 16."""
    kind = {
        "subtype": "PCM_24" if fine else "PCM_16",
        "format": "RF64" if length > 1.4e9 else "WAV",
    }
    with together(), ExitStack() as stack:
        drafts = [stack.enter_context(written(path, inputs)) for path in paths]
        try:
            with ExitStack() as files:
                tracks = [
                    files.enter_context(soundfile.SoundFile(d, "w", rate, 1, **kind))
                    for d in drafts
                ]
                for piece in pieces:
                    for track, samples in zip(tracks, piece.T, strict=True):
                        track.write(samples)
        except (soundfile.LibsndfileError, AssertionError) as error:  # How it reports a full disk.
            raise OSError(errno.ENOSPC, "the disk is full or failing") from error
