"""`downslope.minimize` and `downslope.cost`: descent on any function."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from downslope.arrays import Floats
from downslope.errors import InputError
from downslope.jobs.options import positive_numbers, whole_number
from downslope.models.descent import Descent, Run
from downslope.notes import counted, figure
from downslope.solve.descent import AdaptiveRate, Trace, descend

_PATIENCE = 20_000
_GRID = 61


def cost(theta: ArrayLike, X: ArrayLike, y: ArrayLike) -> float:  # noqa: N803
    """J(θ) = Σ(Xθ - y)² / 2m. `X` has a column for each parameter, so ones for an intercept."""
    theta, y = _numbers("theta", theta).ravel(), _numbers("y", y).ravel()
    rows = _numbers("X", X)
    rows = rows[:, None] if rows.ndim == 1 else rows
    if rows.shape != (len(y), len(theta)) or not len(y):
        raise InputError(
            f"X must have a row for each y and a column for each theta, {(len(y), len(theta))}, "
            f"but its shape is {rows.shape}. An intercept needs a column of ones."
        )
    with np.errstate(over="ignore"):
        return float(np.square(rows @ theta - y).sum()) / (2 * len(y))


def minimize(
    cost: Callable[[Floats], float],
    start: ArrayLike,
    gradient: Callable[[Floats], ArrayLike] | None = None,
    rate: float | Sequence[float] | None = None,
    steps: int | None = None,
) -> Descent:
    """Descend `cost`, a function of an array θ, from `start` or from each row of `start`.

    Without `gradient`, central differences are used. `rate` and `steps` are as in `descend`.
    """
    starts, function = np.atleast_2d(_numbers("start", start)), _Function(cost, gradient)
    if starts.ndim > 2 or not starts.size:
        raise InputError("start must be one point, or a list of points.")
    rates = [None] if rate is None else positive_numbers("rate", rate)
    steps = whole_number("steps", steps, 0)
    runs = [_run(function, point, own, steps) for point in starts for own in rates]
    terms = [f"θ{place}" for place in range(starts.shape[1])]
    title = f"Gradient descent on a function of {counted(len(terms), 'parameter')}"
    result = Descent(title, terms, runs, None, landscape=partial(_landscape, function, runs))
    return replace(
        result, max_rate=function.max_rate(starts[0] if result.theta is None else result.theta)
    )


@dataclass(frozen=True)
class _Function:
    cost: Callable[[Floats], Any]
    gradient: Callable[[Floats], Any] | None

    def value(self, point: Floats) -> float:
        """NaN outside the function's domain."""
        try:
            with np.errstate(all="ignore"):
                found = np.asarray(self.cost(point.copy()), dtype=np.float64)
        except ArithmeticError:
            return math.nan
        except ValueError as error:
            if "domain" in str(error) or "expected a" in str(error):  # As `math.log(-1)` raises.
                return math.nan
            raise
        if found.size != 1:
            raise InputError(f"cost must return one number, not an array of shape {found.shape}.")
        return float(found.item())

    def evaluate(self, point: Floats) -> tuple[float, Floats]:
        value = self.value(point)
        if not math.isfinite(value):
            return math.nan, np.zeros(len(point))
        if self.gradient is None:
            return value, np.array([self._slope(point, at, value) for at in range(len(point))])
        slope = np.asarray(self.gradient(point.copy()), dtype=np.float64).ravel()
        if slope.shape != point.shape:
            raise InputError(
                f"gradient must return {counted(len(point), 'number')}, not {len(slope)}."
            )
        return value, slope

    def _slope(self, point: Floats, at: int, value: float) -> float:
        """A central difference, widened until it stands clear of the rounding of the cost."""
        nudge = 6e-6 * max(abs(point[at]), 0.01) * (np.arange(len(point)) == at)
        for _ in range(8):
            ahead, behind = self.value(point + nudge), self.value(point - nudge)
            slope = (ahead - behind) / (2 * nudge[at])
            if not max(abs(ahead - value), abs(behind - value)) < 1e-11 * abs(value):
                break
            nudge *= 10
        return float(slope)

    def max_rate(self, point: Floats) -> float | None:
        """2 over the greatest curvature there, found by power iteration."""
        direction, bend = np.cos(np.arange(len(point)) + 1.0), 0.0
        nudge = 1e-4 * max(float(np.abs(point).max()), 0.01)
        for _ in range(50):
            direction = direction / (np.linalg.norm(direction) or 1)
            ahead, behind = (self.evaluate(point + sign * nudge * direction)[1] for sign in (1, -1))
            before, bend = bend, float(direction @ (ahead - behind)) / (2 * nudge)
            direction = ahead - behind
            if not abs(bend - before) > 1e-7 * abs(bend):
                break
        return 2 / bend if bend > 0 else None


