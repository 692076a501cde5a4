"""From new rows to predictions and scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl

from downslope.arrays import Floats, Indices
from downslope.data.block import Block
from downslope.data.dataset import total
from downslope.errors import InputError
from downslope.learn.design import Design
from downslope.learn.matrix import tiles
from downslope.models.line import Line
from downslope.models.metrics import Errors
from downslope.models.target import Target
from downslope.tables.cells.labels import LevelFinder
from downslope.tables.columns import Column
from downslope.tables.encoding import Encoding
from downslope.tables.incoming import Incoming, map_incoming
from downslope.tables.options import Reading
from downslope.tables.selection import require_weights
from downslope.tables.sources import Sources, open_table

Result = TypeVar("Result")

_FLAGS = ["unseen_category", "filled_gap", "extrapolation", "unreadable_cell"]
_FLAG_WORDS = pl.Series(
    "flags",
    [
        " ".join(f for bit, f in enumerate(_FLAGS) if bits >> bit & 1)
        for bits in range(1 << len(_FLAGS))
    ],
)


@dataclass(frozen=True)
class Predictor:
    target: Target
    encoding: Encoding
    rule: Line
    columns: dict[str, Column]  # As the training file wrote them.
    weights: str | None = None
    counts: str | None = None

    def open(self, data: Any, reading: Reading) -> Sources:
        return open_table(data, reading, list(self.columns))

    def predictions(
        self, sources: Sources, interval: float | None, of_mean: bool, whole_rows: bool = False
    ) -> Iterator[pl.DataFrame]:
        if interval is not None:
            self.rule.check_interval(interval, of_mean)
        elif of_mean:
            raise InputError(
                "--mean says what an interval is for. Give --interval too, such as 0.95."
            )
        weights = self._present(sources, [self.weights] if interval else [])

        def predict(rows: Incoming) -> pl.DataFrame:
            block, flags = self._block(rows)
            block = replace(block, weights=self._weights(rows, weights))
            new = pl.DataFrame(
                [*self._columns(block, interval, of_mean), _FLAG_WORDS.gather(flags)]
            )
            return _beside(rows.frame, new) if whole_rows else new

        return self._map(sources, weights, predict, whole_rows)

    def score(self, sources: Sources) -> dict[str, Any]:
        weighing = self._present(sources, [self.weights, self.counts])

        def measure(rows: Incoming) -> tuple[int, int, Errors]:
            actual, weights = rows.numbers[self.target.name], self._weights(rows, weighing)
            usable = np.flatnonzero(~np.isnan(actual) & (True if weights is None else weights > 0))
            block = replace(self._block(rows)[0], targets=actual[:, None], weights=weights).take(
                usable
            )
            predicted, mean = self._columns(block, None, False)[0].to_numpy(), self.rule.mean
            errors = Errors.of(block.targets[:, 0], predicted, mean, mean, block.weights)
            return len(rows), len(block), errors

        read, used, errors = total(self._map(sources, [self.target.name, *weighing], measure))
        if not used:
            raise InputError(
                f"{sources.parts[0].name} has no row with a {self.target.name} to score."
            )
        scores = errors.scores()
        return {"rows_read": read, "rows_used": used, "cost": scores["rmse"] ** 2 / 2, **scores}

    def _map(
        self,
        sources: Sources,
        extra: list[str],
        function: Callable[[Incoming], Result],
        whole_rows: bool = False,
    ) -> Iterator[Result]:
        names = dict.fromkeys([*(column.name for column in self.encoding.inputs), *extra])
        columns = [self.columns[name] for name in names]
        reaches = {
            c.name: max(-c.low, c.high) for c in self.encoding.numbers if not c.transform.log
        }
        return map_incoming(sources, columns, function, reaches, whole_rows)

    def _present(self, sources: Sources, names: list[str | None]) -> list[str]:
        return [name for name in names if name and sources.names.get(name)]

    def _weights(self, rows: Incoming, names: list[str]) -> Floats | None:
        for name in names:
            require_weights(name, rows.numbers[name], name == self.counts)
        return np.prod([rows.numbers[name] for name in names], axis=0) if names else None

    def _block(self, rows: Incoming) -> tuple[Block, Indices]:
        encoding, count = self.encoding, len(rows)
        raw = np.array([rows.numbers[column.name] for column in encoding.numbers])
        raw = raw.reshape(len(encoding.numbers), count)
        pairs = zip(encoding.categories, self._finders, strict=True)
        codes = np.array([rows.codes(column.name, finder) for column, finder in pairs], np.int32)
        codes = codes.reshape(len(encoding.categories), count).T
        block = encoding.encode(Block(raw.T, np.empty((count, 0)), codes))
        numbers, (low, high) = block.numbers[:, : len(raw)], self._ranges
        gaps = np.isnan(raw).any(axis=0)
        flags = (
            (codes == [len(column.levels) for column in encoding.categories]).any(axis=1)
            + 2 * gaps
            + 4 * ((numbers < low) | (numbers > high)).any(axis=1)
            + 8 * rows.unreadable
        )
        return replace(
            block, numbers=encoding.filled(block.numbers)
        ) if gaps.any() else block, flags

    def _columns(self, block: Block, interval: float | None, of_mean: bool) -> list[pl.Series]:
        parts = [self.rule.predict(tile, interval, of_mean) for tile in tiles(self._design, block)]
        return [pl.Series(name, np.concatenate([p[name] for p in parts])) for name in parts[0]]

    @cached_property
    def _design(self) -> Design:
        return self.encoding.design.with_unseen(self.rule.coefficients)[0]

    @cached_property
    def _finders(self) -> list[LevelFinder]:
        return [LevelFinder(column.levels) for column in self.encoding.categories]

    @cached_property
    def _ranges(self) -> Floats:
        return np.array([[c.low, c.high] for c in self.encoding.numbers]).reshape(-1, 2).T


def _beside(given: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """The user's columns keep their names; ours give way."""
    names = {}
    for name in new.columns:
        names[name], number = name, 1
        while names[name] in given.columns:
            number += 1
            names[name] = f"{name}_{number}"
    return given.hstack(new.rename(names))
