"""The peak memory that a fit adds to its float32 values, or takes from batches. Needs Linux."""

import argparse
import multiprocessing
import time
from functools import partial
from pathlib import Path

import numpy as np

import rboost
from timing import print_header, print_row

BATCH_ROWS = 250_000
# Rows, columns, rounds and threads.
SHAPES = [
    (100_000, 28, 100, 2),
    (1_000_000, 28, 100, 2),
    (100_000, 280, 100, 2),
    (100_000, 28, 1000, 2),
    (20_000, 2000, 10, 2),
    (20_000, 2000, 10, 64),
]


def megabytes(field, process="self"):
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    return int(status.get(field, "0").split()[0]) / 1024  # A process that has ended has none.


def rows(seed, n_rows, n_columns=28):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, n_columns), dtype=np.float32)
    signal = X[:, :10].sum(axis=1) + X[:, 0] * X[:, 1]
    return X, (signal > random.standard_normal(n_rows)).astype(np.float32)


def added_by(library, n_rows=4_000_000, n_columns=28, rounds=10, threads=2):
    from libraries import TRAINERS
    from workloads import Split, Workload

    X, y = rows(0, n_rows, n_columns)
    work, data = Workload("", None, rounds=rounds), Split("logistic", X, y, None, None)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS")
    TRAINERS[library](work, data, threads)
    return megabytes("VmHWM") - before


def compare_libraries(processes):
    from libraries import (
        TRAINERS,
    )  # Not at the top, or the peers would count as the batches' memory.

    with processes.Pool(1, maxtasksperchild=1) as fresh_processes:
        added = fresh_processes.map(added_by, TRAINERS, chunksize=1)
        own = fresh_processes.starmap(partial(added_by, "rboost"), SHAPES, chunksize=1)
    print_header("", *TRAINERS)
    print_row("MB added", *(f"{size:.0f}" for size in added))
    print()
    print_header("rows", "columns", "rounds", "threads", "MB added")
    for shape, size in zip(SHAPES, own, strict=True):
        print_row(*(f"{count:,}" for count in shape), f"{size:.0f}")


def fit_from_batches(n_rows, cache_dir, tree_method):
    make_batches = partial(map, partial(rows, n_rows=BATCH_ROWS), range(n_rows // BATCH_ROWS))
    data = rboost.Dataset.from_batches(make_batches, cache_dir)
    model = rboost.Booster(objective="logistic", n_estimators=5, tree_method=tree_method, n_jobs=2)
    model.fit(data)


def watch_batches(processes, n_rows, cache_dir, tree_method):
    """Linux keeps no peak of anonymous memory, so look at it every millisecond."""
    fit = processes.Process(target=fit_from_batches, args=(n_rows, cache_dir, tree_method))
    began, peak = time.perf_counter(), 0
    fit.start()
    while fit.is_alive():
        peak = max(peak, megabytes("RssAnon", fit.pid))
        time.sleep(0.001)
    if fit.exitcode:
        raise SystemExit(f"the fit ended with the code {fit.exitcode}")
    print_header("rows", "peak anonymous MB", "seconds")
    print_row(f"{n_rows:,}", f"{peak:.0f}", f"{time.perf_counter() - began:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, metavar="ROWS", help="fit these rows from batches")
    parser.add_argument("--cache-dir")
    parser.add_argument("--tree-method", default="hist")
    options, spawned = parser.parse_args(), multiprocessing.get_context("spawn")
    if options.batches:
        watch_batches(spawned, options.batches, options.cache_dir, options.tree_method)
    else:
        compare_libraries(spawned)
