"""Monotone and interaction constraints, as properties of predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rboost
from random_problems import assert_same_model


def log_cosh(y, raw):
    slope = np.tanh(raw - y)
    return slope, 1 - slope**2


def pinball(y, raw):
    return np.maximum(0.8 * (y - raw), 0.2 * (raw - y))


def grades(signal):
    return np.digitize(signal, [-1, 1])


def counts(signal):
    return np.exp(signal / 2).round()


# Each objective, with what makes labels for it out of a signal.
OBJECTIVES = {
    "squared_error": ("squared_error", np.positive),
    "absolute_error": ("absolute_error", np.positive),
    "huber": ("huber", np.positive),
    "quantile": ("quantile", np.positive),
    "quantiles": (rboost.objectives.Quantile([0.3, 0.5, 0.7]), np.positive),
    "squared_log_error": ("squared_log_error", counts),
    "poisson": ("poisson", counts),
    "gamma": ("gamma", np.exp),
    "tweedie": ("tweedie", counts),
    "logistic": ("logistic", lambda signal: signal > 0),
    "hinge": ("hinge", lambda signal: signal > 0),
    "softmax": ("softmax", grades),
    "lambdarank": ("lambdarank", grades),
    "pairwise": ("pairwise", grades),
    "cox": ("cox", lambda signal: np.c_[np.exp(-signal), np.arange(len(signal)) % 4 > 0]),
    "aft": ("aft", lambda signal: np.exp(np.c_[signal, signal + 0.5])),
    "callable": (log_cosh, np.positive),
    "loss only": (rboost.Objective(loss=pinball), np.positive),
}
GROWTH = [
    {"max_depth": 4},
    {"grow_policy": "lossguide", "max_leaves": 12, "subsample": 0.7, "reg_alpha": 0.01},
]


def fit(name, rng, **params):
    """The signal waves in the first two columns, and every column interacts."""
    X = rng.uniform(-2, 2, (400, 5))
    X[:, 4] = rng.integers(0, 4, 400)
    a, b, c, d, e = X.T
    signal = a - b + 2 * np.sin(3 * a) + np.cos(4 * b) + a * c + b * (e % 2) + d * c
    X[rng.random(X.shape) < [0.1, 0, 0.1, 0, 0.1]] = np.nan
    objective, make_labels = OBJECTIVES[name]
    model = rboost.Booster(objective=objective, n_estimators=8, learning_rate=0.5, max_bin=32)
    vars(model).update(params, categorical_features=[4], min_child_weight=0.1)
    qid = np.arange(400) // 20 if name in ("lambdarank", "pairwise") else None
    return model.fit(X, make_labels(signal / 2 + rng.normal(size=400) / 2), qid=qid), X


def changes_along(model, X, column):
    """How the raw scores of some rows change as a column rises step by step."""
    grid = np.r_[-np.inf, np.linspace(-2, 2, 60), np.inf]
    rows = np.tile(X[:60], (len(grid), 1))
    rows[:, column] = grid.repeat(60)
    return np.diff(model.predict(rows, raw=True).reshape(len(grid), -1), axis=0)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_scores_follow_monotone_constraints(name, tree_method, rng):
    for growth in GROWTH:
        constraints = {"monotone_constraints": {0: 1, 1: -1}}
        model, X = fit(name, rng, tree_method=tree_method, **constraints, **growth)
        rises, falls = changes_along(model, X, 0), changes_along(model, X, 1)
        assert rises.min() == 0 < rises.max()
        assert falls.min() < 0 == falls.max()


def interaction(model, X, columns):
    """Zero where the score is a function of `columns` plus a function of the others."""
    first, second = X[:200], X[200:]
    mask = np.isin(np.arange(X.shape[1]), columns)
    tables = first, second, np.where(mask, first, second), np.where(mask, second, first)
    scores = [model.predict(table, raw=True) for table in tables]
    return np.abs(scores[0] + scores[1] - scores[2] - scores[3]).max()


@pytest.mark.parametrize("name", OBJECTIVES)
def test_scores_are_a_sum_over_interaction_groups(name, tree_method, rng):
    for growth in GROWTH:
        constraints = {"interaction_constraints": [[0, 2], [1, 4]]}
        model, X = fit(name, rng, tree_method=tree_method, **constraints, **growth)
        assert_allclose([interaction(model, X, g) for g in ([0, 2], [1, 4], [3])], 0, atol=1e-10)
        assert interaction(model, X, [0]) > 1e-3


def test_without_constraints_neither_property_holds(rng):
    model, X = fit("squared_error", rng)
    assert changes_along(model, X, 0).min() < -0.1
    assert interaction(model, X, [0, 2]) > 0.1


def test_overlapping_groups_do_not_chain(tree_method, rng):
    model, X = fit(
        "squared_error", rng, tree_method=tree_method, interaction_constraints=[[0, 2], [2, 3]]
    )
    X[200:, 2] = X[:200, 2]
    assert interaction(model, X, [0]) < 1e-10


def test_names_and_positions_mean_the_same(rng):
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["a", "b", "c"])
    by_name, by_position = (
        rboost.Booster(
            n_estimators=3, monotone_constraints={b: -1}, interaction_constraints=[[a, c]]
        )
        for a, b, c in (X.columns, np.arange(3))
    )
    assert_same_model(by_name.fit(X, X.prod(axis=1)), by_position.fit(X, X.prod(axis=1)))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": {"agee": 1}}, "did you mean 'age'"),
        ({"monotone_constraints": {"age": 2}}, "one of -1, 0 and 1"),
        ({"monotone_constraints": {"age": 1, 0: -1}}, "one of -1, 0 and 1"),
        ({"monotone_constraints": {"town": 1}}, "categorical column 'town'"),
        ({"monotone_constraints": {-1: 1}}, "position -1"),
        ({"monotone_constraints": {1: 1}}, "a position or a column's name"),
        ({"monotone_constraints": [1, 0, 0]}, "must map columns"),
        ({"interaction_constraints": ["age", "town"]}, "each group"),
        ({"interaction_constraints": [["age", 3]]}, "position 3"),
        ({"interaction_constraints": iter([["age"], ["town"]])}, "must be a list"),
        ({"interaction_constraints": [iter(["age"])]}, "each group"),
    ],
)
def test_bad_constraints_are_refused(params, message):
    X = pd.DataFrame({"age": [1, 2], "town": ["a", "b"], 1: [0, 1]})
    with pytest.raises((TypeError, ValueError), match=message):
        rboost.Booster(**params).fit(X, [0, 1])
