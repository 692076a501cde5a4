"""Whole processes, from a file on disk to the answer."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.race import OURS, call, close, command, race

GLUM = """
import json, sys, polars as pl
from glum import GeneralizedLinearRegressor
table = pl.read_csv(sys.argv[1], schema_overrides=dict.fromkeys(["city", "kind"], pl.Categorical))
fit = GeneralizedLinearRegressor(alpha=0, drop_first=True).fit(table.drop("y"), table["y"])
print(json.dumps(fit.coef_[:11].tolist()))
"""
STATSMODELS = """
import json, sys, pandas as pd, statsmodels.api as sm
table = pd.read_csv(sys.argv[1])
fit = sm.OLS(table.y, sm.add_constant(table.drop(columns="y"))).fit()
fit.summary()
print(json.dumps(fit.params.tolist()[1:]))
"""


def files():
    with tempfile.TemporaryDirectory() as folder:
        small, large, german = (
            Path(folder, name) for name in ("small.csv", "large.csv", "german.csv")
        )
        call(lambda: large.exists() or _write(small, large, german))()
        peer = {"pandas + statsmodels": command("-c", STATSMODELS, small, runs=7)}
        yield race("47-row CSV", 3, {OURS: _fit(small, 2, runs=7)} | peer, close(1e-9))
        title = f"{large.stat().st_size / 1e6:.0f} MB CSV, 5,000,000 × 14, two categories"
        yield race(
            title,
            3,
            {OURS: _fit(large, 11), "Polars + glum": command("-c", GLUM, large)},
            close(1e-7),
        )
        twins = {OURS: _fit(german, 11), "the clean twin": _fit(large, 11)}
        yield race(
            "The same with semicolons and decimal commas", round(1 / 1.5, 2), twins, close(1e-12)
        )


def _fit(path, slopes, runs=4):
    def answer(result):
        return [term["estimate"] for term in result["coefficients"][1 : 1 + slopes]]

    return command("-m", "downslope", "fit", path, "y", "--json", answer=answer, runs=runs)


def _write(small, large, german):
    rng, rows = np.random.default_rng(0), 5_000_000
    table = pl.DataFrame(
        {f"x{n}": (rng.normal(size=rows) * 10 ** (n % 4)).round(4) for n in range(11)}
    )
    city = rng.integers(50, size=rows)
    table = table.with_columns(
        city=pl.Series([f"city{n}" for n in range(50)]).gather(city),
        kind=pl.Series(list("abcdefgh")).gather(rng.integers(8, size=rows)),
        y=(table.sum_horizontal() + 9 * city + rng.normal(0, 500, rows)).round(4),
    )
    table[:47].select("x1", "x3", "y").write_csv(small)
    table.write_csv(german, separator=";", decimal_comma=True)
    table.write_csv(large)
