"""Where a command's results go."""

import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from downslope.data.store import no_room
from downslope.errors import InputError
from downslope.files import SOUND_ENDING, TABLE_ENDING, check_output, is_url
from downslope.notes import listing
from downslope.report.text import inert


def output_paths(
    prefix: str | None, data: list[str], target: str | None, endings: list[str]
) -> list[Path]:
    """Checked now, so that a bad destination does not waste a long fit."""
    first = Path(data[0])
    if is_url(prefix):
        check_output(prefix or "", data)
    if re.search(r"[*?\[]", first.name) and not os.path.exists(first):
        first = first.parent
    name = "stdin" if data[0] == "-" else os.path.basename(os.path.abspath(first))
    stem = SOUND_ENDING.sub("", TABLE_ENDING.sub("", name))
    default = ".".join(
        re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", part)[:60] for part in (stem, target) if part
    )
    if prefix is None or os.path.isdir(prefix) or prefix.endswith(("/", os.sep)):
        prefix = os.path.join(prefix or "", default)
    prefix = re.sub(r"\.(model\.json|report\.html)$", "", prefix)
    paths = [Path(prefix + ending) for ending in endings]
    for path in paths:
        check_output(path, data)
    return paths


def table_ending(data: Iterable[str]) -> str:
    """Parquet comes back as Parquet."""
    return (
        ".parquet" if all(name.lower().endswith((".parquet", ".pq")) for name in data) else ".csv"
    )


def show(text: str, written: Iterable[Path] = ()) -> None:
    names = listing(inert(str(path)) for path in written)
    _print(text + (f"\nWrote {names}" if names else ""))


def show_json(content: Any) -> None:
    _print(json.dumps(content, allow_nan=False))


@contextmanager
def whole_output() -> Iterator[IO[bytes]]:
    """A stream that reaches standard output only if the block succeeds."""
    with tempfile.TemporaryFile(prefix="downslope-") as draft:
        try:
            yield draft
            draft.seek(0)
        except OSError as error:
            raise no_room(error) from error
        with _standard_output():
            shutil.copyfileobj(draft, sys.stdout.buffer, 1 << 20)


def _print(text: str) -> None:
    with _standard_output():
        print(text)


@contextmanager
def _standard_output() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or exiting fails too.
        if not isinstance(error, BrokenPipeError):
            raise InputError(
                f"Cannot write the output: {error.strerror}. Free some space."
            ) from error
