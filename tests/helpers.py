import numpy as np


def by_term(model, column="estimate"):
    return dict(zip(model.coefficients["term"], model.coefficients[column], strict=True))


def notes(model, code):
    return [note for note in model.notes if note.code == code]


def assert_same_fit(model, twin, rtol=1e-9):
    assert model.rows_used == twin.rows_used
    assert model.coefficients["term"].to_list() == twin.coefficients["term"].to_list()
    for column in ("estimate", "std_error"):
        np.testing.assert_allclose(model.coefficients[column], twin.coefficients[column], rtol=rtol)


def statsmodels_names(names):
    def ours(name):
        name = name.replace("Intercept", "intercept").replace("[T.True]", "")
        return name.replace("[T.", "[")

    return list(map(ours, names))
