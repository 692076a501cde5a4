"""Turning each chunk of a surveyed table into numbers and text, on all cores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import polars as pl

from downslope.arrays import Floats, Indices
from downslope.data.pool import parallel_map
from downslope.tables.cells import dates, numbers
from downslope.tables.cells.missing import cleaned
from downslope.tables.columns import Column, as_text
from downslope.tables.formats.source import Chunk, Request, Source
from downslope.tables.styles import Styled, doubtful_date, doubtful_number

Result = TypeVar("Result")


@dataclass(frozen=True)
class Typed:
    """One chunk. Numbers, booleans, dates and times are all rows of `numbers`, NaN for a gap."""

    frame: pl.DataFrame
    numbers: Floats
    labels: list[pl.Series]
    strays: dict[str, Indices]  # For each column, the rows whose cells could not be read.


def map_typed(
    files: list[Styled], function: Callable[[Typed], Result], whole_rows: bool = False
) -> Iterator[Result]:
    """With `whole_rows`, each chunk's frame has every column of the file, just as it was given."""

    def work(item: tuple[Styled, Chunk]) -> Result:
        file, chunk = item
        frame = chunk(Request(file.source.columns) if whole_rows else file.request)
        return function(_typed(frame, file))

    return parallel_map(work, ((file, chunk) for file in files for chunk in file.source.chunks()))


def _typed(frame: pl.DataFrame, file: Styled) -> Typed:
    measured = [column for column in file.columns if column.kind != "label"]
    values, strays = np.empty((len(measured), len(frame))), {}
    for row, column in zip(values, measured, strict=True):
        cells = frame[column.name]
        parsed, unread = _decided(column, cells, file.source).values(cells)
        np.concatenate([part.to_numpy() for part in parsed.get_chunks()] or [row], out=row)
        if unread is not None:
            strays[column.name] = unread.to_numpy().astype(np.int64)
    labels = [as_text(frame[column.name]) for column in file.columns if column.kind == "label"]
    return Typed(frame, values, labels, strays)


def _decided(column: Column, cells: pl.Series, source: Source) -> Column:
    """Where the first rows showed no decimal mark or date order, the chunk decides."""
    if cells.dtype != pl.String:
        return column
    if column.kind == "number" and column.decimal is None:
        marks = numbers.marks_in(cleaned(cells.filter(cells.str.contains("[.,]"))), column.unit)
        continental = source.separator == ";" or any("," in cell for cell in marks.doubtful)
        if marks.doubtful and continental and not marks.decimal:
            raise doubtful_number(column.name, marks.doubtful[0], source)
        return replace(column, decimal=marks.decimal)
    if column.kind == "date" and column.order is None:
        by_day, by_month, doubtful = dates.order_in(cells)
        if doubtful and bool(by_day) == bool(by_month) and not dates.usual_order(doubtful):
            raise doubtful_date(column.name, doubtful, source)
        return replace(column, order="month-first" if by_month > by_day else "day-first")
    return column
