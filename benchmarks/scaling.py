"""How a fit's time grows with its size, and shrinks with its threads."""

import time

import rboost
from timing import least_time, print_header, print_row
from workloads import dense


def fit(data, **params):
    """Fit, and return the share of the work during which a second thread had nothing to do."""
    wall, processor = time.perf_counter(), time.process_time()
    rboost.Booster(objective=data.objective, **params).fit(data.X, data.y)
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    return (2 * wall - processor) / processor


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
        one, _ = least_time(lambda data=data, params=params: fit(data, n_jobs=1, **params), 2)
        two, serial = least_time(lambda data=data, params=params: fit(data, n_jobs=2, **params), 2)
        print_row(f"{method}, {len(data.y):,} x 28", f"{one / two:.2f}", f"{serial:.1%}")

    print()
    base = seconds(small)
    print_header("from 100k x 28 and 100 rounds, ten times the", "times as long")
    print_row("rows", f"{seconds(large) / base:.1f}")
    print_row("columns", f"{seconds(dense(100_000, 280)) / base:.1f}")
    print_row("rounds", f"{seconds(small, n_estimators=1000) / base:.1f}")


if __name__ == "__main__":
    main()