def _run(function: _Function, start: Floats, rate: float | None, steps: int | None) -> Run:
    value, slope = function.evaluate(start)
    if not np.isfinite([value, *slope]).all():
        raise InputError(f"The cost or its gradient is not finite at the start, {start.tolist()}.")
    steepest, last = [float(np.linalg.norm(slope))], [start, slope, math.inf]

    def arrived(point: Floats, cost: float, gradient: Floats) -> bool:
        """The gradient has all but gone, and at its present curvature so has the way left."""
        size, moved = float(np.linalg.norm(gradient)), float(np.linalg.norm(point - last[0]))
        change = float(np.linalg.norm(gradient - last[1]))
        left = size * moved / change if change else math.inf if size else 0.0
        last[:2], steepest[0] = (point, gradient), max(steepest[0], size)
        near = left <= 1e-9 * max(float(np.linalg.norm(point)), 1e-3)
        unmeasurable = size * left <= 1e-17 * abs(cost) and size <= 1e-4 * steepest[0]
        return not size or unmeasurable or (near and size <= 1e-7 * steepest[0])

    own: float | AdaptiveRate = rate or AdaptiveRate(
        function.evaluate, 0.01 * max(float(np.linalg.norm(start)), 1.0) / (steepest[0] or 1.0), 1.5
    )
    evaluate = own.evaluate if isinstance(own, AdaptiveRate) else function.evaluate
    trace = descend(
        evaluate,
        start,
        own,
        _PATIENCE if steps is None else steps,
        arrived if steps is None else None,
    )
    if steps and trace.stopped == "steps":
        ends = [arrived(point, *function.evaluate(point)) for point in trace.path[-2:]]
        rising = trace.costs[-1] > trace.costs[0]
        trace = replace(
            trace, stopped="converged" if ends[-1] else "diverged" if rising else "steps"
        )
    return Run(rate, trace.path, trace.costs, trace.stopped, _explained(function, trace, rate))


def _explained(function: _Function, trace: Trace, rate: float | None) -> str:
    steps = counted(len(trace.path) - 1, "step")
    if trace.stopped == "converged":
        return f"Converged in {steps}, to a point where the gradient is zero."
    if trace.stopped == "diverged" and trace.costs[-1] < trace.costs[0]:
        return "Diverging: the cost falls until it is no longer finite, so there may be no minimum."
    limit = function.max_rate(trace.path[0 if trace.stopped == "diverged" else -1])
    advice = (
        f" The largest rate that converges near here is {figure(limit)}." if limit and rate else ""
    )
    if trace.stopped == "diverged":
        return f"Diverging: each step jumps clean over the minimum.{advice}"
    verdict = (
        "Not there yet"
        if not rate
        else "Overshooting"
        if limit and rate > limit / 2
        else "Too slow"
    )
    return f"{verdict}: still moving after {steps}.{advice}"


def _landscape(function: _Function, runs: list[Run]) -> dict[str, Any]:
    """The function on a grid around the paths. Empty for more than two parameters."""
    points = np.vstack([run.path[:3] if run.theta is None else run.path for run in runs])
    if points.shape[1] > 2:
        return {}
    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.3 * np.maximum(high - low, 0.3 * (high - low).max() or 1.0)
    axes = np.linspace(low - margin, high + margin, _GRID).T
    grid = np.stack(np.meshgrid(*axes), axis=-1)
    return {"kind": "function", "axes": axes, "grid": np.apply_along_axis(function.value, -1, grid)}


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        numbers = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} must not hold NaN or infinity.")
    return numbers
