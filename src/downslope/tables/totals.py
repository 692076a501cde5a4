"""Rows that hold the sums of other rows, found by doing the sums."""

from dataclasses import replace

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.notes import Note, rows_named
from downslope.tables.formats.layout import TOTAL
from downslope.tables.table import Cells, Table

_ROUNDING = 1e-4  # Totals are often saved with fewer digits than they have.


def without_totals(table: Table, sums: Floats) -> Table:
    """Mark subtotal rows, and a last row of sums whatever its label. `sums` is of every row."""
    amounts = np.array([c.kind == "number" for c in table.columns.values() if c.kind != "label"])
    if table.rows < 4 or not amounts.any():
        return table
    rows = _labelled_totals(table, sums, amounts)
    if not len(rows):
        last = table.blocks.loaders[-1]().numbers[:, -1]
        matches, filled = amounts & _equal(last, sums - last), amounts & ~np.isnan(last)
        # One column could match by chance, unless the others have been left blank.
        if matches.sum() < min(2, filled.sum()) or matches.sum() <= filled.sum() / 2:
            return table
        if matches.sum() == 1 and amounts.sum() == 1 and table.rows < 10:
            return table
        rows = np.array([table.rows - 1])
    message = f"Skipped {rows_named(rows[:5], len(rows))}, which only sums up other rows."
    return replace(table, totals=rows, notes=[*table.notes, Note("layout", [], message)])


def _labelled_totals(table: Table, sums: Floats, amounts: Indices) -> Indices:
    for name, levels in table.levels.items():
        suspects = [at for at, level in enumerate(levels.names) if level and TOTAL.fullmatch(level)]
        if not suspects:
            continue

        def pick(
            cells: Cells, name: str = name, suspects: list[int] = suspects
        ) -> tuple[list[int], Floats]:
            chosen = np.isin(table.codes(cells, name), suspects)
            rows = cells.start + np.flatnonzero(chosen)
            return rows.tolist(), np.nansum(cells.numbers[:, chosen], axis=1)

        rows, own = table.blocks.summarise(pick)
        # With both subtotals and a grand total, every amount is counted twice over.
        adds_up = amounts & (_equal(own, sums - own) | _equal(own / 2, sums - own))
        if adds_up.any() and 2 * len(rows) < table.rows:
            return np.array(rows)
    return np.empty(0, np.int64)


def _equal(total: Floats, rest: Floats) -> Indices:
    with np.errstate(invalid="ignore"):
        return np.asarray((np.abs(total - rest) <= _ROUNDING * np.abs(total)) & (total != 0))
