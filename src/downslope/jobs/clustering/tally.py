"""The last pass: every row's cluster, and what is counted along the way."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.data.dataset import Data
from downslope.data.places import total
from downslope.jobs.clustering.cloud import Placed
from downslope.jobs.clustering.reading import Rows
from downslope.learn.kmeans.points import nearest
from downslope.solve.agreement import adjusted_rand, normalised_information
from downslope.tables.table import unpacked

_EXAMPLES = 3


@dataclass(frozen=True)
class Tally:
    counts: Indices
    weights: Floats
    inertia: float
    typical: list[tuple[int, float, int, str]]  # Cluster, square, row and name, in that order.
    crossed: Counter[tuple[int, str]]  # Rows in each cluster and known group.

    def __add__(self, other: "Tally") -> "Tally":
        runs = groupby(sorted(self.typical + other.typical), lambda row: row[0])
        return Tally(
            self.counts + other.counts,
            self.weights + other.weights,
            self.inertia + other.inertia,
            [row for _, run in runs for row in islice(run, _EXAMPLES)],
            self.crossed + other.crossed,
        )

    def examples(self) -> list[list[str]]:
        """The rows nearest to each centre."""
        names: list[list[str]] = [[] for _ in self.counts]
        for cluster, _, _, name in sorted(self.typical):
            names[cluster].append(name)
        return names

    def agreement(self) -> dict[str, Any]:
        groups = sorted({group for _, group in self.crossed})
        places = {group: place for place, group in enumerate(groups)}
        table = np.zeros((len(self.counts), len(groups)))
        for (cluster, group), count in self.crossed.items():
            table[cluster, places[group]] = count
        return {
            "nmi": normalised_information(table),
            "adjusted_rand": adjusted_rand(table),
            "purity": float(table.max(axis=1).sum() / table.sum()),
            "matches": [
                {"group": groups[own.argmax()], "share": own.max() / (own.sum() or 1)}
                for own in table
            ],
        }


def assign(rows: Rows, centres: Floats) -> tuple[Tally, Data[tuple[int, Indices | None, Indices]]]:
    """Labels are just as `predict` would give them."""
    naming, k = rows.naming, len(centres)

    def of_block(placed: Placed) -> tuple[Tally, tuple[int, Indices | None, Indices]]:
        weights, given = placed.points.weights, unpacked(placed.given)
        labels, squares, _ = nearest(Data.of([placed.points]), centres)
        best = _nearest_rows(labels, np.where(weights > 0, squares, np.inf), k)
        names = naming.shown(given, placed.start, best)
        own = (labels[best].tolist(), squares[best].tolist(), (placed.start + best).tolist(), names)
        crossed = Counter[tuple[int, str]]()
        if naming.compared:
            pairs = naming.groups(given).to_frame().with_columns(cluster=labels).drop_nulls()
            crossed.update(
                {(c, g): n for c, g, n in pairs.group_by("cluster", "group").len().rows()}
            )
        counts, totals = np.bincount(labels, minlength=k), np.bincount(labels, weights, k)
        tally = Tally(
            counts, totals, float(squares @ weights), list(zip(*own, strict=True)), crossed
        )
        return tally, (placed.start, placed.given, labels)

    tallies, labelled = rows.cloud.blocks.kept(of_block)
    return total(tallies), labelled


def _nearest_rows(labels: Indices, squares: Floats, k: int) -> Indices:
    """Each cluster's few least squares, found one at a time and then struck out."""
    found = []
    for _ in range(_EXAMPLES):
        least = np.full(k, np.finfo(np.float32).max, squares.dtype)
        np.minimum.at(least, labels, squares)
        tied = np.flatnonzero(squares == least.take(labels))
        found.append(tied[np.unique(labels[tied], return_index=True)[1]])
        squares[found[-1]] = np.inf
    return np.concatenate(found)
