"""The learners behind scikit-learn's interface. Their `fit` only fits."""

from downslope.estimators.linear import LinearRegression

__all__ = ["LinearRegression"]
