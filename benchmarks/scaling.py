"""How a fit's time grows with its size and shrinks with its threads, and the time to import."""

import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import rboost
from timing import least_times, print_header, print_row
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


def import_seconds():
    """What importing rboost adds to NumPy's import, in a new process."""
    code = "import numpy, time; t = time.time(); import rboost; print(time.time() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(10))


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
    grown = {
        "rows": partial(fit, large, n_jobs=2),
        "columns": partial(fit, dense(100_000, 280), n_jobs=2),
        "rounds": partial(fit, small, n_jobs=2, n_estimators=1000),
    }
    (base, _), *others = least_times([partial(fit, small, n_jobs=2), *grown.values()], 3)
    print_header("from 100k x 28 and 100 rounds, ten times the", "times as long")
    for name, (seconds, _) in zip(grown, others, strict=True):
        print_row(name, f"{seconds / base:.1f}")
    print(f"\nThe import takes {1000 * import_seconds():.0f} ms after NumPy's.")


if __name__ == "__main__":
    main()
