"""Dask clusters of real worker processes, and data to spread over them."""

import time
from contextlib import contextmanager
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context

import rboost

N_ROWS = 3000
# Uneven partitions, of which two are empty and one has a single row.
EDGES = (0, 0, 700, 701, 1500, 1500, 2600, N_ROWS)
SETTINGS = {
    # Or the cluster gives up on a worker that is slow to restart, or killed twice.
    "distributed.deploy.lost-worker-timeout": "1h",
    # Workers start from a process that has made the slow imports once.
    "distributed.worker.multiprocessing-method": "forkserver",
    # Dask's watch over itself takes much of the processor, and no test reads it.
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.monitor-interval": "10s",
    "distributed.admin.tick.interval": "1s",
}
PRELOADED = ["dask.array", "dask.dataframe", "distributed", "rboost.sklearn"]


@contextmanager
def cluster(n_workers, **options):
    options |= {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with dask.config.set(SETTINGS):
        get_mp_context().set_forkserver_preload(PRELOADED)
        with (
            LocalCluster(n_workers=n_workers, silence_logs=100, **options) as workers,
            Client(workers) as client,
        ):
            yield client


def table(n_rows=N_ROWS, seed=0):
    """Continuous, tied, mostly zero and partly missing columns, and a noisy signal in them."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 6))
    X[:, 1] = X[:, 1].round()
    X[:, 2] *= random.random(n_rows) < 0.05
    signal = X[:, 0] * X[:, 1] + 3 * X[:, 2] + np.sin(2 * X[:, 3]) + random.normal(size=n_rows)
    X[: n_rows // 5, 3][random.random(n_rows // 5) < 0.3] = np.nan
    return X, signal


def spread(client, values, edges=EDGES):
    """Cut an array or a frame at `edges`, and deal the parts out to the workers in turn."""
    workers = sorted(client.nthreads())
    is_frame = isinstance(values, pd.DataFrame | pd.Series)
    parts = [(values.iloc if is_frame else values)[start:end] for start, end in pairwise(edges)]
    futures = [
        client.submit(
            _same, part, workers=workers[at % len(workers)], allow_other_workers=True, pure=False
        )
        for at, part in enumerate(parts)
    ]
    if is_frame:
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_delayed(futures, meta=parts[0].iloc[:0], verify_meta=False)
    name, across = f"spread-{futures[0].key}", [0] * (values.ndim - 1)
    graph = {(name, at, *across): future for at, future in enumerate(futures)}
    chunks = (tuple(map(len, parts)), *((size,) for size in values.shape[1:]))
    return da.Array(graph, name, chunks, values.dtype)


def _same(part):
    return part


def assert_same_fit(client, X, y, params, *, edges=EDGES, valid=None, **columns):
    """Fit locally and on the cluster, and compare the whole saved models."""
    params = {"n_estimators": 4, "max_depth": 4} | params

    def fit(place):
        def placed(X, y, **columns):
            extra = {name: place(values) for name, values in columns.pop("extra", {}).items()}
            others = {name: place(values) for name, values in columns.items()}
            return rboost.Dataset(place(X), place(y), extra=extra, **others)

        train = placed(X, y, **columns)
        sets = [train] if valid is None else [train, placed(*valid, **columns)]
        return rboost.Booster(**params).fit(train, eval_set=sets)

    local, remote = fit(_same), fit(lambda values: spread(client, values, edges))
    assert_same_model(remote, local)
    return remote


def assert_same_model(found, expected):
    assert len(expected.trees_[0].left) > 1
    assert found.history_ == expected.history_
    assert found.__reduce_ex__(5)[1:] == expected.__reduce_ex__(5)[1:]


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()
