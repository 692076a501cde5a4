"""Reaching a fit's coefficients by descent, when `solver` asks for that."""

import numpy as np

from downslope.arrays import Floats
from downslope.jobs.problem import Problem
from downslope.learn.descending import fit_by_descent
from downslope.learn.likelihood import Likelihood
from downslope.learn.linear import summed
from downslope.learn.surfaces import Surface


def wants_descent(problem: Problem) -> bool:
    return problem.options.solver in ("descent", "sgd")


def descended(problem: Problem, surface: Surface, exact: Floats) -> tuple[Floats, str]:
    """The coefficients, and the words to add to the method."""
    options = problem.options
    coefficients, how = fit_by_descent(surface, exact, options.solver == "sgd", options.seed)
    return coefficients, f" ({how})"


def logistic_surface(likelihood: Likelihood) -> Surface:
    gram = summed(likelihood.matrix, np.zeros(1), by_fold=False).gram().high
    stiffness = likelihood.penalty * likelihood.spreads**2
    return Surface.of(likelihood.matrix, gram, 0.0, stiffness, likelihood)
