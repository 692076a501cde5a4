"""Tables whose columns already have types: frames, Parquet, Arrow and JSON Lines."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, time, timedelta
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from downslope.errors import InputError
from downslope.tables.formats.locations import reachable
from downslope.tables.formats.source import Chunk, Request, Source
from downslope.tables.names import distinct_names

_CHUNK_CELLS = 1 << 20


def frame_source(
    table: Any, name: str = "the table", batches: Callable[[], Iterable[pl.DataFrame]] | None = None
) -> Source:
    """From anything that Polars can make a frame of, or from `batches` with that frame's types."""
    with readable(name):
        frame = table if isinstance(table, pl.DataFrame | pl.LazyFrame) else _converted(table)
        schema = frame.collect_schema()
    given = schema.names()
    columns = distinct_names(given)
    unnamed = frozenset(new for old, new in zip(given, columns, strict=True) if not old.strip())
    chunks = partial(_chunks, batches or partial(_batches, frame), columns, name)
    kinds = zip(columns, schema.dtypes(), strict=True)
    typed = frozenset(
        column for column, dtype in kinds if dtype.is_numeric() or dtype.is_temporal()
    )
    return Source(name, columns, chunks, unnamed=unnamed, typed=typed)


def dask_source(table: Any) -> Source:
    """Without workers, its partitions are computed here, one at a time."""
    from dask.delayed import delayed

    def batches() -> Iterator[pl.DataFrame]:
        return (own for part in table.to_delayed() for own in _batches(_converted(part.compute())))

    source = frame_source(table._meta, batches=batches)
    chunks_of = delayed(partial(_partition_chunks, source.columns, source.name))
    return replace(source, shares=lambda: list(map(chunks_of, table.to_delayed())))


def scanned_source(scan: Callable[[], pl.LazyFrame | pl.DataFrame], name: str) -> Source:
    with readable(name):
        frame = scan()
    return frame_source(frame, name)


@contextmanager
def readable(name: str) -> Iterator[None]:
    try:
        with reachable(name):
            yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).splitlines()[0][:200] if str(error) else "it is damaged"
        raise InputError(f"Cannot read {name}: {reason}. Save or export it again.") from error


def _chunks(
    batches: Callable[[], Iterable[pl.DataFrame]], columns: list[str], name: str
) -> Iterator[Chunk]:
    with readable(name):
        for batch in batches():
            if columns != batch.columns:
                batch = batch.rename(dict(zip(batch.columns, columns, strict=True)))
            yield partial(_selected, batch)


def _partition_chunks(columns: list[str], name: str, partition: Any) -> list[Chunk]:
    return list(_chunks(partial(_batches, _converted(partition)), columns, name))


def _batches(frame: pl.DataFrame | pl.LazyFrame) -> Iterable[pl.DataFrame]:
    rows = chunk_rows(len(frame.collect_schema()))
    if isinstance(frame, pl.DataFrame):
        return frame.iter_slices(rows)
    return frame.collect_batches(chunk_size=rows)


def chunk_rows(columns: int) -> int:
    return max(_CHUNK_CELLS // max(columns, 1), 1000)


def _selected(batch: pl.DataFrame, request: Request) -> pl.DataFrame:
    return batch if request.columns == batch.columns else batch[request.columns]


def _converted(table: Any) -> pl.DataFrame:
    if hasattr(table, "iloc") and table.ndim == 1:  # A pandas frame's column, or its row.
        table = (
            table.to_frame()
            if isinstance(table.name, str) and table.index.dtype.kind in "iuM"
            else [table.to_dict()]
        )
    try:
        if isinstance(table, list) and table and all(isinstance(row, dict) for row in table):
            table = {key: [row.get(key) for row in table] for key in ChainMap(*reversed(table))}
        if isinstance(table, dict) or hasattr(table, "iloc"):
            # Column by column, since `from_pandas` needs PyArrow, distinct names and unmixed types.
            names = distinct_names([str(name) for name in table])
            pairs = zip(names, (column for _, column in table.items()), strict=True)
            return pl.DataFrame([_column(column).alias(name) for name, column in pairs])
        if hasattr(table, "__arrow_c_stream__"):
            return pl.DataFrame(table)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot make a table from this: {str(error).splitlines()[0]}") from error
    raise InputError(
        f"The data must be a path or a Polars, pandas or Arrow table, not {type(table).__name__}. "
        "For bare arrays, use downslope.estimators."
    )


def _column(given: Any) -> pl.Series:
    if isinstance(given, pl.Series):
        return given
    dtype = getattr(given, "dtype", None)
    if getattr(dtype, "tz", None) is not None:
        given = given.dt.tz_convert(None) if hasattr(given, "dt") else given.tz_convert(None)
    kind = getattr(dtype, "kind", "O")
    if kind in "fiubMm" and (values := np.asarray(given)).dtype.kind == kind and values.ndim == 1:
        unit = values.dtype.name.endswith("[s]")  # Polars has no unit of seconds.
        return pl.Series(values.astype(f"{kind}8[ms]") if unit else values)
    if kind in "fiu" and hasattr(given, "to_numpy"):
        return pl.Series(given.to_numpy(dtype="float64", na_value=float("nan")))
    if hasattr(given, "factorize"):
        with suppress(TypeError, NotImplementedError):  # Lists cannot be hashed.
            codes, labels = given.factorize()
            cells = _objects([*labels.tolist(), None])
            if str(dtype) == "category":
                cells = cells.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
            return cells.gather(codes)
    scalar = isinstance(given, str) or not isinstance(given, Iterable)
    return _objects([given] if scalar else list(given))


def _objects(values: list[Any]) -> pl.Series:
    """Python values of any mix of types. Text is left for the survey to judge."""
    if set(map(type, values)) <= {str, type(None)}:
        return pl.Series(values, dtype=pl.String)
    gaps = ("NAType", "NaTType")
    values = [v.item() if isinstance(v, np.number | np.bool_) else v for v in values]
    values = [
        None if type(v).__name__ in gaps or (isinstance(v, float) and v != v) else v for v in values
    ]
    types = set(map(type, values)) - {type(None)}
    if types <= {int, float} or types == {bool}:
        return pl.Series(values, dtype=pl.Float64 if float in types else None, strict=False)
    if len(types) == 1 and issubclass(types.pop(), date | time | timedelta):
        return pl.Series(values)
    if any(isinstance(value, list | dict | tuple | set | np.ndarray) for value in values):
        return pl.Series([[]] * len(values), dtype=pl.List(pl.Int8))
    return pl.Series([None if v is None else str(v) for v in values], dtype=pl.String)
