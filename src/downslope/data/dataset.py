"""A sequence of blocks and the passes that can be made over it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Generic, TypeVar

from downslope.data.pool import parallel_map
from downslope.data.progress import tracked

Part = TypeVar("Part")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Data(Generic[Part]):
    """Blocks that load on demand, from memory or from a temporary file.

    Their boundaries and the order of merging are fixed, so no result depends on thread timing.
    """

    loaders: Sequence[Callable[[], Part]]

    @staticmethod
    def of(blocks: Iterable[Result]) -> Data[Result]:
        return Data([partial(_same, block) for block in blocks])

    def __len__(self) -> int:
        return len(self.loaders)

    def __getitem__(self, blocks: slice) -> Data[Part]:
        return Data(self.loaders[blocks])

    def map(self, function: Callable[[Part], Result]) -> Iterator[Result]:
        """One pass, giving each block's result in order."""
        return tracked(parallel_map(lambda load: function(load()), self.loaders), len(self))

    def summarise(self, function: Callable[[Part], Result]) -> Result:
        """One pass, merging the blocks' summaries."""
        return total(self.map(function))

    def transform(self, function: Callable[[Part], Result]) -> Data[Result]:
        """The same blocks, each passed through `function` whenever it is loaded."""
        return Data([partial(_applied, function, load) for load in self.loaders])

    def paired(self, values: Iterable[Result]) -> Data[tuple[Result, Part]]:
        """Each block with a value of its own."""
        pairs = zip(values, self.loaders, strict=False)
        return Data([partial(_paired, value, load) for value, load in pairs])

    def held(self) -> Data[Part]:
        """The same blocks, loaded once and kept in memory."""
        return Data.of(self.map(_same))


def total(summaries: Iterable[Result]) -> Result:
    """Merge summaries. A summary is anything with `+`, or a tuple of summaries."""
    return reduce(_merged, summaries)


def _merged(first: Any, second: Any) -> Any:
    if isinstance(first, tuple):
        return tuple(_merged(a, b) for a, b in zip(first, second, strict=True))
    return first + second


def _same(block: Part) -> Part:
    return block


def _paired(value: Result, load: Callable[[], Part]) -> tuple[Result, Part]:
    return value, load()


def _applied(function: Callable[[Part], Result], load: Callable[[], Part]) -> Result:
    return function(load())
