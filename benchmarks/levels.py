"""A regression with a category of 100,000 levels. An answer is the slopes and their errors."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyfixest

import downslope
from benchmarks.race import OURS, call_here, close, command, race

FORMULA = "y ~ x0 + x1 + x2 + x3 + x4 | customer"
SCRIPT = f"""
import json, sys, polars as pl, pyfixest
table = pl.read_csv(sys.argv[1], schema_overrides={{"customer": pl.Categorical}}).to_pandas()
fit = pyfixest.feols("{FORMULA}", table, vcov="iid")
print(json.dumps([fit.coef().tolist(), fit.se().tolist()]))
"""


def levels():
    table = _table(5_000_000)
    frame = table.to_pandas().astype({"customer": "category"})

    def ours(terms):
        return [[term[figure] for term in terms[1:6]] for figure in ("estimate", "std_error")]

    def agrees(first, second):
        return all(map(close(1e-7), first, second))

    with tempfile.TemporaryDirectory() as folder:
        table.write_csv(path := Path(folder, "t.csv"))
        laps = {
            OURS: command(
                "-m",
                "downslope",
                "fit",
                path,
                "y",
                "--json",
                answer=lambda r: ours(r["coefficients"]),
                runs=2,
            ),
            "Polars + pyfixest": command("-c", SCRIPT, path, runs=2),
        }
        yield race("5,000,000 × 6, CSV, whole process", 2, laps, agrees)
    for title, options, vcov in [
        ("classical", {}, "iid"),
        ("clustered", {"groups": "customer"}, {"CRV1": "customer"}),
    ]:
        using = [name for name in table.columns if name != "y"]
        laps = {
            OURS: call_here(
                lambda o=options, u=using: downslope.fit(frame, "y", using=u, **o),
                lambda model: ours(model.coefficients[:6].to_dicts()),
            ),
            "pyfixest": call_here(
                lambda v=vcov: pyfixest.feols(FORMULA, frame, vcov=v),
                lambda fit: [fit.coef().tolist(), fit.se().tolist()],
            ),
        }
        yield race(f"The same in pandas, {title} errors", 2, laps, agrees)


def _table(rows):
    rng = np.random.default_rng(0)
    customer, effects = rng.integers(100_000, size=rows), rng.normal(size=100_000)
    x = (rng.normal(size=(rows, 5)) + effects[customer, None]).round(4)
    y = x @ [1, 2, 3, 4, 5] + 3 * effects[customer] + rng.normal(size=rows)
    table = pl.DataFrame(x, [f"x{n}" for n in range(5)])
    return table.with_columns(customer="c" + pl.Series(customer).cast(pl.String), y=y.round(4))
