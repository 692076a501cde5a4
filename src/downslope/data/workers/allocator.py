"""Letting a Dask worker reuse freed memory while it does our work.

Dask tells glibc to hand every freed array straight back to the kernel. A pass makes and frees
many, and faulting their pages in again would take two thirds of its time.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # As in malloc.h.
_USUAL_BYTES = 128 << 10
_QUIET_SECONDS = 2.0

_restoring: list[threading.Timer] = []
_lock = threading.Lock()


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Dask's settings come back once our tasks have stopped coming."""
    if "MALLOC_TRIM_THRESHOLD_" not in os.environ or (libc := _glibc()) is None:
        yield
        return
    with _lock:
        while _restoring:
            _restoring.pop().cancel()
        _set(libc, 256 << 20, 32 << 20)
    try:
        yield
    finally:
        usual = int(os.environ["MALLOC_TRIM_THRESHOLD_"])
        timer = threading.Timer(_QUIET_SECONDS, _set, (libc, usual, _USUAL_BYTES))
        timer.daemon = True
        with _lock:
            _restoring.append(timer)
            timer.start()


def _set(libc: Any, trim: int, mmap: int) -> None:
    libc.mallopt(_TRIM_THRESHOLD, trim)
    libc.mallopt(_MMAP_THRESHOLD, mmap)


@cache
def _glibc() -> Any:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
