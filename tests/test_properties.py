"""What must not change a fit."""

import numpy as np
import polars as pl
import pytest
from helpers import assert_same_fit
from hypothesis import given
from hypothesis import strategies as st

import downslope

seeds = st.integers(0, 10**6)


def table_from(seed, rows=60):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    kind = rng.integers(3, size=rows)
    y = a - b**2 + kind + rng.normal(size=rows)
    b[rng.integers(rows, size=3)] = np.nan
    return pl.DataFrame({"a": a, "b": b, "kind": np.array(list("pqr"))[kind], "y": y})


def predictions(table, **options):
    return downslope.fit(table, "y", **options).predict(table)["prediction"]


@given(seeds, st.integers(-30, 30), st.integers(0, 10**5), st.sampled_from([0, 3, "auto"]))
def test_units_and_origins(seed, power, origin, penalty):
    table, options = table_from(seed), {"degree": 3, "interact": "a:kind", "penalty": penalty}
    moved = table.with_columns((pl.col("a") + origin) * 10.0**power)
    np.testing.assert_allclose(
        predictions(moved, **options), predictions(table, **options), atol=1e-7
    )


@given(seeds, st.permutations(["a", "b", "kind", "y"]))
def test_column_and_row_order(seed, order):
    table, rows = table_from(seed), np.random.default_rng(seed).permutation(60)
    np.testing.assert_allclose(
        predictions(table[rows].select(order)), predictions(table)[rows], atol=1e-10
    )


@pytest.mark.parametrize("options", [{}, {"errors": "robust", "degree": 2}, {"groups": "kind"}])
def test_blocks_threads_and_sources(tmp_path, request, options):
    table = table_from(0, 3000)
    table.write_csv(tmp_path / "t.csv"), table.write_parquet(tmp_path / "t.parquet")
    whole = downslope.fit(table, "y", **options)
    request.getfixturevalue("small_chunks")
    for data in (
        tmp_path / "t.csv",
        tmp_path / "t.parquet",
        table.lazy(),
        table.to_pandas(),
        table.to_arrow(),
    ):
        one, many = (downslope.fit(data, "y", threads=n, **options) for n in (1, 3))
        assert_same_fit(one, whole)
        assert one.as_dict() == many.as_dict()
        assert one.scores["held_out"]["mae"] == pytest.approx(
            whole.scores["held_out"]["mae"], 1e-12
        )
        np.testing.assert_allclose(
            one.predict(data)["prediction"], whole.predict(table)["prediction"]
        )


@pytest.mark.parametrize("options", [{"degree": 2}, {"penalty": "auto", "interact": "b:kind"}])
def test_saving(tmp_path, options):
    table = table_from(1)
    model = downslope.fit(table, "y", **options)
    model.save(tmp_path / "m.json")
    loaded = downslope.load(tmp_path / "m.json")
    assert loaded.as_dict() == model.as_dict()
    assert loaded.coefficients.equals(model.coefficients)
    np.testing.assert_allclose(
        loaded.predict(table, 0.8).drop("flags"),
        model.predict(table, 0.8).drop("flags"),
        rtol=1e-13,
    )
