"""Streaming predictions to a file or to standard output."""

import sys
from collections.abc import Iterator
from typing import Any

import polars as pl

from downslope.cli.output import show, show_json, whole_output
from downslope.data.pool import thread_limit
from downslope.models.loading import load
from downslope.notes import counted
from downslope.report.text import inert
from downslope.tables.options import Reading
from downslope.tables.output import write_csv, write_table


def write_predictions(
    model: str,
    data: list[str],
    interval: float | None,
    mean: bool,
    output: str | None,
    as_json: bool,
    threads: int | None,
    **reading: Any,
) -> None:
    predictor, sizes = load(model).predictor, []
    sources = predictor.open(data, Reading(**reading))

    def frames(whole_rows: bool = True) -> Iterator[pl.DataFrame]:
        for frame in predictor.predictions(sources, interval, mean, whole_rows):
            sizes.append(len(frame))
            yield frame

    with thread_limit(threads):
        if output is not None:
            write_table(frames(), output, [model, *sources.paths])
            if as_json:
                show_json({"rows": sum(sizes), "output": output})
            else:
                show(f"Wrote {counted(sum(sizes), 'row')} to {inert(output)}")
        elif as_json:
            table = pl.concat(frames(whole_rows=False))
            show_json({"rows": len(table), "predictions": table.to_dicts()})
        else:
            with whole_output() as stream:
                write_csv(frames(), stream, terminal=sys.stdout.isatty())
    for note in sources.notes:
        print(inert(note.message), file=sys.stderr)
