"""Turning a table, or a column of text, into points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from downslope.arrays import Floats, Indices
from downslope.data.dataset import Data
from downslope.data.store import Store
from downslope.errors import InputError
from downslope.learn.kmeans.points import Points
from downslope.notes import Note, counted, listing, rows_named
from downslope.solve.extended import power_of_two
from downslope.tables import limits
from downslope.tables.census import Spans
from downslope.tables.columns import Column
from downslope.tables.encoding import Category
from downslope.tables.geometry import Geometry, standardised_rows
from downslope.tables.selection import BadCell, require_weights
from downslope.tables.table import Cells, Table
from downslope.tables.words import Vocabulary

_VOCABULARY_TEXTS = 20_000
_HELD_BYTES = 300 << 20


@dataclass(frozen=True)
class Cloud:
    space: Geometry | Vocabulary
    data: Data[Points]
    columns: dict[str, Column]
    notes: list[Note]
    words: tuple[Indices, Any] | None = None  # For text: some rows, and their TF-IDF matrix.


def row_weights(table: Table, cells: Cells, name: str | None) -> Floats:
    """A row with no weight, or that sums up others, gets a cluster but moves no centre."""
    weights = (
        np.ones(len(cells))
        if name is None
        else np.nan_to_num(table.numbers(cells, name), posinf=np.inf)
    )
    try:
        require_weights(name or "", weights, whole=False)
    except BadCell as bad:
        raise bad.at(cells.start + bad.row) from None
    totals = table.totals - cells.start
    weights[totals[(totals >= 0) & (totals < len(cells))]] = 0
    return weights


def table_cloud(table: Table, weights: str | None, scale: str) -> Cloud:
    names = [name for name in table.columns if name != weights and name not in table.levels]
    places, by_row = [table.places[name] for name in names], scale == "rows"
    if by_row and len(names) < 2:
        raise InputError(
            "--scale rows compares the shapes of rows, so it needs two or more number columns."
        )

    def numbers_of(cells: Cells) -> Floats:
        return (
            cells.numbers[: len(places)]
            if places == list(range(len(places)))
            else cells.numbers[places]
        )

    def count(cells: Cells) -> tuple[Spans, tuple[Floats, ...]]:
        own, numbers = row_weights(table, cells, weights), numbers_of(cells)
        try:
            spans = Spans.of(numbers, own, names)
        except BadCell as bad:
            raise bad.at(cells.start + bad.row) from None
        levels = (
            np.bincount(table.codes(cells, n), own, len(v.names)) for n, v in table.levels.items()
        )
        return Spans.of(standardised_rows(numbers), own, names) if by_row else spans, tuple(levels)

    spans, levels = table.blocks.summarise(count)
    centres, scales, unit = spans.means, np.ones(len(names)), 1.0
    reach = np.where(spans.weight > 0, np.maximum(spans.high - centres, centres - spans.low), 0)

    def squares(cells: Cells) -> Floats:
        apart = numbers_of(cells) - centres[:, None]
        apart = np.nan_to_num(apart, copy=False) if spans.gaps.any() else apart
        return np.dot(np.square(apart, out=apart), row_weights(table, cells, weights))

    if scale == "columns":
        spreads = np.sqrt(table.blocks.summarise(squares) / np.maximum(spans.weight, 1e-300))
        scales = np.where(spreads > 0, spreads, 1.0)
    elif not 1e-6 < (largest := reach.max(initial=1.0 * bool(levels))) < 1e9:
        unit = float(power_of_two(largest))
    categories = [
        Category(name, table.levels[name].names, (own / (own.sum() or 1)).tolist())
        for name, own in zip(table.levels, levels, strict=True)
    ]
    categories = [
        c if c.shares[-1] else Category(c.name, c.levels[:-1], c.shares[:-1]) for c in categories
    ]
    geometry = Geometry(names, centres.tolist(), scales.tolist(), categories, by_row, unit)
    if sum(len(c.levels) for c in categories) > limits.CLUSTERED_LEVELS:
        raise InputError(
            f"{listing(c.name for c in categories)} have over {limits.CLUSTERED_LEVELS:,} "
            "levels in all, the limit for clustering. Leave out the largest with --ignore."
        )
    store = Store(_HELD_BYTES)

    def place(cells: Cells) -> tuple[Any, Floats]:
        points = geometry.points(
            numbers_of(cells), [table.codes(cells, name) for name in table.levels]
        )
        return store.keep(points), row_weights(table, cells, weights)

    data = Data.of(table.blocks.map(place)).transform(lambda kept: Points(kept[0](), kept[1]))
    gapped = [name for name, gaps in zip(names, spans.gaps, strict=True) if gaps]
    message = (
        f"{counted(int(spans.gaps.sum()), 'gap')} in {listing(gapped, 2)} got the column's mean."
    )
    notes = [*table.notes, *[Note("filled_gaps", gapped, message)] * bool(gapped)]
    return Cloud(geometry, data, {n: c for n, c in table.columns.items() if n != weights}, notes)


def text_cloud(texts: pl.Series, weights: Floats, seed: int) -> Cloud:
    rows = np.arange(len(texts))
    if len(rows) > _VOCABULARY_TEXTS:
        rows = np.sort(
            np.random.default_rng(seed % 2**64).choice(rows, _VOCABULARY_TEXTS, replace=False)
        )
    vocabulary, matrix = Vocabulary.learn(texts.gather(rows), seed)
    if len(rows) == len(texts):
        points = vocabulary.points(matrix)
    else:
        starts = range(0, len(texts), _VOCABULARY_TEXTS)
        parts = (vocabulary.matrix(texts[start : start + _VOCABULARY_TEXTS]) for start in starts)
        points = np.vstack(list(map(vocabulary.points, parts)))
    empty, notes = np.flatnonzero(~points.any(axis=1)), []
    if len(empty):
        message = (
            f"No word in {rows_named(empty[:3], len(empty))} says anything of a topic, so the "
            "cluster given there means nothing."
        )
        notes.append(Note("empty_text", [texts.name], message))
    data = Points(points, weights * points.any(axis=1)).split(1)
    return Cloud(vocabulary, data, {texts.name: Column(texts.name, "label")}, notes, (rows, matrix))
