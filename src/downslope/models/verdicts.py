"""A classifier's record as mergeable sums, the same for held-out folds and for new files."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.data.places import total
from downslope.learn.logistic.likelihood import probabilities
from downslope.models.odds import chosen

_EXACT_POINTS = 20_000
# Past that many points, logits are squeezed to within _REACH and rounded to one part in _GRID.
_REACH, _GRID = 5, 1000


@dataclass(frozen=True)
class Curve:
    """At each logit of one class against the rest, in rising order, the weight of each kind."""

    logits: Floats
    positive: Floats
    negative: Floats

    @staticmethod
    def of(logits: Floats, positive: Floats, negative: Floats) -> Curve:
        if len(logits) <= _EXACT_POINTS:
            points, places = np.unique(logits, return_inverse=True)
        else:
            steps = np.rint(logits / (1 + np.abs(logits) / _REACH) * _GRID)
            steps = np.clip(steps, 1 - _REACH * _GRID, _REACH * _GRID - 1).astype(np.intp)
            places, squeezed = steps - steps.min(), np.arange(steps.min(), steps.max() + 1) / _GRID
            points = squeezed / (1 - np.abs(squeezed) / _REACH)
        positive, negative = (np.bincount(places, w, len(points)) for w in (positive, negative))
        used = positive + negative > 0
        return Curve(points[used], positive[used], negative[used])

    def __add__(self, other: Curve) -> Curve:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Curve.of(*map(np.concatenate, pairs))

    @property
    def auc(self) -> float | None:
        pairs = self.positive.sum() * self.negative.sum()
        below = np.cumsum(self.negative) - self.negative / 2
        return float(self.positive @ below / pairs) if pairs else None


@dataclass(frozen=True)
class Verdicts:
    confusion: Floats  # Actual x predicted.
    losses: (
        Floats  # The model's log-loss, the baseline's, and the weight that the baseline got right.
    )
    curves: tuple[Curve, ...]

    @staticmethod
    def of(
        labels: Floats, logits: Floats, baseline: Floats, threshold: float, weights: Floats | None
    ) -> Verdicts:
        """`baseline` is the classes' shares among the rows that the model was fitted to."""
        actual, chances = labels.astype(np.intp), probabilities(logits)
        weights, count = np.ones(len(actual)) if weights is None else weights, chances.shape[1]
        cells = np.bincount(actual * count + chosen(chances, threshold), weights, count * count)
        confusion = cells.reshape(count, count).astype(np.float64)
        sizes = confusion.sum(axis=1)
        loss = -np.log(chances[np.arange(len(actual)), actual] + 1e-300) @ weights
        losses = np.array([loss, -np.log(baseline) @ sizes, sizes[baseline.argmax()]])
        curves = []
        for one in [1] if count == 2 else range(count):
            own = weights * (actual == one)
            against = logits[:, 0] if count == 2 else _logit(chances[:, one])
            curves.append(Curve.of(against, own, weights - own))
        return Verdicts(confusion, losses, tuple(curves))

    def __add__(self, other: Verdicts) -> Verdicts:
        return Verdicts(*total([tuple(vars(self).values()), tuple(vars(other).values())]))

    def scores(self) -> dict[str, Any]:
        """With more than two classes, AUC, precision and recall are means over the classes."""
        weight, right = self.confusion.sum(), self.confusion.diagonal()
        judged = slice(int(len(right) == 2), None)

        def mean_share(totals: Floats) -> float | None:
            known = totals[judged] > 0
            return (
                float((right[judged][known] / totals[judged][known]).mean())
                if known.any()
                else None
            )

        areas = [area for curve in self.curves if (area := curve.auc) is not None]
        loss, baseline_loss, baseline_right = (self.losses / weight).tolist()
        whole = (self.confusion % 1 == 0).all()
        return {
            "log_loss": loss,
            "accuracy": float(right.sum() / weight),
            "auc": sum(areas) / len(areas) if areas else None,
            "precision": mean_share(self.confusion.sum(axis=0)),
            "recall": mean_share(self.confusion.sum(axis=1)),
            "confusion": (self.confusion.astype(int) if whole else self.confusion).tolist(),
            "baseline": {"log_loss": baseline_loss, "accuracy": baseline_right, "auc": 0.5},
        }


def _logit(chances: Floats) -> Floats:
    return np.log(chances + 1e-300) - np.log1p(1e-16 - np.minimum(chances, 1 - 1e-16))
