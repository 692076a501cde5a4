"""Write generated_houses.csv. Every value is made up by this script; no real sale is in it."""

from pathlib import Path

import numpy as np
import polars as pl

rng, rows = np.random.default_rng(2027), 400
size = rng.lognormal(7.3, 0.3, rows).round()
age = rng.integers(0, 100, rows)
city = rng.choice(3, rows, p=[0.45, 0.35, 0.2])
garden = rng.random(rows) < 0.6
worth = 60_000 + 130 * size - 450 * age + np.array([0, 42_000, -18_000])[city] + 11_000 * garden
houses = pl.DataFrame(
    {
        "id": np.arange(1001, 1001 + rows),
        "size": size.astype(int),
        "age": pl.Series(age).scatter(rng.choice(rows, 12, replace=False), None),
        "city": np.array(["Leeds", "York", "Hull"])[city],
        "garden": garden,
        "price": (worth * rng.lognormal(0, 0.06, rows)).round(-2).astype(int),
    }
)
houses.write_csv(Path(__file__).with_name("generated_houses.csv"))
