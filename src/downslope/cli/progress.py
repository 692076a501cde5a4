"""A progress bar on a terminal, for work that turns out to be long."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from downslope.data.progress import watcher

PATIENCE_SECONDS = 1.0


@contextmanager
def progress_bar() -> Iterator[None]:
    """It erases itself at the end, so print only after the block."""
    appears, bar = time.monotonic() + PATIENCE_SECONDS, None

    def watch(doing: str, done: int, count: int | None) -> None:
        nonlocal bar
        if bar is None and time.monotonic() >= appears:
            bar = stack.enter_context(_bar())
            bar.add_task(doing, total=count)
        if bar is not None:
            bar.tasks[0].total = count and max(count, done)  # `update` cannot unset it.
            bar.update(bar.task_ids[0], description=doing, completed=done)

    with ExitStack() as stack:
        if sys.stderr.isatty():
            stack.callback(watcher.reset, watcher.set(watch))
        yield


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    return Progress(
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
