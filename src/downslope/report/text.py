"""Laying out text for a terminal, where users' words must never act as commands."""

import re
import shutil
import textwrap
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Control characters spelt out, so that an escape code shows and does nothing."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def screen_width() -> int:
    return min(max(shutil.get_terminal_size().columns, 60), 110)


def wrapped(text: str, bullet: str = "") -> list[str]:
    indents = {"initial_indent": bullet, "subsequent_indent": " " * len(bullet)}
    return textwrap.wrap(inert(text), screen_width(), break_on_hyphens=False, **indents)  # type: ignore[arg-type]


def table(rows: Sequence[Sequence[str]], whole: bool = False, keep_end: bool = True) -> list[str]:
    """The first column to the left and the rest to the right. It is cut to fit unless `whole`."""
    cells = [list(map(inert, row)) for row in rows]
    first, *widths = (max(map(cell_len, column)) for column in zip(*cells, strict=True))
    if not whole:
        first = min(first, max(screen_width() - sum(widths) - 2 * len(widths) - 2, 12))
    lines = []
    for name, *others in cells:
        if cell_len(name) > first:
            end = name[-(first // 2) :] if keep_end else ""
            name = set_cell_size(name, first - len(end) - 1) + "…" + end
        right = (" " * (w - cell_len(cell)) + cell for cell, w in zip(others, widths, strict=True))
        lines.append("  " + "  ".join([set_cell_size(name, first), *right]).rstrip())
    return lines
