"""`downslope.cluster`."""

from typing import Any, Literal, Unpack

import numpy as np
import polars as pl

from downslope.arrays import Floats, Indices
from downslope.data.pool import thread_limit
from downslope.errors import InputError, one_of
from downslope.jobs.clustering.cloud import Cloud
from downslope.jobs.clustering.describe import flattened, profile
from downslope.jobs.clustering.reading import Asked, Rows, read_rows
from downslope.jobs.options import ColumnList, column_list, whole_number
from downslope.learn.kmeans.evidence import CLEAR_VALLEY, Evidence, choose_k, weigh
from downslope.learn.kmeans.points import Points, nearest, rows_of
from downslope.learn.kmeans.search import kmeans
from downslope.models.clusters import Assigner, Clustering
from downslope.notes import Note, counted, listing
from downslope.solve.agreement import adjusted_rand, best_overlaps, crossed, normalised_information
from downslope.tables import limits
from downslope.tables.options import Reading, ReadingOptions

_EVIDENCE_ROWS = 8000
_MOST_CHOSEN = 150
_DRAWN_ROWS = 4000
_EXAMPLES = 3


def cluster(
    data: Any,
    k: int | None = None,
    *,
    using: ColumnList = None,
    ignore: ColumnList = None,
    categorical: ColumnList = None,
    id: str | None = None,
    text: str | None = None,
    weights: str | None = None,
    scale: Literal["columns", "rows", "none"] = "columns",
    compare_with: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    **reading: Unpack[ReadingOptions],
) -> Clustering:
    """Group the rows of `data`, a table or a folder of text files, by k-means.

    Args:
        k: The number of clusters. By default it is chosen, and is 1 if none is clear.
        id: A column that names the rows.
        text: A column of text to cluster by its words, in place of the other columns.
        weights: A column that says how much each row counts.
        scale: Standardise each column, each row (to compare shapes), or nothing.
        compare_with: A column of known groups, kept out of the fit and scored against.

    The other arguments are those of `fit`.
    """
    one_of("scale", scale, ["columns", "rows", "none"])
    if (whole_number("k", k, 1) or 1) > limits.CLUSTERS:
        raise InputError(f"--k is {k:,}; the limit is {limits.CLUSTERS:,}.")
    chosen = None if using is None else column_list(using)
    asked = Asked(
        chosen,
        column_list(ignore),
        column_list(categorical),
        id,
        text,
        weights,
        scale,
        compare_with,
    )
    with thread_limit(threads):
        return _clustered(read_rows(data, asked, Reading(**reading), seed), k, seed)


def _clustered(rows: Rows, k: int | None, seed: int) -> Clustering:
    cloud, rng = rows.cloud, np.random.default_rng(seed % 2**64)
    sizes = [len(load()) for load in cloud.data.loaders]
    weights = np.concatenate(list(cloud.data.map(lambda points: points.weights)))
    counting = np.flatnonzero(weights)
    wanted = min(len(counting), max(_EVIDENCE_ROWS, 20 * (k or 0)))
    picked = np.sort(rng.choice(counting, wanted, replace=False))
    sample = rows_of(cloud.data, sizes, picked)
    _require_distinct(cloud, sample, k or 2)
    evidence = None
    if k is None:
        k, evidence = choose_k(sample, min(_MOST_CHOSEN, _distinct(sample.values)), seed)
    own = next((tried for tried in evidence or [] if tried.k == k), None)
    if own is None and 1 < k <= len(sample) // 4:
        own = weigh(sample, k, seed, count=4)
    centres, labels, squares = _fitted(cloud, k, len(counting), seed)
    described = profile(cloud, centres, labels, sample)
    inertia, counts = float(squares @ weights), np.bincount(labels, minlength=k)
    totals = np.bincount(labels, weights, k)
    between = float(totals @ np.square(centres - totals @ centres / totals.sum()).sum(axis=1))
    stability = (
        None
        if own is None
        else np.mean(
            [best_overlaps(_table(labels[picked], half, k)) for half in own.halves], axis=0
        )
    )
    clusters = {
        "cluster": np.arange(k),
        "size": counts,
        "share": totals / totals.sum(),
        "name": described.names,
        "stability": pl.Series([None] * k if stability is None else stability, dtype=pl.Float64),
        "examples": [rows.shown(typical) for typical in _typical(labels, squares, counting, k)],
    }
    scores = {
        "inertia": inertia * getattr(cloud.space, "unit", 1.0) ** 2,
        "explained": between / (between + inertia),
        "stability": own and own.stability,
        "valley": own and own.valley,
    }
    if rows.known is not None and k > 1:
        scores |= _compared(labels, rows)
    drawn = np.sort(rng.permutation(len(picked))[:_DRAWN_ROWS])
    spots, middles = flattened(sample.values[drawn], centres)
    plots = {
        "map": (spots.T / np.abs(spots).max()).round(4),
        "middles": middles.T / np.abs(spots).max(),
    }
    plots |= {"labels": labels[picked[drawn]], "rows": rows.shown(picked[drawn], short=True)}
    return Clustering(
        k=k,
        method=rows.method,
        rows_read=len(labels),
        clusters=pl.DataFrame(clusters),
        scores=scores,
        notes=[*_remarks(k, own, evidence), *cloud.notes],
        evidence=_evidence_table(evidence, k),
        predictor=Assigner(cloud.space, centres, cloud.columns),
        labels=labels,
        keys=rows.keys,
        plots=plots | described.plot() | {"clearValley": CLEAR_VALLEY},
        inputs=rows.paths,
    )


