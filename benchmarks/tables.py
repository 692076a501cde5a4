"""Generated tables too large to make in one piece."""

import numpy as np
import polars as pl

NUMBERS = [f"x{n}" for n in range(8)]
_PIECE = 500_000


def write_sales(path, rows):
    """Eight numbers in 12 planted groups, a category, a number `y` and a class `dear`."""
    centres = 3 * np.random.default_rng(0).normal(size=(12, len(NUMBERS)))

    def piece(rng):
        x = centres[rng.integers(12, size=_PIECE)] + rng.normal(size=(_PIECE, len(NUMBERS)))
        city = rng.integers(20, size=_PIECE)
        y = x.sum(axis=1) + city / 4 + rng.normal(0, 3, _PIECE)
        cities = pl.Series([f"city{n}" for n in range(20)]).gather(city)
        return pl.DataFrame(x.round(4), NUMBERS).with_columns(city=cities, y=y.round(4), dear=y > 2)

    _write(path, rows, piece)


def write_texts(path, rows):
    """Texts of six words, from ten topics."""
    words = pl.Series([f"w{n}" for n in range(3000)])

    def piece(rng):
        topics = 300 * rng.integers(10, size=_PIECE)
        drawn = [
            words.gather(topics + rng.integers(300, size=_PIECE)).alias(str(n)) for n in range(6)
        ]
        return pl.DataFrame(drawn).select(text=pl.concat_str(pl.all(), separator=" "))

    _write(path, rows, piece)


def _write(path, rows, piece):
    pieces = (piece(np.random.default_rng(1 + number)) for number in range(rows // _PIECE))
    if path.suffix == ".parquet":
        pl.concat(pieces).write_parquet(path)
        return
    with path.open("wb") as file:
        for number, table in enumerate(pieces):
            table.write_csv(file, include_header=not number)
