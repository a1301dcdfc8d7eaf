"""Times a fit on two one-thread Dask workers, beside a local fit and `xgboost.dask`."""

import argparse
import time
from dataclasses import replace
from functools import partial
from unittest import mock

import dask.array as da
import numpy as np
import xgboost.dask
from distributed import Client, LocalCluster, wait

import rboost
from libraries import train_rboost, xgboost_params
from rboost._dask.post import Post
from timing import least_times, print_header, print_row
from workloads import Workload, dense

PARTITIONS_PER_WORKER = 4


def spread(client, values):
    """Deal equal partitions out to the workers."""
    workers = sorted(client.nthreads()) * PARTITIONS_PER_WORKER
    parts = np.array_split(values, len(workers))
    futures = [
        client.scatter(part, workers=worker, hash=False)
        for part, worker in zip(parts, workers, strict=True)
    ]
    wait(futures)
    pairs = zip(futures, parts, strict=True)
    return da.concatenate([da.from_delayed(each, part.shape, part.dtype) for each, part in pairs])


def train_xgboost(client, work, data):
    matrix = xgboost.dask.DaskQuantileDMatrix(client, data.X, data.y)
    return xgboost.dask.train(client, xgboost_params(work, data, 1), matrix, work.rounds)


def note_sizes(dask_worker):
    """Has a worker note the size of each message that it sends."""
    sizes, send = dask_worker.extensions.setdefault("sizes", []), Post.send

    def noting(post, to, message):
        sizes.append(len(message))
        send(post, to, message)

    mock.patch.object(Post, "send", noting).start()


def traffic(client, data, rounds):
    """The messages and bytes that the busiest worker sends in one fit, and the fit's seconds."""
    client.run(lambda dask_worker: dask_worker.extensions["sizes"].clear())
    start = time.perf_counter()
    rboost.Booster(objective=data.objective, n_estimators=rounds).fit(data.X, data.y)
    seconds = time.perf_counter() - start
    sizes = client.run(lambda dask_worker: dask_worker.extensions["sizes"]).values()
    return np.max([(len(each), sum(each), seconds) for each in sizes], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    work = Workload("", partial(dense, options.rows, 28), rounds=options.rounds)
    local = work.make()
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=options.workers, **settings) as cluster, Client(cluster) as client:
        data = replace(local, X=spread(client, local.X), y=spread(client, local.y))
        client.run(note_sizes)
        setup = traffic(client, data, 0)
        messages, size, _ = (traffic(client, data, 5) - setup) / 5
        few = replace(data, X=spread(client, local.X[:20_000]), y=spread(client, local.y[:20_000]))
        _, _, least = (traffic(client, few, 50) - traffic(client, few, 0)) / 50
        print(f"A worker sends {setup[1] / 1e6:.1f} MB in {setup[0]:.0f} messages to start,")
        print(f"and {size / 1e6:.2f} MB in {messages:.0f} messages for each tree.")
        print(f"On 20,000 rows, a tree takes {least * 1e3:.0f} ms.\n")

        fits = [
            partial(train_rboost, work, local, options.workers),
            partial(train_rboost, work, data, 1),
            partial(train_xgboost, client, work, data),
        ]
        (alone, predict), (ours, remote_predict), (theirs, _) = least_times(fits, options.repeats)
    assert np.array_equal(predict(local.X_test), remote_predict(local.X_test))
    print_header("", "rboost, local", "rboost on Dask", "xgboost.dask")
    times = alone, ours, theirs
    print_row("seconds", *(f"{seconds:.3g}" for seconds in times))
    print_row("times as long as rboost on Dask", *(f"{seconds / ours:.2f}" for seconds in times))


if __name__ == "__main__":
    main()
