"""Times training against the peers, from the raw array or frame to the fitted model."""

import argparse
import re
import statistics
from functools import partial

import numpy as np
from sklearn.metrics import mean_tweedie_deviance, ndcg_score

from libraries import TRAINERS
from timing import least_times, print_header, print_row
from workloads import GENERATED, from_folder

EQUAL_LOSS = 1.01
POWERS = {"poisson": 1, "tweedie": 1.5}


def held_out_loss(data, predictions):
    y = data.y_test
    if data.objective == "squared_error":
        return np.sqrt(np.mean((predictions - y) ** 2))
    if data.objective in POWERS:
        power = POWERS[data.objective]
        return mean_tweedie_deviance(y, predictions, sample_weight=data.weights_test, power=power)
    if data.objective == "lambdarank":
        queries = [data.qid_test == query for query in np.unique(data.qid_test[y > 0])]
        return 1 / np.mean([ndcg_score([2 ** y[at] - 1], [predictions[at]]) for at in queries])
    if data.objective == "logistic":
        truth = np.where(y == 1, predictions, 1 - predictions)
    else:
        truth = predictions[np.arange(len(y)), y.astype(int)]
    return -np.log(np.maximum(truth.astype(np.float64), 1e-15)).mean()


def compare(work, threads, repeats):
    """Print a workload's row, and return rboost's ratio to the fastest peer of equal loss."""
    data = work.make()
    timed = least_times([partial(fit, work, data, threads) for fit in TRAINERS.values()], repeats)
    others = [work.make(seed=seed) for seed in work.more_seeds]
    results = {}
    for (name, fit), (seconds, predict) in zip(TRAINERS.items(), timed, strict=True):
        if predict is not None:
            models = [(data, predict), *((other, fit(work, other, threads)) for other in others)]
            losses = [held_out_loss(split, model(split.X_test)) for split, model in models]
            results[name] = seconds, np.mean(losses)
    equal = {
        name: seconds
        for name, (seconds, loss) in results.items()
        if loss <= EQUAL_LOSS * results["XGBoost"][1]
    }
    ratio = (
        min(seconds for name, seconds in equal.items() if name != "rboost") / results["rboost"][0]
    )
    cells = [
        "{:.3g} ({:.4g})".format(*results[name]) if name in results else "" for name in TRAINERS
    ]
    print_row(work.name, *cells, f"{ratio:.2f}" + ("" if "rboost" in equal else ", loss too high"))
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder of data sets: see docs/benchmarks.md")
    parser.add_argument("--only", default="", help="a pattern that workloads' names must match")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    workloads = GENERATED + (from_folder(options.data) if options.data else [])
    print_header("seconds (test loss)", *TRAINERS, "ratio")
    ratios = [
        compare(work, options.threads, options.repeats)
        for work in workloads
        if re.search(options.only, work.name)
    ]
    print(
        f"\nWorst ratio {min(ratios):.2f}, geometric mean {statistics.geometric_mean(ratios):.2f}"
    )


if __name__ == "__main__":
    main()
