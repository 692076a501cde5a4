"""Telling whoever watches how far a pass has come. By default nobody does."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

Item = TypeVar("Item")
# Given what is being done, how many items are done, and how many there are if that is known.
Watcher: TypeAlias = Callable[[str, int, int | None], None]

watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_doing: ContextVar[str] = ContextVar("doing", default="Working")


@contextmanager
def stage(doing: str) -> Iterator[None]:
    token = _doing.set(doing)
    try:
        yield
    finally:
        _doing.reset(token)


def tracked(items: Iterable[Item], count: int | None) -> Iterator[Item]:
    watch, doing = watcher.get(), _doing.get()
    for done, item in enumerate(items, 1):
        if watch is not None:
            watch(doing, done, count)
        yield item
