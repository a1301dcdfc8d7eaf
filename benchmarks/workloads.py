"""The data that is timed: generated shapes, and folders of real data."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass
class Split:
    objective: str
    X: object
    y: np.ndarray
    X_test: object
    y_test: np.ndarray
    weights: np.ndarray | None = None
    weights_test: np.ndarray | None = None
    qid: np.ndarray | None = None
    qid_test: np.ndarray | None = None

    @property
    def n_classes(self):
        return int(self.y.max()) + 1


@dataclass
class Workload:
    name: str
    make: Callable[..., Split]
    method: str = "hist"
    depth: int = 6
    rounds: int = 100
    sampling: dict = field(default_factory=dict)
    # Further samples to average the loss over, where one is too small to tell 1% from chance.
    more_seeds: range = range(0)


def split(objective, X, y, n_test, weights=None, qid=None):
    """Hold out random rows, or as large a share of whole queries."""
    random = np.random.default_rng(0)
    if qid is None:
        order = random.permutation(len(y))
        test, train = order[:n_test], order[n_test:]
    else:
        queries = random.permutation(np.unique(qid))
        is_held = np.isin(qid, queries[: len(queries) * n_test // len(y)])
        order = qid.argsort(kind="stable")
        test, train = order[is_held[order]], order[~is_held[order]]
    rows = X.iloc if isinstance(X, pd.DataFrame) else X
    others = [
        None if column is None else column[part]
        for column in (weights, qid)
        for part in (train, test)
    ]
    return Split(objective, rows[train], y[train], rows[test], y[test], *others)


def labels(signal, n_classes, random):
    """Noisy labels: real numbers for 0 classes, and else classes of equal size."""
    noisy = signal / signal.std() + 0.5 * random.standard_normal(len(signal))
    if n_classes == 0:
        return "squared_error", noisy.astype(np.float32)
    classes = np.searchsorted(np.quantile(noisy, np.arange(1, n_classes) / n_classes), noisy)
    return "logistic" if n_classes == 2 else "softmax", classes.astype(np.float32)


def dense(n_rows, n_columns, n_classes=2, missing=0.0, n_values=None, seed=0):
    random = np.random.default_rng(seed)
    n_test = 50_000 if n_columns < 1000 else 10_000
    X = random.standard_normal((n_rows + n_test, n_columns), dtype=np.float32)
    if n_values:
        X = np.round(X * n_values / 8) * (8 / n_values)
    used = X[:, :10]
    signal = used @ random.standard_normal(10) + 2 * np.sin(2 * used[:, 0])
    signal += 2 * used[:, 1] * used[:, 2] + np.abs(used[:, 3] * used[:, 4])
    if missing:
        X[random.random(X.shape, dtype=np.float32) < missing] = np.nan
    objective, y = labels(signal, n_classes, random)
    return split(objective, X, y, n_test)


def scattered(n_rows, n_columns, per_row):
    """Sparse rows, whose columns are as unevenly common as words."""
    random = np.random.default_rng(0)
    total = n_rows + 20_000
    columns = (n_columns ** random.random(total * per_row)).astype(np.int32) - 1
    values = random.random(total * per_row, dtype=np.float32) + 0.5
    X = sparse.csr_matrix((values, columns, np.arange(total + 1) * per_row), (total, n_columns))
    X.sum_duplicates()
    objective, y = labels(X @ random.standard_normal(n_columns), 2, random)
    return split(objective, X, y, 20_000)


SMALL = {"more_seeds": range(1, 5)}
GENERATED = [
    Workload("1M x 28", partial(dense, 1_000_000, 28)),
    Workload(
        "1M x 28, sampled",
        partial(dense, 1_000_000, 28),
        sampling={"subsample": 0.7, "colsample_bytree": 0.7},
    ),
    Workload("1M x 10, depth 3", partial(dense, 1_000_000, 10, 0), depth=3),
    Workload("10M x 10", partial(dense, 10_000_000, 10), rounds=20),
    Workload("100k x 28, depth 12", partial(dense, 100_000, 28), depth=12),
    Workload("20k x 500", partial(dense, 20_000, 500)),
    Workload("10k x 2000", partial(dense, 10_000, 2000), rounds=30),
    Workload("1k x 20", partial(dense, 1000, 20), **SMALL),
    Workload("1k x 100", partial(dense, 1000, 100, 0), **SMALL),
    Workload("3k x 10, depth 3", partial(dense, 3000, 10, 0), depth=3, **SMALL),
    Workload("100k x 10, depth 3", partial(dense, 100_000, 10), depth=3),
    Workload("5k x 30, depth 12", partial(dense, 5000, 30, 0), depth=12, **SMALL),
    Workload("20k x 16, 26 classes", partial(dense, 20_000, 16, 26), rounds=30),
    Workload("sparse 200k x 10k", partial(scattered, 200_000, 10_000, 30), rounds=30),
]
GENERATED += [
    replace(workload, name=f"{method} {workload.name}", method=method, rounds=30)
    for method in ("exact", "approx")
    for workload in (
        Workload("200k x 28", partial(dense, 200_000, 28)),
        Workload("1M x 10", partial(dense, 1_000_000, 10)),
        Workload("15k x 28, NaN", partial(dense, 15_000, 28, missing=0.1)),
        Workload("200k x 28, tied", partial(dense, 200_000, 28, 0, n_values=40)),
    )
]


def read_parquet(path):
    """The label is `target`, or several such columns. A `qid` or an `exposure` sets the task."""
    frame = pd.read_parquet(path)
    y = frame.filter(regex=r"^target(_\d+)?$")
    X = frame.drop(columns=[*y.columns, "qid", "exposure"], errors="ignore")
    y, n_test = y.to_numpy(np.float32).squeeze(), len(frame) // 5
    values = np.unique(y)
    if "qid" in frame:
        return split("lambdarank", X, y, n_test, qid=frame["qid"].to_numpy())
    if "exposure" in frame:
        exposure = frame["exposure"].to_numpy(np.float32)
        objective = "tweedie" if (values % 1).any() else "poisson"
        return split(objective, X, y / exposure, n_test, weights=exposure)
    is_classes = len(values) <= 30 and np.array_equal(values, np.arange(len(values)))
    objective = "squared_error" if not is_classes else "logistic" if len(values) == 2 else "softmax"
    return split(objective, X, y, n_test)


def read_npz(path):
    """A SciPy sparse matrix, saved with a 0/1 `target` column for each of many labels."""
    y = np.load(path)["target"].astype(np.float32)
    return split("logistic", sparse.load_npz(path), y, len(y) // 5)


def from_folder(folder):
    readers = {".parquet": read_parquet, ".npz": read_npz}
    return [
        Workload(path.stem, partial(readers[path.suffix], path))
        for path in sorted(Path(folder).iterdir())
        if path.suffix in readers
    ]
