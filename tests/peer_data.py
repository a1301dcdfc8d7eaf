"""Data and checks that the tests against XGBoost, LightGBM and onnxruntime share."""

import numpy as np
import pandas as pd
import xgboost
from scipy import sparse

XGBOOST_VERSION = tuple(int(part) for part in xgboost.__version__.split(".")[:2])


def numeric(n_rows=300, seed=0):
    """Five features, of which the first three have missing values, and a signal."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + 0.2 * rng.normal(size=n_rows)
    X[:, :3][rng.random((n_rows, 3)) < 0.15] = np.nan
    return X, signal + np.isnan(X[:, 1])


def frame(n_rows=400, seed=0):
    """Numbers, text levels in no sorted order with one unused, and integer levels."""
    rng = np.random.default_rng(seed)
    towns, sizes = rng.integers(-1, 7, n_rows), rng.integers(0, 3, n_rows)
    names = ["york", "bath", "ely", "hull", "derby", "leeds", "wells", "unused"]
    X = pd.DataFrame(
        {
            "age": rng.normal(size=n_rows),
            "town": pd.Categorical.from_codes(towns, names),
            "size": pd.Categorical.from_codes(sizes, [30, 1, 20]),
        }
    )
    return X, X["age"].to_numpy() + np.sin(2.0 * towns) * 2 + (sizes == 1)


def as_codes(X):
    columns = [X[name].cat.codes if X[name].dtype == "category" else X[name] for name in X]
    codes = np.column_stack(columns).astype(float)
    return np.where((codes == -1) & (X.dtypes == "category").to_numpy(), np.nan, codes)


def with_zeros(X):
    """A sparse matrix that lacks about half of its entries."""
    return sparse.csr_matrix(np.where(np.abs(X) > 0.6, X, 0))


def labels_for(kind, signal):
    return {
        "real": signal,
        "positive": np.exp(signal / 2),
        "binary": (signal > 0).astype(float),
        "classes": np.digitize(signal, [-1, 0, 1]),
        "grades": 1 + np.digitize(signal, [-1, 0, 1]),
        "columns": np.column_stack([signal, signal**2]),
        "tags": np.column_stack([signal > 0, np.abs(signal) > 1]).astype(float),
    }[kind]


def around(thresholds, X):
    """Rows of `X` with a value on, and just either side of, each (feature, threshold)."""
    rows = []
    for at, (feature, threshold) in enumerate(thresholds):
        for value in np.nextafter(threshold, [-np.inf, threshold, np.inf]):
            for row in X[at % 50 :: 50]:
                rows.append(np.where(np.arange(X.shape[1]) == feature, value, row))
    return np.array(rows)


def splits_of(model):
    return {
        (feature, threshold)
        for tree in model.trees_
        for feature, threshold in zip(tree.feature, tree.threshold, strict=True)
        if feature >= 0 and abs(threshold) < 1e30
    }


def assert_close32(actual, expected):
    """Equal but for the rounding of a float32 sum."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=2e-6 * np.abs(expected).max())
