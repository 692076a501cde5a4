"""Numbers as people write them: 1,234.5 and 1.234,5 and (€12) and 40 kg."""

from dataclasses import dataclass

import polars as pl

_CURRENCY = (
    r"(?:[A-Z]{0,2}\p{Sc}|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|Rs\.?|kr\.?) ?)"
)
_UNIT = r" ?([\pL%°‰][\pL%°/.· ]{0,10}[23]?)$"
_DIGITS = r"[.,]?[0-9](?:[0-9.,'’ ]*[0-9])?(?:[eE][-+]?[0-9]+)?"


def _pattern(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = (
        rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]{{0,2}}(?:[ '’][0-9]{{3}})+"
        rf"|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"  # Lakh and crore.
    )
    number = rf"(?:(?:{whole})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    before, after = rf"(?:{_CURRENCY} ?)?", rf"(?: ?(?:{_CURRENCY}|%))?"
    signed = rf"[-+−–]? ?{before}{number}{after}|{before}[-+−–]{number}|{before}{number}-{after}"
    return rf"^(?:{signed}|{before}\({before}{number}{after}\){after})$"


_PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}


@dataclass(frozen=True)
class Marks:
    """How many cells can be read only with a decimal point, or only with a decimal comma.

    The doubtful ones can be read with either: 1.234 is a fraction in Leeds, thousands in Leipzig.
    """

    point: int = 0
    comma: int = 0
    doubtful: tuple[str, ...] = ()

    @property
    def decimal(self) -> str | None:
        return None if self.point == self.comma == 0 else "." if self.point >= self.comma else ","


def read_numbers(cells: pl.Series, decimal: str, unit: str = "") -> pl.Series:
    """Null where a cell is no number. One that only the other decimal mark fits is read so."""
    cells = _without(unit, cells)
    values = _read(cells, decimal)
    if values.null_count() > cells.null_count():
        other = _read(cells, "," if decimal == "." else ".")
        values = values.fill_null(other).fill_null(cells.cast(pl.Float64, strict=False))
    return values


def marks_in(cells: pl.Series, unit: str = "") -> Marks:
    cells = _without(unit, cells.filter(cells.str.contains("[.,]")))
    point, comma = (cells.str.contains(_PATTERNS[decimal]) for decimal in ".,")
    doubtful = cells.filter(point & comma)
    # Dollars and pounds come with decimal points.
    sterling = int(doubtful.str.contains(r"^\W*[$£]").sum())
    return Marks(
        int((point & ~comma).sum()) + sterling,
        int((comma & ~point).sum()),
        tuple(doubtful.head(50)),
    )


def marks_in_plain(cells: pl.Series) -> Marks:
    """The same, many times faster, for cells that are all bare numbers with no comma."""
    doubtful = cells.filter(cells.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"))
    pointed = int(cells.str.contains(".", literal=True).sum())
    return Marks(pointed - len(doubtful), 0, tuple(doubtful.head(50)))


def are_plain(cells: pl.Series, decimal: str) -> bool:
    """Whether a CSV parser would read every cell rightly by itself."""
    if cells.str.contains("," if decimal == "." else ".", literal=True).any():
        return False
    pointed = cells if decimal == "." else cells.str.replace(",", ".", literal=True)
    return not pointed.cast(pl.Float64, strict=False).null_count()


def unit_of(cells: pl.Series) -> str:
    """The unit, such as kg or %, that most of the numbers have and none contradicts."""
    units = cells.str.extract(rf"^[-+−]?(?:\p{{Sc}} ?)?{_DIGITS}{_UNIT}").drop_nulls()
    units = units.str.replace(r"^(\pL{3,})s$", "$1")  # 1 year, 2 years.
    if len(units) < max(len(cells) / 2, 1):
        return ""
    unit, count = units.value_counts(sort=True).row(0)
    return str(unit) if count >= 0.9 * len(units) else ""


def currencies_in(cells: pl.Series) -> list[str]:
    return sorted(cells.str.extract(f"({_CURRENCY})").drop_nulls().str.strip_chars(" .").unique())


def _without(unit: str, cells: pl.Series) -> pl.Series:
    return (
        cells.str.strip_suffix(f"{unit}s").str.strip_suffix(unit).str.strip_chars_end()
        if unit
        else cells
    )


def _read(cells: pl.Series, decimal: str) -> pl.Series:
    cell = pl.first()
    group = "," if decimal == "." else "."
    digits = (
        cell.str.replace(r"\pL\.", "")
        .str.extract(_DIGITS, 0)
        .str.replace_many([group, " ", "'", "’", decimal], ["", "", "", "", "."])
    )
    negative = cell.str.contains(r"^[^0-9]*[-−–(]|-[^0-9]*$")
    value = digits.cast(pl.Float64, strict=False) * pl.when(negative).then(-1).otherwise(1)
    valid = cell.str.contains(_PATTERNS[decimal])
    return cells.to_frame().select(pl.when(valid).then(value)).to_series()