def _fitted(cloud: Cloud, k: int, rows: int, seed: int) -> tuple[Floats, Indices, Floats]:
    """Centres from the largest cluster down, with labels just as `predict` would give them."""
    width = cloud.data.loaders[0]().values.shape[1]
    lloyd = kmeans(cloud.data, k, seed, tries=int(np.clip(3e7 // (rows * (width + 16) * k), 1, 12)))
    centres = lloyd.centres
    centres = centres[np.lexsort((centres[:, 0], -np.bincount(lloyd.labels, minlength=k)))]
    labels, squares, _ = nearest(cloud.data, centres)
    return centres, labels, squares.astype(np.float64)


def _distinct(values: Floats) -> int:
    return pl.DataFrame(values + 0.0).hash_rows().n_unique()


def _require_distinct(cloud: Cloud, sample: Points, k: int) -> None:
    if not len(sample):
        raise InputError("Every row has weight zero or no words, so there is nothing to cluster.")
    if _distinct(sample.values) >= max(k, 2):
        return
    parts = cloud.data.map(
        lambda p: pl.DataFrame(p.values[p.weights > 0] + 0.0).hash_rows().unique()
    )
    if (count := pl.concat(parts).n_unique()) == 1:
        raise InputError("All rows are alike in the columns used, so there is nothing to cluster.")
    if count < k:
        raise InputError(
            f"--k is {k:,}, but there are only {counted(count, 'distinct row')}. Lower it."
        )


def _table(labels: Indices, other: Indices, k: int) -> Floats:
    table = crossed(labels, other)
    return np.pad(table, [(0, k - len(table)), (0, 0)])


def _typical(labels: Indices, squares: Floats, counting: Indices, k: int) -> list[Indices]:
    """The rows nearest to each centre."""
    rows = pl.DataFrame({"label": labels[counting], "square": squares[counting], "row": counting})
    best = dict(
        rows.group_by("label").agg(pl.col("row").bottom_k_by(["square", "row"], _EXAMPLES)).rows()
    )
    return [
        np.array(sorted(best.get(one, []), key=lambda row: (squares[row], row)), np.intp)
        for one in range(k)
    ]


def _compared(labels: Indices, rows: Rows) -> dict[str, Any]:
    assert rows.known is not None
    name, groups, codes = rows.known
    present = codes < len(groups)
    table = crossed(labels[present], codes[present])
    return {
        "compared_with": name,
        "nmi": normalised_information(table),
        "adjusted_rand": adjusted_rand(table),
        "purity": float(table.max(axis=1).sum() / table.sum()),
        "matches": [
            {"group": groups[own.argmax()], "share": own.max() / (own.sum() or 1)} for own in table
        ],
    }


def _evidence_table(evidence: list[Evidence] | None, k: int) -> pl.DataFrame | None:
    names = ("k", "explained", "stability", "valley", "clear")
    rows = [
        {name: getattr(own, name) for name in names} | {"chosen": own.k == k}
        for own in evidence or []
    ]
    return pl.DataFrame(rows) if rows else None


def _remarks(k: int, own: Evidence | None, evidence: list[Evidence] | None) -> list[Note]:
    if evidence is not None and k == 1:
        why = (
            "no k gives clusters with gaps between them, or tighter ones than noise"
            if evidence
            else "there are too few rows to tell"
        )
        return [
            Note(
                "no_clusters", [], f"No clear clusters: {why}. To split the rows anyway, give --k."
            )
        ]
    if others := [tried.k for tried in evidence or [] if tried.clear and tried.k != k]:
        return [
            Note(
                "other_k",
                [],
                f"Clusters are also clear at k = {listing(others, 6)}.",
            )
        ]
    if own is not None and own.valley < CLEAR_VALLEY:
        message = "Some of these clusters run into each other, with no clear gap between."
        return [Note("weak_clusters", [], message)]
    return []
