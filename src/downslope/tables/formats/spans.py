"""Cutting delimited text into spans of bytes that workers can read without the rest."""

from itertools import pairwise
from pathlib import Path
from typing import IO

from downslope.tables.formats import records

SPAN_BYTES = 32 << 20
_MOST_SPANS = 2000
_LOOK_BYTES = 1 << 17


def spans_of(size: int, header: int) -> list[tuple[int, int]]:
    """Rough starts and stops, which `row_start` makes exact. The first holds the header."""
    count = min(max(round(size / max(SPAN_BYTES, 4 * header)), 1), _MOST_SPANS)
    return list(pairwise(size * part // count for part in range(count + 1)))


def exact_span(path: Path, span: tuple[int, int], size: int, separator: str) -> tuple[int, int]:
    with path.open("rb") as file:
        start, stop = (at if at in (0, size) else _row_start(file, at, separator) for at in span)
    return start, stop


def _row_start(file: IO[bytes], near: int, separator: str) -> int:
    """A guess: of the next line starts, the first from which the quotation marks make sense.

    The span before proves it, by ending outside all quotes.
    """
    file.seek(near)
    start = near + len(file.readline())
    ahead, skipped = file.read(_LOOK_BYTES), 0
    if records.strict_end(ahead, separator, last=False) is not None:
        return start
    while end := ahead.find(b"\n", skipped) + 1:  # Inside quotes, so on to where they close.
        skipped = end
        if ahead.count(b'"', 0, end) % 2:
            return start + end
    return start
