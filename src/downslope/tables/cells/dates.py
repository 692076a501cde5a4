"""Dates, read as days since 1970 in UTC, and times of day, read as hours."""

import re

import polars as pl

_MONTHS = {
    name: str(number)
    for number, names in enumerate(
        [
            *("jan january januar", "feb february februar", "mar march mär märz mrz", "apr april"),
            *("may mai", "jun june juni", "jul july juli", "aug august", "sep sept september"),
            *("oct october okt oktober", "nov november", "dec december dez dezember"),
        ],
        start=1,
    )
    for name in names.split()
}
_CLOCK = (
    r"(?P<hour>\d{1,3})(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?)? ?"
    r"(?P<half>[ap])?(?:\.?m\.?)?"
)
_ZONE = r" ?(?:z|utc|gmt)? ?(?:(?P<ahead>[-+]\d\d):?(?P<and_minutes>\d\d)?)?"
_PART = r"\d{1,4}|[a-zä]{3,9}"
_STAMP = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<first>{_PART})(?P<mark>[-/.]|\.? )"
    rf"(?P<middle>{_PART})(?:(?:[-/.]|[.,]? )(?P<last>\d{{1,4}}))?"
    rf"(?:(?:t|,? (?:at )?){_CLOCK}{_ZONE})?$"
)
_ISO = {10: "%Y-%m-%d", 19: "%Y-%m-%d %H:%M:%S"}
_DAY_MICROSECONDS = 86_400e6


def read_dates(cells: pl.Series, order: str) -> pl.Series:
    """Null where a cell is no date. `order` settles those such as 01/02/2024."""
    first = cells.drop_nulls().head(1).to_list()
    if first and len(first[0]) in _ISO and first[0][4] == "-":
        form = _ISO[len(first[0])].replace(" ", "T" if "T" in first[0] else " ")
        stamps = cells.str.to_datetime(form, strict=False)
        if stamps.null_count() == cells.null_count() and cells.str.contains(r"^\d{4}-").all():
            return days(stamps)
    distinct = cells.drop_nulls().unique()
    return cells.replace_strict(
        distinct, _read(distinct, order), default=None, return_dtype=pl.Float64
    )


def order_in(cells: pl.Series) -> tuple[int, int, str | None]:
    """How many cells fit only day-first, how many only month-first, and one that fits both."""
    distinct = cells.filter(cells.str.contains(r"^(\pL+,? )?\d\d?[-/.]\d\d?[-/.]")).unique().sort()
    by_day, by_month = (_read(distinct, order) for order in ("day-first", "month-first"))
    doubtful = distinct.filter((by_day != by_month).fill_null(False))
    return (
        int((by_day.is_not_null() & by_month.is_null()).sum()),
        int((by_month.is_not_null() & by_day.is_null()).sum()),
        doubtful[0] if len(doubtful) else None,
    )


def usual_order(doubtful: str | None) -> str | None:
    """With dots, as in 01.02.2024, the day comes first unless something shows otherwise."""
    return "day-first" if doubtful and re.search(r"\d\.\d\d?\.\d", doubtful) else None


def read_times(cells: pl.Series) -> pl.Series:
    text = cells.str.to_lowercase()
    parts = text.str.extract_groups(f"^{_CLOCK}$").struct.unnest()
    told = pl.col("minute").is_not_null() | pl.lit(text.str.contains(r"[ap]\.?m"))
    return parts.select(pl.when(told).then(_hours())).to_series()


def days(stamps: pl.Series) -> pl.Series:
    return stamps.dt.epoch("us") / _DAY_MICROSECONDS


def _read(cells: pl.Series, order: str) -> pl.Series:
    text = cells.str.to_lowercase().str.replace(r"(\d)(?:st|nd|rd|th)\b", "$1")
    parts = text.str.extract_groups(_STAMP).struct.unnest()
    first, middle, last = pl.col("first"), pl.col("middle"), pl.col("last")
    year_first = first.str.contains(r"^\d{4}$")
    named_first, named_middle = (part.str.contains(r"^\D") for part in (first, middle))
    dotted = pl.col("mark").str.starts_with(".")
    month_first = named_first | (~named_middle & (order == "month-first"))
    only_month = last.is_null()  # 2024-01 or Jan 2024.
    year = pl.when(year_first).then(first).when(only_month).then(middle).otherwise(last)
    month = pl.when(~year_first & (month_first | only_month)).then(first).otherwise(middle)
    day = pl.when(year_first).then(last).when(month_first).then(middle).otherwise(first)
    day = pl.when(only_month).then(pl.lit("1")).otherwise(day)
    short = year.str.len_bytes() == 2
    # Without these, 1.2.10, 2024.5, 3-12 and 1 2 34 would be dates too.
    plausible = (
        (year.str.contains(r"^[12]\d{3}$") | short)
        & (
            named_first
            | named_middle
            | (
                only_month
                & ~short
                & pl.col("mark").is_in(["-", "/"])
                & (month.str.len_bytes() == 2)
            )
            | (
                ~only_month
                & (pl.col("mark") != " ")
                & ~(short & dotted & (month.str.len_bytes() < 2))
            )
        )
        & ~(only_month & short & ~(named_first & (pl.col("mark") == "-")))
    )
    century = pl.when(~short).then(pl.lit("")).when(year < "69").then(pl.lit("20"))
    written = pl.concat_str(
        century.otherwise(pl.lit("19")) + year, month.replace(_MONTHS), day, separator="-"
    )
    zone = _number("ahead").abs() + _number("and_minutes") / 60
    zone = pl.when(pl.col("ahead").str.starts_with("-")).then(-zone).otherwise(zone)
    midnight = written.str.to_date("%Y-%m-%d", strict=False).dt.epoch("d") * _DAY_MICROSECONDS
    stamp = (midnight + ((_hours() - zone) * 3.6e9).round()) / _DAY_MICROSECONDS
    return parts.select(pl.when(plausible).then(stamp)).to_series()


def _hours() -> pl.Expr:
    hour, half = _number("hour"), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    return hour + _number("minute") / 60 + _number("second") / 3600


def _number(part: str) -> pl.Expr:
    return pl.col(part).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
