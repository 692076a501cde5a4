"""A result on one screen: the answer, the terms that matter, then the notes."""

from collections import Counter
from typing import Any

from downslope.notes import counted, figure
from downslope.report import phrases
from downslope.report.text import table, wrapped

_SCREEN_LINES = 23
_FEWEST_TERMS = 5


def fit_summary(result: dict[str, Any], full: bool = False) -> str:
    top = [line for text in phrases.headlines(result, full) for line in wrapped(text)]
    notes = note_lines(result["notes"], full)
    room = max(_SCREEN_LINES - len(top) - len(notes) - 4, _FEWEST_TERMS)
    return "\n\n".join("\n".join(part) for part in (top, _terms(result, room, full), notes) if part)


def score_summary(scores: dict[str, Any], result: dict[str, Any]) -> str:
    lines = [
        f"{result['question']}: {phrases.rows_used(scores)} scored.",
        phrases.error_sentence(scores, "Error"),
    ]
    return "\n".join(line for text in lines for line in wrapped(text))


def note_lines(notes: list[dict[str, Any]], full: bool) -> list[str]:
    lines, seen, hidden = [], Counter[str](), 0
    for note in notes:
        seen[note["code"]] += 1
        if full or seen[note["code"]] <= 3:
            lines += wrapped(note["message"], "* ")
        else:
            hidden += 1
    return lines + [f"* And {counted(hidden, 'similar note')}; --full shows all."] * bool(hidden)


def _terms(result: dict[str, Any], room: int, full: bool) -> list[str]:
    terms = result["coefficients"]
    title = "term"
    if not full and len(terms) > room:
        title = f"top {min(room, len(result['ranking']))} of {len(terms):,} (see --full)"
        terms = [terms[row] for row in result["ranking"][:room]]
    digits = 6 if full else 4
    columns = {"estimate": "estimate"}
    if any(term["std_error"] is not None for term in terms):
        columns |= {"std_error": "std error"} | ({"statistic": "t"} if full else {})
        columns |= {"low": "95% low", "high": "95% high", "p_value": "p"}
    rows = [[title, *columns.values()]]
    for term in terms:
        cells = (
            phrases.p_value(term[name], full) if name == "p_value" else figure(term[name], digits)
            for name in columns
        )
        rows.append([term["term"], *cells])
    return table(rows, whole=full)
