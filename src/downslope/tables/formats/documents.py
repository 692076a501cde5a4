"""A folder of text files as a table, with a row for each file."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from downslope.errors import InputError
from downslope.tables.formats.text import utf8_pieces

_ENDINGS = {".txt", ".text", ".md"}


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


def documents_frame(folder: Any, paths: list[Path], encoding: str | None) -> pl.DataFrame:
    def read(path: Path) -> str:
        try:
            return b"".join(utf8_pieces(path, str(path), encoding)).decode(errors="replace")
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error

    places = [path.relative_to(folder) for path in paths]
    names = [os.fsencode(place.as_posix()).decode(errors="replace") for place in places]
    folders = [name.rpartition("/")[0] for name in names]
    return pl.DataFrame({"file": names, "folder": folders, "text": list(map(read, paths))})
