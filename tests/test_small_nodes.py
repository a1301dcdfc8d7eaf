"""The short cuts for nodes of few rows, and for a root of even hessians, change no tree."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rboost
from random_problems import assert_same_model, features, labels
from test_reference import assert_matches_reference

KINDS = ["continuous", "many ties", "rounded", "continuous", "few values", "infinite"]
DEEP = {"n_estimators": 1, "max_depth": 9, "learning_rate": 0.5}


@pytest.mark.parametrize("n_columns", [1, 8, 9, 32, 33])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"objective": "logistic", "min_child_weight": 0.3, "reg_lambda": 0},
        {"reg_alpha": 0.3, "max_delta_step": 0.8},
        {"monotone_constraints": {0: 1}},
    ],
    ids=["plain", "logistic", "bounded", "monotone"],
)
def test_deep_trees_of_any_width(n_columns, params, rng):
    X = features(rng, 330, np.resize(KINDS, n_columns))
    y = labels(rng, X, params.get("objective"))
    assert_matches_reference(X, y, DEEP | params)


def test_categories_and_shared_bytes_beside_ordered_features(rng):
    X = features(rng, 400, ["few values"] * 4 + ["continuous"] * 6)
    X = np.c_[rng.integers(0, 12, 400), X]
    y = labels(rng, X, "squared_error") + np.cos(X[:, 0] ** 2)
    params = {"categorical_features": [0], "interaction_constraints": [range(7), range(5, 11)]}
    tree = assert_matches_reference(X, y, DEEP | params).trees_[0]
    assert tree.categories


def test_tied_features_go_to_the_first(rng):
    """The copy has more bins, and so comes first in its group."""
    x = rng.integers(0, 100, 300).astype(float)
    X = np.c_[x, x + rng.random(300) / 2, -x]
    assert_matches_reference(X, np.sin(x), DEEP)


@pytest.mark.parametrize("seed", range(3))
def test_a_tree_of_sampled_columns_is_that_of_those_columns(seed, rng):
    X = features(rng, 400, np.resize(KINDS, 30))
    y = labels(rng, X, "squared_error")
    tree = rboost.Booster(colsample_bytree=0.3, random_state=seed, **DEEP).fit(X, y).trees_[0]
    is_split = tree.left >= 0
    used = np.unique(tree.feature[is_split])
    assert len(used) <= 9
    expected = assert_matches_reference(X[:, used], y, DEEP).trees_[0]
    assert_array_equal(tree.feature[is_split], used[expected.feature[is_split]])
    assert_array_equal(tree.value, expected.value)


def test_counts_kept_with_a_dataset_serve_any_later_fit(rng):
    X = features(rng, 6000, KINDS)
    y = labels(rng, X, "logistic")
    data = rboost.Dataset(X, y)
    for params in [
        {"colsample_bytree": 0.4},
        {"objective": "logistic"},
        {"subsample": 0.5},
        {"objective": "absolute_error"},
        {},
    ]:
        reused, fresh = (rboost.Booster(n_estimators=3, **params) for _ in range(2))
        assert_same_model(reused.fit(data), fresh.fit(X, y))
    assert_matches_reference(X, y, {"n_estimators": 3, "max_depth": 2})
