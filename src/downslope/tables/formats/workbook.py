"""Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import fastexcel
import polars as pl

from downslope.errors import InputError
from downslope.notes import listing, quoted
from downslope.tables import limits
from downslope.tables.formats.footer import LAST_ROWS, footer_length
from downslope.tables.formats.frames import frame_source
from downslope.tables.formats.layout import TOP_ROWS, find_layout
from downslope.tables.formats.source import Source, without_empty_rows
from downslope.tables.names import folded
from downslope.tables.options import Reading

_THREE_DECIMALS = r"\.\d{3}$"


def workbook_source(path: Path, name: str, reading: Reading, expected: Collection[str]) -> Source:
    try:
        with path.open("rb") as file:
            _check_size(file, name)
        book = fastexcel.read_excel(path.read_bytes())
        sheet = _sheet(book, name, reading.sheet, expected)
        # As text, numbers are cut to nine decimals, so they are read as numbers too.
        text, numbers = (_cells(book, sheet, kind) for kind in ("string", "float"))
        if any(cells.str.contains(_THREE_DECIMALS).any() for cells in text):
            # Text such as 1.234 may mean thousands. Only true numbers can be read as booleans.
            pairs = zip(numbers, _cells(book, sheet, "boolean"), strict=True)
            numbers = pl.DataFrame([own.set(truth.is_null(), None) for own, truth in pairs])
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(
            f"Cannot read {name} as a workbook: {str(error).splitlines()[0]}. "
            "Save it again as .xlsx, without a password."
        ) from error
    top = text.head(TOP_ROWS + (reading.skip or 0)).fill_null("").rows()
    layout = find_layout(top, name, expected, reading.header, reading.skip)
    source = Source(name, [], lambda: iter(()))
    layout.note_on(source)
    last = text[layout.start :].tail(LAST_ROWS).fill_null("").rows()
    rows = slice(layout.start, len(text) - footer_length(last, layout, source))
    columns = zip(layout.columns, text[rows], numbers[rows], strict=True)
    frame = without_empty_rows(pl.DataFrame([_column(*column) for column in columns]))
    return replace(
        frame_source(frame, name), unnamed=layout.unnamed, notes=source.notes, doubts=source.doubts
    )


def _cells(book: Any, sheet: str, kind: str, rows: int | None = None) -> pl.DataFrame:
    loaded = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=kind)
    return pl.DataFrame(loaded)


def _column(name: str, text: pl.Series, numbers: pl.Series) -> pl.Series:
    text = text.str.replace(r"^1899-12-3[01] ", "")  # A time of day is stored on day zero.
    numeric = numbers.is_not_null() & ~text.str.contains(r"^(true|false|0\d+)$")
    if (numeric | text.is_null()).all():
        whole = (numbers == numbers.round()).all() and (numbers.abs() < 2**53).all()
        return numbers.cast(pl.Int64 if whole else pl.Float64).alias(name)
    # A fourth decimal keeps a true 1.234 from being taken for a number with a thousands point.
    exact = numbers.cast(pl.String).str.strip_suffix(".0").str.replace(_THREE_DECIMALS, "${0}0")
    return exact.zip_with(numeric.fill_null(False), text).alias(name)


def _sheet(book: Any, name: str, wanted: str | int | None, expected: Collection[str]) -> str:
    sheets: list[str] = book.sheet_names
    choices = f"Its sheets are {listing(map(quoted, sheets), 12)}; choose one with --sheet."
    if wanted is not None:
        numbered = {str(place): sheet for place, sheet in enumerate(sheets, 1)}
        if found := (numbered | {folded(sheet): sheet for sheet in sheets}).get(
            folded(str(wanted))
        ):
            return found
        raise InputError(f"{name} has no sheet {quoted(str(wanted))}. {choices}")
    if len(sheets) == 1:
        return sheets[0]
    tops = {sheet: _cells(book, sheet, "string", 50).fill_null("").rows() for sheet in sheets}
    tables = [sheet for sheet, top in tops.items() if len(top) > 1]
    names = set(map(folded, expected))
    named = [
        sheet for sheet in tables if any(names <= set(map(folded, row)) for row in tops[sheet])
    ]
    if len(candidates := named or tables or sheets[:1]) > 1:
        raise InputError(f"{name} has more than one sheet that could be the table. {choices}")
    return candidates[0]


def _check_size(file: IO[bytes], name: str) -> None:
    if not zipfile.is_zipfile(file):
        return  # The old .xls format is not compressed and has at most 65,536 x 256 cells.
    advice = "Delete stray cells far from the table, or save the sheet as CSV."
    with zipfile.ZipFile(file) as archive:
        if (size := sum(part.file_size for part in archive.infolist())) > limits.WORKBOOK_BYTES:
            raise InputError(
                f"{name} unpacks to {size >> 20:,} MB; the limit is "
                f"{limits.WORKBOOK_BYTES >> 20:,} MB. {advice}"
            )
        for part in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]*\.xml", part):
                with archive.open(part) as sheet:
                    cells = _declared_cells(sheet.read(4096))
                if cells > limits.WORKBOOK_CELLS:  # The reader holds even the empty ones.
                    raise InputError(
                        f"A sheet of {name} spans {cells:,} cells; the limit is "
                        f"{limits.WORKBOOK_CELLS:,}. {advice}"
                    )


def _declared_cells(start: bytes) -> int:
    corner = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', start)
    if corner is None:
        return 0
    columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
    return columns * int(corner[2])
