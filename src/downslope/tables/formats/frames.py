"""Tables whose columns already have types: frames, Parquet, Arrow and JSON Lines."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import polars as pl

from downslope.errors import InputError
from downslope.tables.formats.source import Chunk, Request, Source
from downslope.tables.names import distinct_names

_CHUNK_CELLS = 1 << 20


def frame_source(
    table: Any, name: str = "the table", batches: Callable[[], Iterable[pl.DataFrame]] | None = None
) -> Source:
    """From anything that Polars can make a frame of, or from `batches` with that frame's types."""
    with readable(name):
        frame = table if isinstance(table, pl.DataFrame | pl.LazyFrame) else _converted(table)
        given = frame.collect_schema().names()
    columns = distinct_names(given)
    step = max(_CHUNK_CELLS // max(len(columns), 1), 1000)

    def chunks() -> Iterator[Chunk]:
        with readable(name):
            for batch in batches() if batches else _batches(frame, step):
                if columns != given:
                    batch = batch.rename(dict(zip(given, columns, strict=True)))
                yield partial(_selected, batch)

    unnamed = frozenset(new for old, new in zip(given, columns, strict=True) if not old.strip())
    return Source(name, columns, chunks, unnamed=unnamed)


def scanned_source(scan: Callable[[], pl.LazyFrame | pl.DataFrame], name: str) -> Source:
    with readable(name):
        frame = scan()
    return frame_source(frame, name)


@contextmanager
def readable(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).splitlines()[0][:200] if str(error) else "it is damaged"
        raise InputError(f"Cannot read {name}: {reason}. Save or export it again.") from error


def _batches(frame: pl.DataFrame | pl.LazyFrame, rows: int) -> Iterable[pl.DataFrame]:
    if isinstance(frame, pl.DataFrame):
        return frame.iter_slices(rows)
    return frame.collect_batches(chunk_size=rows)


def _selected(batch: pl.DataFrame, request: Request) -> pl.DataFrame:
    return batch if request.columns == batch.columns else batch[request.columns]


def _converted(table: Any) -> pl.DataFrame:
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        # Column by column, since `from_pandas` needs PyArrow, distinct names and unmixed types.
        names = distinct_names([str(name) for name in table.columns])
        columns = (column for _, column in table.items())
        return pl.DataFrame([_from_pandas(*pair) for pair in zip(names, columns, strict=True)])
    if isinstance(table, dict) or hasattr(table, "__arrow_c_stream__") or _records(table):
        try:
            return pl.DataFrame(table, strict=False, infer_schema_length=None)
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot make a table from this: {error}") from error
    raise InputError(
        f"The data must be a path or a Polars, pandas or Arrow table, not {type(table).__name__}. "
        "For bare arrays, use downslope.estimators."
    )


def _records(table: Any) -> bool:
    return isinstance(table, list) and bool(table) and isinstance(table[0], dict)


def _from_pandas(name: str, column: Any) -> pl.Series:
    kind = column.dtype.kind
    if kind == "M" and column.dt.tz is not None:
        column = column.dt.tz_convert(None)
    if kind in "fiubMm" and (values := column.to_numpy()).dtype.kind == kind:
        unit = values.dtype.name.endswith("[s]")  # Polars has no unit of seconds.
        return pl.Series(name, values.astype(f"{kind}8[ms]") if unit else values)
    if kind in "fiu":
        return pl.Series(name, column.to_numpy(dtype="float64", na_value=float("nan")))
    codes, labels = column.factorize()
    text = pl.Series(name, [*map(str, labels), None], dtype=pl.String).gather(codes)
    return text.cast(pl.Categorical) if column.dtype.name == "category" else text
