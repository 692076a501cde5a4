"""Deciding how one file writes its numbers and dates, or saying why that cannot be known."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from downslope.errors import InputError
from downslope.notes import listing, quoted
from downslope.tables.cells import dates, numbers
from downslope.tables.cells.missing import cleaned
from downslope.tables.cells.numbers import Marks
from downslope.tables.columns import Column, is_text
from downslope.tables.formats.source import Request, Source
from downslope.tables.options import Reading


@dataclass(frozen=True)
class Styled:
    """A file with its columns settled, and the fastest request that is safe for them."""

    source: Source
    columns: list[Column]
    request: Request


@dataclass
class _Signs:
    """What the cells seen so far show about one column of one file."""

    column: Column
    marks: Marks = Marks()  # noqa: RUF009
    by_day: int = 0
    by_month: int = 0
    doubtful_date: str | None = None

    def look(self, cells: pl.Series) -> None:
        if not is_text(cells) or self.column.kind not in ("number", "date"):
            return
        text = cells.cast(pl.String).drop_nulls()
        if self.column.kind == "date":
            self.by_day, self.by_month, doubtful = dates.order_in(cleaned(text))
            self.doubtful_date = self.doubtful_date or doubtful
            return
        if text.cast(pl.Float64, strict=False).null_count():
            text = cleaned(text).drop_nulls()
            self.column = replace(self.column, unit=self.column.unit or _unit(text))
            marks = numbers.marks_in(text, self.column.unit)
        else:
            marks = numbers.marks_in_plain(text)
        self.marks = replace(marks, doubtful=self.marks.doubtful or marks.doubtful)

    @property
    def silent(self) -> bool:
        return not (self.marks.decimal or self.by_day or self.by_month)


def settle(
    parts: Sequence[Source],
    heads: Iterable[pl.DataFrame],
    columns: Sequence[Column],
    reading: Reading,
    habits: Mapping[str, Column],
) -> list[Styled]:
    """`habits` is how a model's training file wrote each column: the last resort in a doubt."""
    files, plain = [], []
    for part, head in zip(parts, heads, strict=True):
        signs = [
            _Signs(Column(column.name, column.kind, single=column.single)) for column in columns
        ]
        for sign in signs:
            sign.look(head[sign.column.name])
        _look_further(part, signs, reading)
        files.append(signs)
        plain.append([_plain_types(head[sign.column.name], sign) for sign in signs])
    everywhere = [sign for signs in files for sign in signs]
    styled = []
    for part, signs, types in zip(parts, files, plain, strict=True):
        alike = [
            s for p, f in zip(parts, files, strict=True) if p.separator == part.separator for s in f
        ]
        usual = _usual_decimal(signs, part) or _usual_decimal(alike, part)
        order = _usual_order(signs) or _usual_order(everywhere)
        settled = []
        for sign in signs:
            habit = habits.get(sign.column.name, sign.column)
            column = sign.column
            if column.kind == "number":
                column = replace(
                    column, decimal=reading.decimal or _decimal(sign, usual, habit, part)
                )
            elif column.kind == "date":
                column = replace(column, order=reading.dates or _order(sign, order, habit, part))
            settled.append(column)
        styled.append(Styled(part, settled, _request(settled, types, part)))
    return styled


def doubtful_number(column: str, cell: str, source: Source) -> InputError:
    return InputError(
        f"In column {quoted(column)} of {source.name}, {quoted(cell)} could be a fraction or "
        "thousands. Say which is the decimal mark with --decimal . or --decimal ,"
    )


def doubtful_date(column: str, cell: str, source: Source) -> InputError:
    return InputError(
        f"In column {quoted(column)} of {source.name}, {quoted(cell)} could have the day or the "
        "month first. Pass --dates day-first or --dates month-first."
    )


def later_cells(source: Source, names: list[str]) -> Iterator[pl.DataFrame]:
    return (chunk(Request(names)) for chunk in source.chunks())


def _look_further(part: Source, signs: list[_Signs], reading: Reading) -> None:
    """Read on until some cell settles what the first rows left in doubt."""

    def in_doubt(sign: _Signs) -> bool:
        number = sign.marks.doubtful and not reading.decimal and part.separator != ","
        return sign.silent and bool(number or (sign.doubtful_date and not reading.dates))

    waiting = [sign for sign in signs if in_doubt(sign)]
    if _usual_decimal(signs, part):
        waiting = [sign for sign in waiting if sign.column.kind == "date"]
    for frame in later_cells(part, [sign.column.name for sign in waiting]) if waiting else ():
        for sign in waiting:
            sign.look(frame[sign.column.name])
        if not (waiting := [sign for sign in waiting if in_doubt(sign)]):
            break


