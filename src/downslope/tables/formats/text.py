"""Bytes to UTF-8, a piece at a time."""

import codecs
import gzip
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import chain, repeat, takewhile
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from downslope.errors import InputError
from downslope.files import is_url
from downslope.tables.formats.locations import reachable

Span: TypeAlias = tuple[int, int]  # Of bytes.

WHOLE = (0, sys.maxsize)
PIECE_BYTES = 8 << 20
_FIRST_BYTES = 2 << 20
_GUESSES = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_GZIP, _ZSTD, _ZIP = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04"


def utf8_pieces(path: Path, name: str, encoding: str | None, span: Span = WHOLE) -> Iterator[bytes]:
    """The file's text. The encoding is guessed at the first piece that is not plain ASCII."""
    decoder = None
    for piece in unpacked_pieces(path, name, PIECE_BYTES, span):
        if encoding is None and not (piece.isascii() and b"\0" not in piece[:2]):
            encoding = _guess(piece)
        if encoding is None or codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
            yield piece.removeprefix(codecs.BOM_UTF8)
            continue
        decoder = decoder or codecs.getincrementaldecoder(encoding)()
        try:
            yield decoder.decode(piece).encode().removeprefix(codecs.BOM_UTF8)
        except UnicodeError as error:
            raise undecodable(name) from error


def undecodable(name: str) -> InputError:
    return InputError(
        f"{name} is not text in UTF-8, UTF-16 or Windows-1252. "
        "If it is text, give its encoding with --encoding."
    )


def unpacked_pieces(path: Path, name: str, size: int, span: Span = WHOLE) -> Iterator[bytes]:
    """Only a file that `can_be_cut` has spans."""
    with reachable(name), path.open("rb") as file:
        stream: Any = file
        damage: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error)
        start = file.read(4)
        file.seek(span[0])
        if start.startswith(_GZIP):
            stream = gzip.open(file)  # noqa: SIM115
        elif start.startswith(_ZIP) and (member := _only_table(file, name)) is not None:
            stream, damage = member, (*damage, zipfile.BadZipFile)
        elif start.startswith(_ZSTD):
            zstd = import_module(
                "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
            )
            stream, damage = zstd.open(file), (*damage, zstd.ZstdError)
        read = partial(_whole_lines, file, span[1]) if stream is file else stream.read
        # The first piece is small, since it is also read on its own to survey the table.
        sizes = chain([min(size, _FIRST_BYTES)] * (span == WHOLE), repeat(size))
        try:
            yield from takewhile(bool, map(read, sizes))
        except damage as error:
            if is_url(name):
                raise
            raise InputError(f"Cannot read {name}: {error}. Copy or export it again.") from error


def _only_table(file: IO[bytes], name: str) -> IO[bytes] | None:
    """The one file in a zip archive, or None for what may be a workbook."""
    with suppress(zipfile.BadZipFile, RuntimeError, ValueError, OSError):
        archive = zipfile.ZipFile(file)
        members = [own for own in archive.namelist() if not re.search(r"^__MACOSX|/$", own)]
        tables = [own for own in members if re.search(r"(?i)\.(csv|tsv|jsonl)$", own)]
        if len(tables) == 1:
            return archive.open(tables[0])
    if name.lower().endswith(".zip"):
        raise InputError(f"{name} is not an archive of exactly one CSV file. Unzip it first.")
    file.seek(0)
    return None


def can_be_cut(path: Path, encoding: str | None) -> bool:
    """Whether the bytes after any line end make sense by themselves."""
    with path.open("rb") as file:
        start = file.read(4)
    packed_or_wide = (
        start.startswith((_GZIP, _ZSTD, _ZIP, b"\xff\xfe", b"\xfe\xff")) or b"\0" in start
    )
    return not packed_or_wide and codecs.lookup(encoding or "utf-8").name.startswith(
        ("utf-8", "cp125", "iso8859")
    )


def _whole_lines(file: IO[bytes], stop: int, size: int) -> bytes:
    """Ending where a line does spares the copying that a leftover part of one would cause."""
    start = file.tell()
    if stop - start <= 1.25 * size:
        return file.read(stop - start)
    file.seek(start + size)
    extra = file.read(1 << 16).find(b"\n") + 1
    file.seek(start)
    return file.read(min(size + extra, stop - start))


def _guess(piece: bytes) -> str:
    import chardet

    start = max(int(np.argmax(np.frombuffer(piece, np.uint8) > 127)) - 1000, 0) // 2 * 2
    sample = piece[start : start + 50_000]
    return chardet.detect(sample, include_encodings=_GUESSES)["encoding"] or "utf-8"
