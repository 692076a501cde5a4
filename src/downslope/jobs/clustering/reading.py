"""Giving each column of a table its role in a clustering."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from downslope.arrays import Indices
from downslope.errors import InputError
from downslope.jobs.clustering.cloud import Cloud, row_weights, table_cloud, text_cloud
from downslope.jobs.roles import find_all
from downslope.notes import quoted
from downslope.tables.columns import Kind, as_text
from downslope.tables.load import load_table
from downslope.tables.options import Reading
from downslope.tables.sources import Sources, open_table
from downslope.tables.survey import no_rows, whole_columns

_METHODS = {"columns": "standardised columns", "rows": "standardised rows", "none": "raw columns"}


@dataclass(frozen=True)
class Asked:
    using: list[str] | None
    ignore: list[str]
    categorical: list[str]
    id: str | None
    text: str | None
    weights: str | None
    scale: str
    compare_with: str | None


@dataclass(frozen=True)
class Rows:
    cloud: Cloud
    method: str
    keys: pl.DataFrame  # The id or the row's number, then any `compare_with` column.
    named: bool
    texts: pl.Series | None
    known: tuple[str, list[str | None], Indices] | None  # That column, its groups, and each row's.
    paths: list[Path]

    def shown(self, rows: Indices, short: bool = False) -> list[str]:
        names = as_text(self.keys.to_series().gather(rows)).fill_null("")
        names = names if self.named else "row " + names
        if self.texts is None or short:
            return names.to_list()
        starts = (
            self.texts.gather(rows).str.strip_chars().str.extract(r"^([^\r\n]{0,90})").fill_null("")
        )
        return (names + ": " + starts).to_list()


def read_rows(data: Any, asked: Asked, reading: Reading, seed: int) -> Rows:
    special = [asked.id, asked.text, asked.weights, asked.compare_with]
    mentioned = [*filter(None, special), *(asked.using or []), *asked.ignore]
    sources = open_table(data, reading, mentioned, documents=asked.using is None)
    id_, text, weights, compared = (name and sources.names.find(name) for name in special)
    if sources.documents:
        id_, text = id_ or "file", text or "text"
    if text is not None and (asked.using or asked.categorical):
        raise InputError("--text clusters by words alone. Leave out --using and --categorical.")
    given = whole_columns(sources, list(dict.fromkeys(filter(None, [id_, compared, text]))))
    texts = None if text is None else as_text(given[text])
    if texts is None:
        cloud = _of_table(sources, asked, {id_, compared, weights}, weights)
        method = f"k-means on {_METHODS[asked.scale]}"
    elif texts.is_empty():
        raise no_rows(sources)
    else:
        own = np.ones(len(texts))
        if weights:
            table = load_table(sources, [weights], {weights: "number"})
            own = np.concatenate(
                list(table.blocks.map(lambda cells: row_weights(table, cells, weights)))
            )
        cloud, method = text_cloud(texts, own, seed), f"k-means on the words of {text}"
    count = sum(len(load()) for load in cloud.data.loaders)
    first = (
        given[id_]
        if id_
        else pl.Series("row" if compared != "row" else "row_1", np.arange(1, count + 1))
    )
    keys = pl.DataFrame([first, *([given[compared]] if compared not in (None, id_) else [])])
    known = _groups(given[compared]) if compared else None
    return Rows(cloud, method, keys, bool(id_), texts, known, sources.paths)


def _of_table(
    sources: Sources, asked: Asked, special: set[str | None], weights: str | None
) -> Cloud:
    names = sources.names
    kinds: dict[str, Kind] = dict.fromkeys(find_all(asked.categorical, names), "label")
    chosen = sources.columns if asked.using is None else find_all(asked.using, names)
    left_out = special | set(find_all(asked.ignore, names))
    inputs = [name for name in chosen if name not in left_out]
    if not inputs:
        raise InputError("No column is left to cluster. Check --using and --ignore.")
    optional = set(inputs) - kinds.keys() if asked.using is None else set()
    extra: dict[str, Kind] = {weights: "number"} if weights else {}
    table = load_table(sources, [*inputs, *extra], kinds | extra, optional)
    if not table.columns.keys() - {weights}:
        why = " ".join(note.message for note in table.notes)
        raise InputError(
            f"No column is left to cluster. {why} For text, name its column in --text."
        )
    return table_cloud(table, weights, asked.scale)


def _groups(cells: pl.Series) -> tuple[str, list[str | None], Indices]:
    text = as_text(cells).str.strip_chars().replace("", None)
    distinct = text.drop_nulls().unique().sort()
    if not 0 < len(distinct) <= 10_000:
        raise InputError(
            f"--compare-with needs 1 to 10,000 known groups, "
            f"but {quoted(cells.name)} has {len(distinct):,}."
        )
    codes = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(len(distinct))
    return cells.name, distinct.to_list(), codes.to_numpy()
