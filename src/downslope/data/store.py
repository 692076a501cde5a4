"""Keeping parsed blocks between passes: in memory at first, then in a temporary file."""

import mmap
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from downslope.errors import InputError

MEMORY_BYTES = 96 << 20


class Store:
    """Safe to fill from many threads. Its file has no name, so nothing can be left behind."""

    def __init__(self, memory_bytes: int | None = None) -> None:
        self._room = memory_bytes or MEMORY_BYTES
        self._lock = threading.Lock()
        self._held = 0
        self._file: IO[bytes] | None = None

    def keep(self, array: NDArray[Any]) -> Callable[[], NDArray[Any]]:
        """Take an array, and return the function that gives it back, read-only."""
        array = np.ascontiguousarray(array)
        array.flags.writeable = False
        with self._lock:
            if self._held + array.nbytes <= self._room or not array.size:
                self._held += array.nbytes
                return lambda: array
            try:
                return partial(self._load, self._append(array), array.shape, array.dtype)
            except OSError as error:
                raise no_room(error) from error

    def _append(self, array: NDArray[Any]) -> int:
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="downslope-")  # noqa: SIM115
            weakref.finalize(self, self._file.raw.close)
        offset = self._file.tell() + -self._file.tell() % mmap.ALLOCATIONGRANULARITY
        self._file.seek(offset)
        self._file.write(array.data)
        self._file.flush()
        return offset

    def _load(self, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        assert self._file is not None
        # A mapping for each block, so that pages leave the process as soon as it is dropped.
        size = int(np.prod(shape)) * dtype.itemsize
        pages = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ, offset=offset)
        return np.frombuffer(pages, dtype).reshape(shape)


def no_room(error: OSError) -> InputError:
    return InputError(
        f"Cannot write a temporary file: {error.strerror or error}. "
        "Free some space, or set TMPDIR to a folder that has room."
    )
