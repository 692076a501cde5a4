"""What fitting gives, whichever the task, and the words for how it was done."""

from dataclasses import dataclass
from typing import Any

from downslope.jobs.coefficients import Estimates
from downslope.jobs.problem import Problem
from downslope.models.line import Line
from downslope.notes import Note, counted, figure


@dataclass(frozen=True)
class Outcome:
    task: str
    method: str
    estimates: Estimates
    rule: Line
    scores: dict[str, Any]
    notes: list[Note]


def errors_named(problem: Problem) -> str:
    if problem.groups:
        return (
            f" with errors clustered by {problem.roles.groups} ({counted(problem.groups, 'group')})"
        )
    return " with robust errors" if problem.options.errors == "robust" else ""


def penalty_named(penalty: float, chosen: bool) -> str:
    return f" (penalty {figure(penalty, 3)}{', cross-validated' if chosen else ''})"
