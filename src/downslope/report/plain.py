"""Values in the types that JSON has."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np


class Rows:
    """A frame as a list of dicts, each made only when it is asked for."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __len__(self) -> int:
        return len(self._frame)

    def __getitem__(self, row: int) -> dict[str, Any]:
        return dict(self._frame.row(row, named=True))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._frame.iter_rows(named=True))


def plain(value: Any) -> Any:
    """NaN and infinity, which JSON lacks, become None."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
