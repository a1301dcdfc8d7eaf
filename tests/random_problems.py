"""Seeded problems with awkward features, and comparisons of whole models."""

import numpy as np
from numpy.testing import assert_array_equal

TREE_FIELDS = ("feature", "threshold", "left", "right", "missing_left", "value", "gain", "cover")

# Between them, and by the number of rows, these reach each of the engine's layouts.
COLUMNS = {
    "continuous": lambda rng, n: rng.normal(size=n),
    "rounded": lambda rng, n: rng.normal(size=n).round(1),
    "few values": lambda rng, n: rng.integers(0, rng.integers(2, 6), n).astype(float),
    "many ties": lambda rng, n: rng.integers(-200, 200, n).astype(float),
    "mostly zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.15),
    "rare counts": lambda rng, n: rng.integers(-2, 4, n) * (rng.random(n) < 0.08) + 0.0,
    "infinite": lambda rng, n: rng.choice([-np.inf, -1e308, -0.0, 0.0, 1e308, np.inf], n),
    "adjacent": lambda rng, n: 1 + rng.integers(0, 4, n) * np.finfo(float).eps,
    "constant": lambda rng, n: np.full(n, 3.0),
}


def features(rng, n_rows, kinds):
    X = np.column_stack([COLUMNS[kind](rng, n_rows) for kind in kinds])
    missing_rates = rng.choice([0, 0, 0.02, 0.3], len(kinds))
    X[rng.random(X.shape) < missing_rates] = np.nan
    return X


def labels(rng, X, objective):
    """Labels that depend on the features' ranks, on which are missing, and on chance."""
    ranks = X.argsort(axis=0, kind="stable").argsort(axis=0) / len(X) - 0.5
    effects = np.where(np.isnan(X), rng.normal(size=X.shape[1]) / 2, np.sin(5 * ranks))
    signal = effects @ rng.normal(size=X.shape[1]) + 2 * effects[:, 0] * effects[:, -1]
    signal = signal / signal.std() + rng.normal(size=len(X)) / 2
    if objective == "logistic":
        return (signal > np.median(signal)).astype(float)
    if objective == "softmax":
        return np.digitize(signal, np.quantile(signal, [0.3, 0.7])).astype(float)
    return signal


def regression(rng, n_rows=300):
    X = features(rng, n_rows, ["continuous", "rounded", "few values", "mostly zero", "many ties"])
    return X, labels(rng, X, "squared_error")


def assert_same_model(actual, expected):
    """Bit for bit."""
    assert_array_equal(actual.base_score_, expected.base_score_)
    for ours, theirs in zip(actual.trees_, expected.trees_, strict=True):
        assert ours.categories == theirs.categories
        for name in TREE_FIELDS:
            assert_array_equal(getattr(ours, name), getattr(theirs, name), err_msg=name)
