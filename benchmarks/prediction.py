"""Times prediction, SHAP values, saving and loading. Each library uses a model of its own."""

import argparse
import re
import tempfile
from functools import cache, partial
from pathlib import Path

import hessboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy import sparse

import rboost
from libraries import TRAINERS
from timing import least_times, print_header, print_row
from workloads import Workload, dense, from_folder, scattered

LIBRARIES = ["rboost", "XGBoost", "hessboost", "LightGBM", "oneDAL"]
BATCH_ROWS, SMALL_ROWS, SINGLE_ROWS, SHAP_ROWS, INTERACTION_ROWS = 200_000, 100, 1000, 512, 64

STANDARD = Workload("100 trees, depth 6", partial(dense, 50_000, 28))
WORKLOADS = [
    STANDARD,
    *(
        Workload(f"{rounds} trees, depth {depth}", STANDARD.make, depth=depth, rounds=rounds)
        for rounds, depth in [(100, 4), (100, 8), (100, 12), (2000, 4), (2000, 8)]
    ),
    Workload("500 columns", partial(dense, 5000, 500)),
    Workload("26 classes", partial(dense, 20_000, 16, 26), rounds=30),
    Workload("sparse", partial(scattered, 50_000, 10_000, 30)),
]


def repeated(X, n_rows):
    rows = np.arange(n_rows) % X.shape[0]
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def batch(name, predict, X):
    return partial(predict, repeated(X, BATCH_ROWS))


def frame(name, predict, X):
    return batch(name, predict, pd.DataFrame(X)) if isinstance(X, np.ndarray) else None


def small_batches(name, predict, X):
    if name == "oneDAL" or not isinstance(X, np.ndarray):
        return None  # A oneDAL predictor stays bound to the size of its first batch.
    batches = np.split(repeated(X, 100 * SMALL_ROWS), 100)
    return lambda: [predict(rows) for rows in batches]


def single_rows(name, predict, X):
    if name == "oneDAL" or not isinstance(X, np.ndarray):
        return None
    rows = list(X[:SINGLE_ROWS, None])
    if name == "hessboost":
        predict, rows = predict.__self__.predict_row, list(X[:SINGLE_ROWS])
    return lambda: [predict(row) for row in rows]


def shap_values(name, predict, X):
    X = repeated(X, SHAP_ROWS)
    if name == "oneDAL" or sparse.issparse(X):
        return None
    return {
        "rboost": lambda: predict.__self__.shap_values(X),
        "XGBoost": lambda: predict.__self__.predict(as_matrix(X), pred_contribs=True),
        "hessboost": lambda: predict(X, pred_contribs=True),
        "LightGBM": lambda: predict(X, pred_contrib=True),
    }[name]


def interactions(name, predict, X):
    X = repeated(X, INTERACTION_ROWS)
    if X.shape[1] > 100:
        return None
    return {
        "rboost": lambda: predict.__self__.shap_interactions(X),
        "XGBoost": lambda: predict.__self__.predict(as_matrix(X), pred_interactions=True),
        "hessboost": lambda: predict(X, pred_interactions=True),
    }.get(name)


def as_matrix(X):
    return xgboost.DMatrix(X, enable_categorical=True)


@cache
def folder():
    return tempfile.TemporaryDirectory()


def model_path(name):
    """JSON, or LightGBM's text. XGBoost and hessboost also have binary formats."""
    return str(Path(folder().name, name + ".json"))


def save(name, predict, X):
    if name == "oneDAL":
        return None
    model = predict.__self__
    write = model.save if name == "rboost" else model.save_model
    return lambda: [write(model_path(name))]


def load(name, predict, X):
    if name == "oneDAL":
        return None
    save(name, predict, X)()
    read = {"XGBoost": xgboost, "hessboost": hessboost, "LightGBM": lightgbm}.get(name)
    path = model_path(name)
    return partial(read.Booster, model_file=path) if read else partial(rboost.Booster.load, path)


# Each takes a library's name, its prediction function and some rows, and gives a call to time.
JOBS = {
    "array": batch,
    "frame": frame,
    f"100 batches of {SMALL_ROWS} rows": small_batches,
    f"{SINGLE_ROWS} single rows": single_rows,
    "SHAP values": shap_values,
    "SHAP interactions": interactions,
    "save": save,
    "load": load,
}


def compare(work, options):
    jobs = {f"{work.name}: {title}": job for title, job in JOBS.items()}
    jobs = {title: job for title, job in jobs.items() if re.search(options.only, title)}
    if not jobs:
        return
    data = work.make()
    names = ["rboost", *options.peers]
    models = {name: TRAINERS[name](work, data, options.threads) for name in names}
    for title, job in jobs.items():
        calls = {
            name: predict and job(name, predict, data.X_test) for name, predict in models.items()
        }
        calls = {name: call for name, call in calls.items() if call}
        timed = least_times(list(calls.values()), options.repeats)
        times = {name: seconds for name, (seconds, _) in zip(calls, timed, strict=True)}
        if len(times) > 1:
            cells = [f"{1000 * times[name]:.3g}" if name in times else "" for name in names]
            own = times.pop("rboost")
            print_row(title, *cells, f"{min(times.values()) / own:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder of data sets: see docs/benchmarks.md")
    parser.add_argument("--only", default="", help="a pattern that the rows' titles must match")
    parser.add_argument("--peers", nargs="+", choices=LIBRARIES[1:], default=LIBRARIES[1:])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print_header("milliseconds", "rboost", *options.peers, "ratio")
    for work in WORKLOADS + (from_folder(options.data) if options.data else []):
        compare(work, options)


if __name__ == "__main__":
    main()
