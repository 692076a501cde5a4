"""Parquet and Arrow files, read a run of rows at a time and only in the columns wanted."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import polars as pl

from downslope.data.places import Share
from downslope.tables.formats.frames import chunk_rows, readable, scanned_source
from downslope.tables.formats.locations import require_visible
from downslope.tables.formats.source import Chunk, Request, Source

# Polars' own streaming reads several row groups ahead, in every column: hundreds of megabytes.
RUN_CHUNKS = 8
_FIRST_ROWS = 10_000  # A run of their own, since they are also read alone to survey the table.
_MOST_SHARES = 2000


def columnar_source(scanner: Callable[..., pl.LazyFrame], path: Path, name: str) -> Source:
    scan = partial(scanner, str(path), glob=False)
    source, size = scanned_source(scan, name), path.stat().st_size
    with readable(name):
        rows = scan().select(pl.len()).collect().item()
    columns, step = source.columns, chunk_rows(len(source.columns))

    def chunks(start: int, stop: int) -> Iterator[Chunk]:
        for first, last in _even(start, stop, step * RUN_CHUNKS):
            run = _Run(scan, columns, name, first, last)
            yield from (partial(run.chunk, *own) for own in _even(0, last - first, step))

    def every_chunk() -> Iterator[Chunk]:
        top = _FIRST_ROWS if rows > step > _FIRST_ROWS else 0
        yield from chunks(0, top)
        yield from chunks(top, rows)

    def share(start: int, stop: int) -> Iterator[Chunk]:
        require_visible(path, size)
        return chunks(start, stop)

    def shares() -> list[Share]:
        length = max(step * RUN_CHUNKS, rows / _MOST_SHARES)
        return [partial(share, *own) for own in _even(0, rows, length)]

    return replace(source, chunks=every_chunk, shares=shares, count=rows // step + 1)


class _Run:
    """Read when the first of its chunks is, and shared by them all."""

    def __init__(
        self, scan: Callable[[], pl.LazyFrame], columns: list[str], name: str, start: int, stop: int
    ) -> None:
        self._scan, self._columns, self._name = scan, columns, name
        self._rows, self._lock, self._frame = slice(start, stop), threading.Lock(), pl.DataFrame()

    def chunk(self, start: int, stop: int, request: Request) -> pl.DataFrame:
        with self._lock, readable(self._name):
            if self._frame.columns != request.columns:
                places = {column: place for place, column in enumerate(self._columns)}
                wanted = pl.nth([places[column] for column in request.columns])
                self._frame = self._scan().select(wanted)[self._rows].collect()
                self._frame.columns = request.columns
        return self._frame[start:stop]


def _even(start: int, stop: int, about: float) -> list[tuple[int, int]]:
    count = max(round((stop - start) / about), 1)
    edges = (start + (stop - start) * part // count for part in range(count + 1))
    return list(pairwise(edges)) if stop > start else []
