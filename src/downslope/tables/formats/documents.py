"""A folder of text files as a table, with a row for each file."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from downslope.errors import InputError
from downslope.tables.formats.frames import frame_source
from downslope.tables.formats.source import Source
from downslope.tables.formats.text import PIECE_BYTES, utf8_pieces

_ENDINGS = {".txt", ".text", ".md"}
_SCHEMA = dict.fromkeys(["file", "folder", "text"], pl.String)


def document_paths(data: Any) -> list[Path]:
    """Empty unless `data` is a folder that holds mostly text files."""
    if not (isinstance(data, str | os.PathLike) and os.path.isdir(data)):
        return []
    files = sorted(path for path in Path(data).rglob("*") if path.is_file())
    visible = [
        p for p in files if not any(part.startswith(".") for part in p.relative_to(data).parts)
    ]
    documents = [path for path in visible if path.suffix.lower() in _ENDINGS]
    return documents if len(documents) > len(visible) / 2 else []


def documents_source(folder: Any, paths: list[Path], encoding: str | None) -> Source:
    def read(path: Path) -> str:
        try:
            return b"".join(utf8_pieces(path, str(path), encoding)).decode(errors="replace")
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error

    def batches() -> Iterator[pl.DataFrame]:
        rows, size = [], 0
        for path in paths:
            name = os.fsencode(path.relative_to(folder).as_posix()).decode(errors="replace")
            rows.append((name, name.rpartition("/")[0], read(path)))
            size += len(rows[-1][-1])
            if size > PIECE_BYTES or path is paths[-1]:
                yield pl.DataFrame(rows, _SCHEMA, orient="row")
                rows, size = [], 0

    return frame_source(pl.DataFrame(schema=_SCHEMA), str(folder), batches)
