"""`downslope.fit`."""

from typing import Any, Literal, Unpack

from downslope.data.pool import thread_limit
from downslope.jobs.coefficients import tabulate
from downslope.jobs.options import ColumnList, Options, column_list
from downslope.jobs.problem import Problem, prepare
from downslope.jobs.regression import regress
from downslope.models.model import Model
from downslope.models.predictor import Predictor
from downslope.notes import Note, counted
from downslope.report.plain import plain
from downslope.tables import limits
from downslope.tables.options import Reading, ReadingOptions


def fit(
    data: Any,
    target: str,
    *,
    using: ColumnList = None,
    ignore: ColumnList = None,
    categorical: ColumnList = None,
    numeric: ColumnList = None,
    log: ColumnList = None,
    degree: int = 1,
    interact: ColumnList = None,
    intercept: bool = True,
    weights: str | None = None,
    counts: str | None = None,
    missing: Literal["fill", "drop"] = "fill",
    errors: Literal["classical", "robust"] = "classical",
    groups: str | None = None,
    penalty: float | Literal["auto"] = 0,
    seed: int = 0,
    threads: int | None = None,
    **reading: Unpack[ReadingOptions],
) -> Model:
    """Fit `target` from the other columns of `data`: a path, a glob, a list of paths or a frame.

    Args:
        using: The only input columns. They are never set aside as identifiers.
        ignore: Columns to leave out.
        categorical: Columns to read as labels, even if they hold numbers.
        numeric: Columns to read as numbers; any other cell in them is a gap.
        log: Columns to replace by their natural logarithm. The target may be one.
        degree: The highest power of each number column.
        interact: Products of columns, each as "a:b".
        weights: A column of precisions: a row of weight 2 has half the variance.
        counts: A column of frequencies: a row of count 2 stands for two rows.
        missing: Whether a gap in an input is filled or drops its row.
        errors: "robust" allows for unequal variance.
        groups: A column to cluster the errors by. Folds keep each group whole.
        penalty: The ridge strength, or "auto" to choose it by cross-validation.
        seed: Decides the folds and any samples.
        reading: Options that settle an ambiguous file, such as `decimal` and `dates`.

    Raises:
        InputError: For a mistake in the data or the options.
    """
    options = Options(
        target=str(target),
        using=None if using is None else column_list(using),
        ignore=column_list(ignore),
        categorical=column_list(categorical),
        numeric=column_list(numeric),
        log=column_list(log),
        interact=column_list(interact),
        degree=degree,
        intercept=intercept,
        weights=weights,
        counts=counts,
        groups=groups,
        missing=missing,
        errors=errors,
        penalty=penalty,
        seed=seed,
    )
    with thread_limit(threads):
        return _fitted(prepare(data, options, Reading(**reading)))


def _fitted(problem: Problem) -> Model:
    options, terms, notes = problem.options, problem.encoding.term_count, []
    penalty = None if options.penalty == "auto" else float(options.penalty)
    if penalty == 0 and terms > min(problem.census.observations, limits.TERMS):
        penalty = None
        message = (
            f"{terms:,} terms are too many for {counted(problem.census.rows, 'row')} without ridge."
        )
        notes.append(Note("more_terms_than_rows", [], message))
    if penalty != 0:
        problem = problem.penalised()
    outcome = regress(problem, penalty)
    coefficients, ranking, redundant = tabulate(problem.encoding, outcome.estimates)
    roles = problem.roles
    return Model(
        task=outcome.task,
        method=outcome.method,
        rows_read=problem.rows_read,
        rows_used=problem.census.rows,
        coefficients=coefficients,
        scores=plain(outcome.scores),
        notes=[*notes, *problem.notes, *redundant, *outcome.notes],
        ranking=ranking,
        predictor=Predictor(
            problem.target,
            problem.encoding,
            outcome.rule,
            problem.columns,
            roles.weights,
            roles.counts,
        ),
        inputs=problem.paths,
    )
