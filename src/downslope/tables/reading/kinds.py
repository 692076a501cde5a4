"""Deciding from a sample of its cells what a column holds."""

import re

import polars as pl

from downslope.errors import InputError
from downslope.notes import Note, quoted
from downslope.tables.cells import dates, numbers
from downslope.tables.cells.missing import cleaned
from downslope.tables.columns import TRUTH, Kind, kind_of_type
from downslope.tables.formats.footer import TOTAL
from downslope.tables.names import named_like_identifier

STRAY_SHARE = 0.05
FEW_WORDS = 5
UNIQUE_LABELS = "a different label in nearly every row"
_MANY_NUMBERS = 20
_NUMBERLIKE = re.compile(r"\W{0,2}\d[\d.,]*( ?\D{1,8})?")
LEADING_ZERO = r"^\s*0[0-9]+\s*$"


def guess_kind(cells: pl.Series) -> Kind | None:
    """None if the sample has nothing in it but gaps."""
    if cells.dtype != pl.String:
        return kind_of_type(cells)
    if cells.cast(pl.Float64, strict=False).null_count() == cells.null_count() < len(cells):
        return "label" if _are_codes(cells.drop_nulls()) else "number"
    if not cells.str.contains(r"(?i)\d|^\s*(true|false|wahr|falsch|vrai|faux)\s*$").any():
        # Words alone. If they all mean "missing", numbers may yet follow.
        return "label" if cleaned(cells.unique()).drop_nulls().len() else None
    text = cleaned(cells).drop_nulls()
    if text.is_empty():
        return None
    if not (totals := text.str.contains(f"^(?:{TOTAL.pattern})$")).all():
        text = text.filter(~totals)
    is_number = numbers.read_numbers(text, ".", numbers.unit_of(text)).is_not_null()
    if _nearly_all(is_number):
        return "label" if _are_codes(text.filter(is_number)) else "number"
    if _nearly_all(text.str.to_lowercase().is_in(list(TRUTH))):
        return "boolean"
    datelike = text.str.contains(r"\d.*[-/.: ].*\d|^\pL{3,9}[-. ]+\d\d|\d ?[aApP][mM]")
    if int(datelike.sum()) > len(text) / 2:
        by_day, by_month = (dates.read_dates(text, o) for o in ("day-first", "month-first"))
        if _mostly(by_day.is_not_null() | by_month.is_not_null(), text):
            return "date"
        if _mostly(dates.read_times(text).is_not_null(), text):
            return "time"
    return _mixed_kind(cells.name, text.filter(is_number), text.filter(~is_number))


def identifier_reason(cells: pl.Series, kind: Kind, unnamed: bool) -> str | None:
    """Why a column cannot be a feature, if it cannot."""
    if kind == "number":
        if not (unnamed or named_like_identifier(cells.name)) or len(cells) < 3:
            return None
        present = cells.drop_nulls()
        whole = (present.cast(pl.Float64, strict=False) % 1 == 0).all()
        unique = present.n_unique() == len(present) > len(cells) / 2
        return "a unique number, named like an id" if whole and unique else None
    if kind != "label":
        return None
    present = cells.cast(pl.String).drop_nulls()
    present = present.filter(present != "")
    distinct = present.n_unique()
    wordy = int(present.str.count_matches(" ").sum()) >= 7 * len(present)
    if wordy and distinct > max(20, len(present) / 10):
        return "free text"
    every_row = distinct == len(present) > max(len(cells) / 2, 2)
    if every_row or (len(present) >= 20 and distinct > 2 / 3 * len(present)):
        return UNIQUE_LABELS
    return None


def on_numberlike_labels(levels: dict[str, list[str | None]]) -> list[Note]:
    """For columns such as $10K, $2M and so on, which may have been meant as amounts."""
    notes = []
    for name, own in levels.items():
        numberlike = [level for level in own[:1000] if level and _NUMBERLIKE.fullmatch(level)]
        codes = any(re.match(r"0\d", level) for level in numberlike)
        if len(numberlike) >= max(8, 0.7 * len(own[:1000])) and not codes:
            message = f"Read {name} as labels, though it has cells such as {quoted(numberlike[0])}."
            notes.append(Note("numbers_as_labels", [name], message))
    return notes


def _nearly_all(fits: pl.Series) -> bool:
    strays = len(fits) - int(fits.sum())
    return strays <= STRAY_SHARE * len(fits) or (strays == 1 and len(fits) > 2)


def _mostly(fits: pl.Series, text: pl.Series) -> bool:
    few_words = text.filter(~fits).n_unique() <= FEW_WORDS
    return _nearly_all(fits) or (few_words and text.filter(fits).n_unique() > _MANY_NUMBERS)


def _are_codes(digits: pl.Series) -> bool:
    padded = int(digits.str.contains(LEADING_ZERO).sum())
    if not padded or not digits.str.contains(r"^[0-9]+$").all():
        return False
    return padded > 1 or digits.str.len_bytes().n_unique() == 1  # Else it is a slip of the pen.


def _mixed_kind(name: str, figures: pl.Series, words: pl.Series) -> Kind:
    fractions = figures.str.contains(r"[.,]\d").any()
    scale = words.n_unique() == 1 and len(figures) > 3 * len(words)  # 1 to 7, or "refused".
    if figures.n_unique() <= (4 if fractions or scale else _MANY_NUMBERS) or _are_codes(figures):
        return "label"
    if words.n_unique() <= FEW_WORDS:
        return "number"  # Measurements, with the likes of "refused" and "<0.5".
    if not fractions or len(figures) < len(words):
        return "label"  # Codes, of which some have letters.
    raise InputError(
        f"Column {quoted(name)} mixes numbers such as {quoted(figures[0])} with "
        f"{len(words):,} cells such as {quoted(words[0])}. Pass --numeric to read those as gaps, "
        "--categorical to read every cell as a label, or --ignore."
    )
