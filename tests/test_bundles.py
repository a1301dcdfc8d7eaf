"""Features that share a byte, and any number of bytes in a row, give the reference's trees."""

import numpy as np
import pytest
from scipy import sparse

import rboost
from test_reference import assert_matches_reference

PARAMS = {"n_estimators": 2, "max_depth": 4, "learning_rate": 0.5}


def one_hot(rng, n_rows, n_levels):
    return np.eye(n_levels)[rng.integers(n_levels, size=n_rows)]


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("flaw", [None, "overlap", "missing", "ones"])
def test_exclusive_columns(flaw, container, rng):
    n_rows = 5003
    graded = one_hot(rng, n_rows, 12) * rng.integers(-2, 3, (n_rows, 1))
    X = np.c_[one_hot(rng, n_rows, 20), rng.random(n_rows).round(1), graded]
    X = np.c_[X, one_hot(rng, n_rows, 3)]
    y = X @ rng.standard_normal(X.shape[1]) + rng.standard_normal(n_rows)
    if flaw == "overlap":
        X[-1, :20], y[-1] = 1, 1000
    elif flaw == "missing":
        X[(X[:, 3] == 1) & (y > np.median(y)), 3] = np.nan
    elif flaw == "ones":
        X[:, :10] = 1 - X[:, :10]
    assert_matches_reference(X, y, PARAMS, container)


@pytest.mark.parametrize("n_columns", [1, 15, 16, 17, 31, 32, 33])
def test_each_width_of_row(n_columns, rng):
    X = rng.integers(32, size=(333, n_columns)).astype(float)
    y = X.sum(axis=1) + rng.standard_normal(len(X))
    assert_matches_reference(X, y, PARAMS)

    sampled = rboost.Booster(n_estimators=1, max_depth=4, colsample_bytree=0.6).fit(X, y)
    tree = sampled.trees_[0]
    used = X[:, np.unique(tree.feature[tree.left >= 0])]
    alone = rboost.Booster(n_estimators=1, max_depth=4).fit(used, y)
    np.testing.assert_array_equal(sampled.predict(X), alone.predict(used))


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
def test_columns_of_more_codes_than_a_byte(container, rng):
    """Full columns are summed as wide rows, and mostly empty ones as sparse rows of any length."""
    n_rows = 20_011
    X = rng.integers(1, 300, size=(n_rows, 42)).astype(float)
    is_long = rng.random((n_rows, 1)) < 0.1
    X[:, 2:] *= rng.random((n_rows, 40)) < np.where(is_long, 0.95, 0.05)
    X[rng.random(n_rows) < 0.1, 1] = np.nan
    y = np.nan_to_num(X) @ rng.uniform(0.5, 1, 42) + 30 * rng.standard_normal(n_rows)
    assert_matches_reference(X, y, {**PARAMS, "n_estimators": 1, "max_bin": 512}, container)
