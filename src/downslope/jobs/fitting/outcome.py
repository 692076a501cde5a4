"""What fitting gives, whichever the task, and the words for how it was done."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from downslope.arrays import Floats
from downslope.jobs.fitting.coefficients import Estimates
from downslope.jobs.fitting.drawn import Drawn
from downslope.jobs.fitting.problem import Problem
from downslope.learn.design.matrix import Tile
from downslope.models.line import Line
from downslope.models.odds import Odds
from downslope.models.verdicts import Curve
from downslope.notes import Note, counted, figure

# For a tile, what was predicted without each row's fold: logits, or numbers in the user's units.
HeldOut: TypeAlias = Callable[[Tile], Floats]


@dataclass(frozen=True)
class Outcome:
    method: str
    estimates: Estimates
    rule: Line | Odds
    scores: dict[str, Any]
    notes: list[Note]
    drawn: Drawn
    inverse_root: Floats | None = None  # Of least squares' (XᵀWX)⁻¹, which gives leverages.
    curves: tuple[Curve, ...] = ()  # Of the held-out predictions of classes.


def errors_named(problem: Problem) -> str:
    if problem.groups:
        groups = counted(problem.groups, "group")
        return f" with errors clustered by {problem.roles.groups} ({groups})"
    return " with robust errors" if problem.options.errors == "robust" else ""


def penalty_named(problem: Problem, penalty: float) -> str:
    chosen = penalty != problem.options.penalty
    return f" (penalty {figure(penalty, 3)}{', cross-validated' if chosen else ''})"
