"""ICA on instant mixes of generated sources. An answer is the share of other sources left in."""

import numpy as np
from picard import Picard
from sklearn.decomposition import FastICA

from benchmarks.race import OURS, call, race
from downslope.estimators import ICA

SHAPES = [
    (200_000, 4, False),
    (200_000, 4, True),
    (500_000, 16, True),
    (200_000, 64, False),
    (200_000, 64, True),
]


def ica():
    for rows, count, flat in SHAPES:
        rng = np.random.default_rng(7)
        sources = rng.laplace(size=(rows, count))
        if flat:
            sources[:, ::2] = rng.uniform(-2.45, 2.45, (rows, count // 2))
        mixing = rng.normal(size=(count, count))
        x = sources @ mixing.T

        def leak(model, mixing=mixing):
            shares = np.square(model.components_ @ mixing)
            return float(np.mean(shares.sum(axis=1) / shares.max(axis=1) - 1))

        models = {OURS: ICA(), "FastICA": FastICA(random_state=0), "Picard": Picard(random_state=0)}
        laps = {name: call(lambda m=model, x=x: m.fit(x), leak) for name, model in models.items()}
        title = f"{rows:,} × {count}, {'peaked and flat' if flat else 'peaked'}"
        yield race(title, 5, laps, lambda ours, theirs: ours <= theirs, {}, "error")
