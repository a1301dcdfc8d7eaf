"""Row and column sampling draw at their rates, afresh each time, and by the seed alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import rboost
from random_problems import assert_same_model, regression


def sampled_rows(n_rows, n_rounds=1, **params):
    """With a leaf for each sampled row, a tree's values name those rows."""
    model = rboost.Booster(tree_method="exact", max_depth=None, reg_lambda=0, base_score=0)
    vars(model).update(params, n_estimators=n_rounds, learning_rate=1e-12)
    rows = np.arange(n_rows)
    leaves = [tree.value[tree.left < 0] * 1e12 for tree in model.fit(rows[:, None], rows).trees_]
    return np.array([np.isin(rows, values.round()) for values in leaves])


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_rows_are_drawn_independently_at_the_rate(rate):
    drawn = sampled_rows(2000, n_rounds=10, subsample=rate)
    for event, chance in [
        (drawn, rate),
        (drawn[::2] & drawn[1::2], rate**2),
        (drawn[:, ::2] & drawn[:, 1::2], rate**2),
    ]:
        assert stats.binomtest(event.sum(), event.size, chance).pvalue > 1e-3


def test_a_sampled_tree_is_the_tree_of_its_rows(rng):
    X, y = regression(rng)
    drawn = sampled_rows(len(X), subsample=0.6, random_state=5)[0]
    params = {"n_estimators": 1, "tree_method": "exact", "base_score": 0, "random_state": 5}
    sampled = rboost.Booster(subsample=0.6, **params).fit(X, y)
    subset = rboost.Booster(**params).fit(X[drawn], y[drawn])
    assert_array_equal(sampled.trees_[0].threshold, subset.trees_[0].threshold)
    assert_allclose(sampled.predict(X), subset.predict(X), atol=1e-12)


def test_rows_left_out_of_a_tree_still_take_its_step(tree_method, rng):
    X, y = regression(rng)
    model = rboost.Booster(n_estimators=8, subsample=0.3, gamma=0.2, tree_method=tree_method)
    model.fit(X, y, eval_set=[(X, y)])
    errors = [np.sqrt(np.mean((stage - y) ** 2)) for stage in model.staged_predict(X)]
    assert_allclose(model.history_["valid_0"]["rmse"], errors, rtol=1e-12)


def fit_on_noise(rng, **params):
    model = rboost.Booster(n_estimators=40, learning_rate=1e-6, **params)
    return model.fit(rng.normal(size=(600, 20)), rng.normal(size=600))


def features_by_level(tree):
    level = np.array([0])
    while len(level := level[tree.left[level] >= 0]):
        yield set(tree.feature[level])
        level = np.r_[tree.left[level], tree.right[level]]


def test_each_tree_draws_its_share_of_columns(tree_method, rng):
    model = fit_on_noise(rng, colsample_bytree=0.25, tree_method=tree_method)
    used = [frozenset(tree.feature[tree.left >= 0]) for tree in model.trees_]
    assert max(map(len, used)) == 5
    assert len(set(used)) > 35
    assert frozenset.union(*used) == set(range(20))


def test_each_level_draws_from_its_trees_columns(tree_method, rng):
    model = fit_on_noise(rng, colsample_bytree=0.5, colsample_bylevel=0.3, tree_method=tree_method)
    trees = [list(features_by_level(tree)) for tree in model.trees_]
    assert max(len(level) for levels in trees for level in levels) == 3
    assert 7 <= max(len(set.union(*levels)) for levels in trees) <= 10


def test_each_node_draws_its_share_of_columns(rng):
    # Copies of a column tie, so a node splits on the lowest that it drew.
    X = np.tile(rng.normal(size=(600, 1)), 8)
    model = rboost.Booster(n_estimators=60, colsample_bynode=0.25, learning_rate=1e-3)
    trees = model.fit(X, X[:, 0]).trees_
    counts = np.bincount(np.concatenate([tree.feature[tree.left >= 0] for tree in trees]))
    lowest_of_two = np.arange(7, 0, -1) / 28
    assert stats.chisquare(counts, counts.sum() * lowest_of_two).pvalue > 1e-3


@pytest.mark.parametrize(
    "name", ["subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"]
)
def test_the_seed_decides_the_draws(name, tree_method, rng):
    X, y = regression(rng)
    params = {name: 0.5, "n_estimators": 4, "tree_method": tree_method}
    first, again, other = (rboost.Booster(random_state=s, **params).fit(X, y) for s in (1, 1, 2))
    assert_same_model(first, again)
    assert not np.array_equal(first.predict(X), other.predict(X))


def test_samples_too_small_to_hold_anything_still_fit(tree_method, rng):
    X, y = regression(rng, 20)
    params = {"n_estimators": 5, "tree_method": tree_method, "min_child_weight": 0, "reg_lambda": 0}
    assert_allclose(rboost.Booster(subsample=1e-9, **params).fit(X, y).predict(X), y.mean())
    assert rboost.Booster(colsample_bytree=1e-9, **params).fit(X, y).predict(X).std() > 0
