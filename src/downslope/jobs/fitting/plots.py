"""The numbers behind a fit's plots, from a sample of the rows. They are never saved in a model."""

from statistics import NormalDist
from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.data.block import Block
from downslope.jobs.fitting.outcome import Outcome
from downslope.jobs.fitting.problem import Problem
from downslope.learn.design.matrix import Tile, tiles
from downslope.models.line import Line
from downslope.models.odds import Odds
from downslope.models.verdicts import Curve

_CURVES = 6
_GRID = 60
_CLASSES_DRAWN = 12


def plot_data(problem: Problem, outcome: Outcome, ranked_columns: list[str]) -> dict[str, Any]:
    block, encoding = outcome.drawn.block, problem.encoding
    places = {column.name: place for place, column in enumerate(encoding.numbers)}
    varied = [places[name] for name in ranked_columns if name in places]
    varied.sort(key=lambda place: not problem.census.numbers.between[place])
    assert block.rows is not None
    common = {"rows": block.rows + 1, "sampled": len(block) < problem.census.rows}
    if isinstance(outcome.rule, Line):
        return common | _for_numbers(problem, outcome, outcome.rule, varied[:_CURVES])
    return common | _for_classes(problem, outcome, outcome.rule, varied[:2])


def _for_numbers(
    problem: Problem, outcome: Outcome, line: Line, places: list[int]
) -> dict[str, Any]:
    block, log = outcome.drawn.block, problem.target.log
    own = [(t.times(line.coefficients), _leverage(t, outcome)) for t in tiles(line.design, block)]
    fitted, leverage = map(np.concatenate, zip(*own, strict=True))
    residuals = block.targets[:, 0] - fitted
    spread = (outcome.scores["residual_sd"] or 1.0) * np.sqrt(np.maximum(1 - leverage, 1e-9))
    standard = np.where(leverage < 1 - 1e-7, residuals * np.sqrt(block.precisions()) / spread, 0)
    fair = np.sort(standard[outcome.drawn.fair])  # The rows added for being worst would bend it.
    curves = []
    for place in places:
        grid = _grid(problem, place)
        centres = np.concatenate(
            list(map(line.linear, _typical(problem, {place: block.numbers[:, place]})))
        )
        band = 0.95 if line.covariance_root is not None else None
        drawn = line.predict(
            _typical(problem, {place: grid})[0], band, of_mean=True, of_average=True
        )
        points = np.exp(centres + residuals) if log else centres + residuals
        curves.append(_axis(problem, place, block, grid) | drawn | {"y": points})
    return {
        "actual": np.exp(block.targets[:, 0]) if log else block.targets[:, 0],
        "heldOut": outcome.drawn.held_out,
        "fitted": fitted,
        "standard": standard,
        "leverage": leverage if outcome.inverse_root is not None else None,
        "quantiles": [
            [NormalDist().inv_cdf((at + 0.5) / len(fair)) for at in range(len(fair))],
            fair,
        ],
        "curves": curves,
        "adjusted": len(problem.encoding.inputs) > 1,
    }


def _for_classes(
    problem: Problem, outcome: Outcome, odds: Odds, places: list[int]
) -> dict[str, Any]:
    block, found = outcome.drawn.block, dict[str, Any]()
    if places and problem.classes <= _CLASSES_DRAWN:
        grids = [_grid(problem, place) for place in places]
        columns = dict(zip(places, (mesh.ravel() for mesh in np.meshgrid(*grids)), strict=True))
        chances = np.vstack([odds.predict(tile)["p"] for tile in _typical(problem, columns)])
        axes = [
            _axis(problem, place, block, grid) for place, grid in zip(places, grids, strict=True)
        ]
        found["boundary"] = {"axes": axes, "chances": chances.T.round(4)}
    curves = outcome.curves[:_CLASSES_DRAWN]
    return found | {
        "actual": block.targets[:, 0].astype(int),
        "adjusted": len(problem.encoding.inputs) > len(places),
        "roc": list(map(_roc, curves)),
        "calibration": list(map(_calibration, curves)),
        "thresholds": _thresholds(curves[0], odds.threshold) if len(curves) == 1 else None,
    }


def _leverage(tile: Tile, outcome: Outcome) -> Floats:
    if outcome.inverse_root is None:
        return np.zeros(len(tile.block))
    lengths, line = tile.lengths(outcome.inverse_root), outcome.rule
    if isinstance(line, Line) and line.level_variances is not None and line.variance:
        lengths += tile.times(line.level_variances) / line.variance
    return np.minimum(lengths * tile.block.precisions(), 1.0)


def _grid(problem: Problem, place: int) -> Floats:
    column = problem.encoding.numbers[place]
    return np.linspace(column.low, column.high, _GRID)


def _axis(problem: Problem, place: int, block: Block, grid: Floats) -> dict[str, Any]:
    """An input's values and a grid over them, back in the user's units."""
    transform = problem.encoding.numbers[place].transform
    x, grid = (
        np.exp(v) - transform.shift if transform.log else v for v in (block.numbers[:, place], grid)
    )
    return {
        "name": transform.name,
        "date": problem.columns[transform.name].kind == "date",
        "x": x,
        "grid": grid,
    }


def _typical(problem: Problem, columns: dict[int, Floats]) -> list[Tile]:
    """Rows with these values, every other number at its mean and every category at its average."""
    encoding, rows = problem.encoding, len(next(iter(columns.values())))
    usual = encoding.filled(np.full((1, len(encoding.design.centre)), np.nan))
    numbers = np.repeat(usual, rows, axis=0)
    for place, values in columns.items():
        numbers[:, place] = values
    codes = np.tile(np.array([len(c.levels) for c in encoding.categories], np.int32), (rows, 1))
    design = encoding.design.with_unseen(np.zeros(encoding.design.size))[0]
    block = Block(numbers, np.empty((rows, 0)), codes)
    return [Tile(design, tile.block, np.array(tile.dense)) for tile in tiles(design, block)]


def _roc(curve: Curve) -> list[Floats]:
    rates = [
        np.r_[0, np.cumsum(w[::-1])] / (w.sum() or 1) for w in (curve.negative, curve.positive)
    ]
    kept = np.unique(np.searchsorted(rates[0] + rates[1], np.linspace(0, 2 - 1e-9, 500)))
    return [rate[np.minimum(kept, len(rate) - 1)].round(5) for rate in rates]


def _calibration(curve: Curve) -> list[Floats]:
    """In ten bins of chance: the mean chance, the share that came true, and the weight."""
    chances, weights = np.exp(-np.logaddexp(0, -curve.logits)), curve.positive + curve.negative
    bins = np.minimum((chances * 10).astype(int), 9)
    said, true, size = (
        np.bincount(bins, w, 10) for w in (chances * weights, curve.positive, weights)
    )
    return [said[size > 0] / size[size > 0], true[size > 0] / size[size > 0], size[size > 0]]


def _thresholds(curve: Curve, own: float) -> dict[str, Any]:
    """At each threshold, the weight of each class that falls below it."""
    values = np.unique(np.r_[np.arange(1, 100) / 100, own])
    below = np.searchsorted(curve.logits, np.log(values / (1 - values)))
    missed, cleared = (np.r_[0, np.cumsum(w)] for w in (curve.positive, curve.negative))
    return {
        "values": values,
        "missed": missed[below],
        "cleared": cleared[below],
        "totals": [cleared[-1], missed[-1]],
    }
