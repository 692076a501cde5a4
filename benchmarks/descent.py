"""Batch and stochastic descent."""

import numpy as np
from sklearn.linear_model import SGDRegressor

import downslope
from benchmarks.race import OURS, call, close, race
from downslope.estimators import LinearRegression


def descent():
    rng, rows = np.random.default_rng(0), 10**6
    x = rng.normal(size=(rows, 20))
    y = x @ rng.normal(size=20) + 3 + rng.normal(size=rows)
    table = {"a": x[:, 0].copy(), "b": x[:, 1].copy(), "y": y}
    ones = np.column_stack([np.ones(rows), x[:, :2]])

    def plain_loop():
        theta = np.zeros(3)
        for _ in range(1500):
            theta = theta - 0.01 * (ones.T @ (ones @ theta - y)) / rows
        return theta

    ours = call(lambda: downslope.descend(table, "y", rate=0.01, steps=1500, scale=False).theta)
    laps = {OURS: ours, "NumPy loop": call(plain_loop)}
    yield race("1,500 batch steps, 1,000,000 × 2", 100, laps, close(1e-9))

    # One epoch is the least that SGDRegressor can do, and enough here.
    models = {
        OURS: LinearRegression(solver="sgd"),
        "SGDRegressor": SGDRegressor(max_iter=1, tol=None),
    }
    laps = {
        n: call(lambda m=m: m.fit(x, y), lambda fit: fit.score(x, y)) for n, m in models.items()
    }
    best = LinearRegression().fit(x, y).score(x, y)
    yield race(
        "SGD to within 0.001 of R², 1,000,000 × 20", 2, laps, lambda *r2: best - min(r2) < 0.001
    )
