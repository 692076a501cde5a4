"""Peak memory and time of whole commands, as the rows grow tenfold."""

import resource
import tempfile
from pathlib import Path

from benchmarks.race import call, command
from benchmarks.tables import write_sales, write_texts

HEADINGS = ["Command", "2,000,000 rows", "20,000,000 rows", "Growth of memory, time", "Limit"]
COMMANDS = [
    ("fit", "fit {sales} y --ignore dear -o {model}", 600),
    ("fit --tune", "fit {sales} y --ignore dear --tune", 600),
    ("predict --interval", "predict {model} {sales} --interval 0.9 -o out.csv", 600),
    ("score", "score {model} {sales}", 600),
    ("descend", "descend {sales} y --using x0,x1,x2", 600),
    ("fit, classes", "fit {sales} dear --ignore y", 1000),
    ("fit --tune, classes", "fit {sales} dear --ignore y --tune", 1000),
    ("cluster", "cluster {sales} --ignore y,dear,city", 1000),
    ("cluster --text", "cluster {texts} --text text -k 10", 1000),
]
CAP_BYTES = 500 << 20


def memory():
    with tempfile.TemporaryDirectory() as folder:
        sizes = [_files(Path(folder), rows) for rows in (2_000_000, 20_000_000)]
        for title, line, limit in COMMANDS:
            small, large = (_run(line, files) for files in sizes)
            growth, slowing = large.megabytes / small.megabytes - 1, large.seconds / small.seconds
            met = growth < 0.25 and slowing <= 10 and large.megabytes < limit
            print(
                f"| `{title}` | {small} | {large} | {growth:+.0%}, {slowing:.1f}x "
                f"| {limit} MB{'' if met else ', missed'} |",
                flush=True,
            )
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))  # Children inherit it.
        capped, size = _run(COMMANDS[0][1], sizes[1]), sizes[1]["sales"].stat().st_size
        print(f"| `fit` on {size >> 20:,} MB, capped at {CAP_BYTES >> 20} MB | | {capped} | | |")
        yield capped.answer["rows_used"] == 20_000_000


def _files(folder, rows):
    files = {name: folder / f"{name}{rows}.csv" for name in ("sales", "texts")}
    call(lambda: files["sales"].exists() or write_sales(files["sales"], rows))()
    call(lambda: files["texts"].exists() or write_texts(files["texts"], rows))()
    return files | {"model": folder / "sales.model.json"}


def _run(line, files):
    words = [word.format(**files) for word in line.split()]
    return command("-m", "downslope", *words, "--json", runs=1)()
