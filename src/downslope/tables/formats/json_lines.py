"""JSON Lines, and the array of objects that people often have in its place."""

from pathlib import Path

import polars as pl

from downslope.tables.formats import text
from downslope.tables.formats.frames import scanned_source
from downslope.tables.formats.source import Source
from downslope.tables.options import Reading


def json_source(path: Path, name: str, reading: Reading) -> Source:
    def scan() -> pl.LazyFrame | pl.DataFrame:
        pieces = text.utf8_pieces(path, name, reading.encoding)
        first = next(pieces)
        # Types come from every row, so that a late decimal or a late key is not lost.
        if first.lstrip().startswith(b"["):
            return pl.read_json(b"".join([first, *pieces]), infer_schema_length=None)
        source = path if path.stat().st_size > 64 << 20 else b"".join([first, *pieces])
        return pl.scan_ndjson(source, infer_schema_length=None)

    return scanned_source(scan, name)