def _unit(text: pl.Series) -> str:
    if len(found := numbers.currencies_in(text)) > 1:
        raise InputError(
            f"Column {quoted(text.name)} mixes the currencies {listing(found)}. "
            "Convert it to one, or leave it out with --ignore."
        )
    signed = text.str.ends_with("%")
    bare = text.filter(~signed).cast(pl.Float64, strict=False).drop_nulls().abs()
    if signed.any() and (bare > 0).any() and (bare <= 1).all():
        raise InputError(
            f"Column {quoted(text.name)} mixes percentages, such as "
            f"{quoted(text.filter(signed)[0])}, with fractions. Write them all one way."
        )
    return numbers.unit_of(text)


def _usual_decimal(signs: list[_Signs], part: Source) -> str | None:
    point, comma = sum(s.marks.point for s in signs), sum(s.marks.comma for s in signs)
    # One cell typed with a comma does not make a comma-separated file a German one.
    if comma > 9 * point and (comma > 1 or part.separator == ";"):
        return ","
    return "." if point > 9 * comma else None


def _decimal(sign: _Signs, usual: str | None, habit: Column, part: Source) -> str | None:
    marks = sign.marks
    dotted = sum("." in cell for cell in marks.doubtful)
    slip = marks.comma == 1 and dotted >= 10 and usual != ","
    if decimal := ("." if slip else marks.decimal) or usual:
        return decimal
    if part.separator == "," and dotted < len(marks.doubtful):
        part.note(
            "layout", f"Read commas in numbers such as {quoted(marks.doubtful[0])} as thousands."
        )
    if part.separator == "," or (part.separator != ";" and dotted == len(marks.doubtful) > 0):
        return "."
    if marks.doubtful and not (habit.decimal == "," or (habit.decimal and part.separator != ";")):
        if decimal := _usual_decimal(_every_column(part), part):
            return decimal
        raise doubtful_number(sign.column.name, marks.doubtful[0], part)
    return habit.decimal if marks.doubtful else None


def _every_column(part: Source) -> list[_Signs]:
    """Columns that were not asked for can still show how the file writes numbers."""
    first = next(later_cells(part, part.columns)).head(1000).select(pl.col(pl.String))
    return [_Signs(Column(cells.name, "number"), numbers.marks_in(cells)) for cells in first]


def _usual_order(signs: list[_Signs]) -> str | None:
    by_day, by_month = any(s.by_day for s in signs), any(s.by_month for s in signs)
    return None if by_day == by_month else "day-first" if by_day else "month-first"


def _order(sign: _Signs, usual: str | None, habit: Column, part: Source) -> str | None:
    if sign.by_day and sign.by_month:
        raise InputError(
            f"Column {quoted(sign.column.name)} of {part.name} has dates with the day first and "
            "dates with the month first. Make them alike, or pass --dates to keep only one kind."
        )
    order = _usual_order([sign]) or dates.usual_order(sign.doubtful_date) or usual or habit.order
    if order is None and sign.doubtful_date:
        raise doubtful_date(sign.column.name, sign.doubtful_date, part)
    return order


def _plain_types(cells: pl.Series, sign: _Signs) -> set[str | None]:
    """The decimal marks under which the parser can be left to read this column by itself."""
    if sign.column.kind != "number" or cells.dtype != pl.String:
        return set()
    present = cells.drop_nulls()
    marks: set[str | None] = {mark for mark in ".," if numbers.are_plain(present, mark)}
    if len(marks) < 2:
        return marks
    lengths = present.str.len_bytes()
    if lengths.n_unique() == 1 and lengths[0] > 2:
        return set()  # Perhaps codes, whose leading zeros come later: they must be seen as text.
    return marks | {None}


def _request(columns: list[Column], plain: list[set[str | None]], part: Source) -> Request:
    comma = part.separator != "," and any(column.decimal == "," for column in columns)
    types: dict[str, type[pl.DataType]] = {}
    for column, marks in zip(columns, plain, strict=True):
        if column.decimal is None and None in marks:
            types[column.name] = pl.Int64  # So that a first decimal mark is looked at.
        elif column.decimal in marks and column.decimal == ("," if comma else "."):
            types[column.name] = pl.Float64
    return Request([column.name for column in columns], types, comma)
