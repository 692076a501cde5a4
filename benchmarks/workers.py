"""Dask workers on loopback, each with one thread, from Parquet files to the answer."""

import tempfile
import time
import warnings
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import distributed
import numpy as np
import polars as pl
import psutil
from dask_ml import cluster, linear_model
from sklearn.metrics import pairwise_distances_argmin_min

import downslope
from benchmarks.race import OURS, Lap, close, race
from benchmarks.tables import NUMBERS, write_sales
from downslope.data.progress import watcher

ROWS, FILES = 10_000_000, 10
ONE_THREAD = dict.fromkeys(["POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def workers():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        write_sales(whole := Path(folder, "whole.parquet"), ROWS)
        table = pl.read_parquet(whole).select(*NUMBERS, "y", "dear")
        for number, part in enumerate(table.iter_slices(ROWS // FILES)):
            part.write_parquet(Path(folder, f"part{number}.parquet"))
        jobs = _jobs(f"{folder}/part*.parquet", table[:100_000, :8].to_numpy())
        with _client(1) as client:
            alone = {title: _timed(ours, client) for title, (ours, _, _) in jobs.items()}
        with _client(2) as client:
            for title, (ours, theirs, agrees) in jobs.items():
                both, peer = _timed(ours, client), _timed(theirs, client, runs=1)
                title_rows = f"{title}, {ROWS:,} × {len(NUMBERS)}"
                yield race(
                    title_rows, 2, {OURS: lambda b=both: b, "dask-ml": lambda p=peer: p}, agrees
                )
                laps = {OURS: lambda b=both: b, "one worker": lambda t=title: alone[t]}
                yield race("The same, two workers against one", 1.7, laps, agrees)
            print(
                "\n| Job | Passes | Bytes sent in a pass: median, most | In all |\n"
                + "| --- " * 4
                + "|"
            )
            for title, (ours, _, _) in jobs.items():
                sent = _bytes_by_pass(ours, client)
                sizes = f"{np.median(sent) / 1e3:,.0f} kB, {max(sent) / 1e6:.1f} MB"
                print(f"| {title} | {len(sent)} | {sizes} | {sum(sent) / 1e6:.1f} MB |")


def _jobs(files, sample):
    def slopes(target, client):
        model = downslope.fit(files, target, using=NUMBERS, scheduler=client)
        return model.coefficients["estimate"][1:].to_numpy()

    def read(columns, client):
        table = dd.read_parquet(files, columns=columns).astype(float)
        return client.persist(table.to_dask_array()).compute_chunk_sizes()

    def by_dask_ml(kind, target, client):
        both = read([*NUMBERS, target], client)
        return kind(solver="newton", penalty=None, tol=1e-6).fit(both[:, :-1], both[:, -1]).coef_

    def inertia(centres):
        return np.square(pairwise_distances_argmin_min(sample, centres)[1]).sum()

    def clusters(client):
        found = downslope.cluster(files, 12, using=NUMBERS, scale="none", scheduler=client)
        return inertia(found.centres.to_numpy())

    def clusters_by_dask_ml(client):
        model = cluster.KMeans(12, random_state=0, init_max_iter=3)  # Its default takes far longer.
        return inertia(model.fit(read(NUMBERS, client)).cluster_centers_)

    kinds = {
        "Least squares": (linear_model.LinearRegression, "y"),
        "Logistic": (linear_model.LogisticRegression, "dear"),
    }
    return {
        title: (partial(slopes, target), partial(by_dask_ml, kind, target), close(1e-4))
        for title, (kind, target) in kinds.items()
    } | {"k-means": (clusters, clusters_by_dask_ml, lambda ours, theirs: ours <= 1.001 * theirs)}


@contextmanager
def _client(count):
    options = {"host": "127.0.0.1", "env": ONE_THREAD}
    options |= dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with (
        distributed.LocalCluster(n_workers=count, threads_per_worker=1, **options) as local,
        distributed.Client(local) as client,
    ):
        yield client


def _timed(job, client, runs=3):
    """The best run. The workers' memory is not measured."""
    laps = []
    for _ in range(runs):
        start = time.perf_counter()
        answer = job(client)
        laps.append(Lap(time.perf_counter() - start, None, answer))
    return min(laps, key=lambda lap: lap.seconds)


def _bytes_by_pass(job, client):
    """Everything that crosses loopback, Dask's own messages included."""

    def sent():
        return psutil.net_io_counters(pernic=True)["lo"].bytes_sent

    marks = [sent()]
    token = watcher.set(
        lambda _, done, count: done == 1 and count >= FILES and marks.append(sent())
    )
    job(client)
    watcher.reset(token)
    return np.diff([marks[0], *marks[2:], sent()])
