"""`tune` on the Ames houses, beside a grid search over the same candidates."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import skew
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline

import downslope
from benchmarks.race import OURS, call, close, race

AMES = Path(__file__).parents[2] / "shared" / "data" / "housing" / "ames.csv"


class Prepared(TransformerMixin, BaseEstimator):
    """Logs, clips, powers and scales the first `numbers` columns, and leaves the dummies."""

    def __init__(self, numbers=0, logs=False, clip=False, degree=1):
        self.numbers, self.logs, self.clip, self.degree = numbers, logs, clip, degree

    def fit(self, x, y=None):
        own = x[:, : self.numbers]
        self.ends_ = np.quantile(own, [0.005, 0.995], axis=0)
        self.skewed_ = (skew(own) > 1) & self.logs
        self.centre_, self.scale_ = self._bent(x).mean(axis=0), self._bent(x).std(axis=0) + 1e-9
        return self

    def transform(self, x):
        scaled = (self._bent(x) - self.centre_) / self.scale_
        return np.hstack([*(scaled**n for n in range(1, self.degree + 1)), x[:, self.numbers :]])

    def _bent(self, x):
        own = np.clip(x[:, : self.numbers], *self.ends_) if self.clip else x[:, : self.numbers]
        return np.where(self.skewed_, np.log1p(own), own)


def tuning():
    if not AMES.exists():
        print(f"| Ames | | | | skipped: there is no {AMES.name} in ../shared/data/housing |")
        return
    ours = call(lambda: downslope.fit(AMES, "SalePrice", tune=True).tuning.to_dicts())()
    table = pd.read_csv(AMES, keep_default_na=False, na_values=[""], dtype={"MS SubClass": str})
    y, table = table.pop("SalePrice"), table.drop(columns=["Order", "PID"])
    numbers = table.select_dtypes("number")
    x = pd.get_dummies(table.fillna(numbers.mean()), dtype=float).to_numpy()
    grid = [
        {
            "prepare__logs": ["log inputs" in row["model"]],
            "prepare__clip": ["clipped" in row["model"]],
            "prepare__degree": [1 if row["model"].startswith("line") else int(row["model"][7])],
            "ridge__func": [np.log if "log target" in row["model"] else np.positive],
            "ridge__inverse_func": [np.exp if "log target" in row["model"] else np.positive],
            "ridge__regressor__alpha": np.logspace(3, -8, 23) * len(y),
        }
        for row in ours.answer
    ]
    ridge = TransformedTargetRegressor(Ridge(), check_inverse=False)
    steps = Pipeline([("prepare", Prepared(numbers.shape[1])), ("ridge", ridge)])
    folds = KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(steps, grid, cv=folds, scoring="neg_mean_squared_error", n_jobs=-1)
    best = min(row["rmse"] for row in ours.answer)
    ours.answer = best
    laps = {
        OURS: lambda: ours,
        "GridSearchCV": call(lambda: (-search.fit(x, y).best_score_) ** 0.5),
    }
    yield race(f"Ames, {len(grid)} models × 23 penalties", 2, laps, close(0.08))
