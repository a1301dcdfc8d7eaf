"""How a fit's time grows with its size, and shrinks with its threads."""

import os
import statistics
import time
from pathlib import Path

import numpy as np

import rboost
from timing import least_time, print_header, print_row
from workloads import dense


def working_time():
    """Processor time, without that which threads spent awake and waiting for work."""
    return time.process_time() - rboost._core.seconds_waited()


def stolen_time():
    """How long Linux's cores had work, but a hypervisor ran something else."""
    ticks = Path("/proc/stat").read_text().split()[8]
    return int(ticks) / os.sysconf("SC_CLK_TCK")


def clocks():
    return np.array([time.perf_counter(), working_time(), stolen_time()])


def fit(data, **params):
    """Fit, and return the seconds that passed, those of work, and those stolen."""
    start = clocks()
    rboost.Booster(objective=data.objective, **params).fit(data.X, data.y)
    return clocks() - start


def serial_share(wall, work, stolen):
    """The share of the work during which the second of two threads had none.

    Beside serial steps, this counts uneven tasks and the turns of other processes.
    """
    return (2 * wall - work - stolen) / work


def seconds(data, **params):
    return least_time(lambda: fit(data, n_jobs=2, **params), 2)[0]


def main():
    small, large = dense(100_000, 28), dense(1_000_000, 28)
    print_header("fit", "speed-up on two threads", "serial share")
    for method, data, rounds in [
        ("hist", large, 100),
        ("approx", large, 20),
        ("exact", dense(200_000, 28), 30),
    ]:
        params = {"tree_method": method, "n_estimators": rounds}
        pairs = [[fit(data, n_jobs=n_jobs, **params) for n_jobs in (1, 2)] for _ in range(7)]
        one, two = (min(wall for wall, *_ in runs) for runs in zip(*pairs, strict=True))
        serial = statistics.median(serial_share(*on_two) for _, on_two in pairs)
        print_row(f"{method}, {len(data.y):,} x 28", f"{one / two:.2f}", f"{serial:.1%}")

    print()
    base = seconds(small)
    print_header("from 100k x 28 and 100 rounds, ten times the", "times as long")
    print_row("rows", f"{seconds(large) / base:.1f}")
    print_row("columns", f"{seconds(dense(100_000, 280)) / base:.1f}")
    print_row("rounds", f"{seconds(small, n_estimators=1000) / base:.1f}")


if __name__ == "__main__":
    main()
