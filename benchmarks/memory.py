"""The peak memory that a fit adds to 4M x 28 float32 values. Needs Linux."""

import multiprocessing
from pathlib import Path

import numpy as np

from libraries import TRAINERS
from timing import print_header, print_row
from workloads import Split, Workload


def megabytes(field):
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1024


def added_by(library):
    random = np.random.default_rng(0)
    X = random.standard_normal((4_000_000, 28), dtype=np.float32)
    y = (X[:, :10].sum(axis=1) + X[:, 0] * X[:, 1] > random.standard_normal(len(X))).astype(
        np.float32
    )
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS")
    TRAINERS[library](Workload("", None, rounds=10), Split("logistic", X, y, None, None), 2)
    return megabytes("VmHWM") - before


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh_processes:
        added = fresh_processes.map(added_by, TRAINERS, chunksize=1)
    print_header("", *TRAINERS)
    print_row("MB added", *(f"{size:.0f}" for size in added))
