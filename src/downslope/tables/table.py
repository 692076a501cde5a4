"""A parsed table: typed columns, kept in blocks that can be passed over again and again."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from downslope.arrays import Floats, Indices, Mask
from downslope.data.dataset import Data
from downslope.notes import Note
from downslope.tables.cells.labels import Levels
from downslope.tables.columns import Column


@dataclass(frozen=True)
class Cells:
    """One block, with a row of `numbers` or `spellings` for each column of the table."""

    numbers: Floats
    spellings: Indices  # Numbered within the block, so that it can be parsed without the others.
    given: Indices | None = None  # Columns as they were given, packed so as to cost nothing unused.
    start: int = 0
    lookups: tuple[Indices, ...] = ()  # From each column's spellings to its levels.

    def __len__(self) -> int:
        return int(self.numbers.shape[1])


def packed(frame: pl.DataFrame) -> Indices:
    return np.frombuffer(frame.write_ipc_stream(None).getbuffer(), np.uint8)


def unpacked(content: Indices | None) -> pl.DataFrame:
    return pl.DataFrame() if content is None else pl.read_ipc_stream(content.tobytes())


@dataclass(frozen=True)
class Table:
    columns: dict[str, Column]
    levels: dict[str, Levels]
    blocks: Data[Cells]
    rows: int
    notes: list[Note]
    totals: Indices  # Rows that are not data.

    @cached_property
    def places(self) -> dict[str, int]:
        measured = [name for name in self.columns if name not in self.levels]
        return {name: at for names in (measured, self.levels) for at, name in enumerate(names)}

    def numbers(self, cells: Cells, name: str) -> Floats:
        return np.asarray(cells.numbers[self.places[name]])

    def codes(self, cells: Cells, name: str) -> Indices:
        return cells.lookups[self.places[name]].take(
            cells.spellings[self.places[name]], mode="clip"
        )

    def gaps(self, cells: Cells, name: str) -> Mask:
        if name in self.levels:
            return np.asarray(self.codes(cells, name) == len(self.levels[name].names) - 1)
        return np.isnan(self.numbers(cells, name))
