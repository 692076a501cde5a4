import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks

from downslope.estimators import LinearRegression


@parametrize_with_checks([LinearRegression(), LinearRegression(alpha=1.0, fit_intercept=False)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(30, 4), (150_000, 3), (60_000, 12), (20, 50), (40, 300)])
@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, sparse.csc_matrix])
@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_agrees_with_scikit_learn(shape, form, alpha):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(3, 1, shape), rng.random(shape[0])
    y = x[:, :2] + rng.normal(size=(shape[0], 2))
    ours = LinearRegression(alpha=alpha).fit(form(x), y, weights)
    peer = (linear_model.Ridge(alpha) if alpha else linear_model.LinearRegression()).fit(
        x, y, weights
    )
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-9)
    np.testing.assert_allclose(ours.predict(form(x)), peer.predict(x), atol=1e-8)


@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_wide_sparse_columns(alpha):
    rng = np.random.default_rng(0)
    x = sparse.random_array((4000, 1100), density=0.01, rng=rng)
    y = x @ rng.normal(size=1100) + 5 + rng.normal(size=4000)
    ours, dense = (LinearRegression(alpha=alpha).fit(form, y) for form in (x, x.toarray()))
    np.testing.assert_allclose(ours.coef_, dense.coef_, atol=1e-7)
    assert ours.intercept_ == pytest.approx(dense.intercept_)


@pytest.mark.parametrize("twin_noise", [1.0, 1e-3])
def test_float32_is_as_right_as_its_input(twin_noise):
    rng = np.random.default_rng(0)
    x = rng.normal(1000, 1, (200_000, 10))
    x[:, 1] = x[:, 0] + twin_noise * rng.normal(size=len(x))
    x, y = x.astype(np.float32), (x.sum(axis=1) + rng.normal(size=len(x))).astype(np.float32)
    expected = linear_model.LinearRegression().fit(x.astype(float), y.astype(float)).coef_
    np.testing.assert_allclose(LinearRegression().fit(x, y).coef_, expected, rtol=2e-5)


def test_raw_powers_of_a_year(case):
    path, known = case("regress_cubic_year")
    year, y = np.loadtxt(path, delimiter=",", skiprows=1).T
    model = LinearRegression().fit(year[:, None] ** [1, 2, 3], y)
    np.testing.assert_allclose(
        [model.intercept_, *model.coef_], list(known["estimate"].values()), 1e-12
    )
