"""Checks on the options that several jobs share."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import TypeAlias

from downslope.errors import InputError

ColumnList: TypeAlias = str | Iterable[str] | None


def column_list(columns: ColumnList) -> list[str]:
    if columns is None:
        return []
    return (
        [str(columns)]
        if isinstance(columns, str) or not isinstance(columns, Iterable)
        else [str(column) for column in columns]
    )


def positive_numbers(option: str, given: float | Iterable[float]) -> list[float | None]:
    values = list(given) if isinstance(given, Iterable) else [given]
    if not values or not all(isinstance(v, Real) and 0 < float(v) < math.inf for v in values):
        raise InputError(f"--{option} must be a number above zero, or several, not {given!r}.")
    return [float(value) for value in values]


def whole_number(option: str, given: int | None, least: int) -> int | None:
    if given is not None and not (isinstance(given, Integral) and int(given) >= least):
        raise InputError(f"--{option} must be a whole number from {least} up, not {given!r}.")
    return given


def check_seed(seed: object) -> None:
    if not isinstance(seed, Integral):
        raise InputError(f"--seed must be a whole number, not {seed!r}.")
