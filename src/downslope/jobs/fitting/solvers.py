"""Reaching a fit's coefficients by descent, when `solver` asks for that."""

import numpy as np

from downslope.arrays import Floats
from downslope.jobs.fitting.problem import Problem
from downslope.learn.descent.descending import fit_by_descent
from downslope.learn.descent.surfaces import Surface
from downslope.learn.linear.least_squares import summed
from downslope.learn.logistic.likelihood import Likelihood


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
